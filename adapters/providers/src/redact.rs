//! Makes a server's words fit for a log.

use reqwest::Url;

const MAX_CHARS: usize = 400;

/// Anything shorter is a placeholder or a flag, and hiding it would garble ordinary words.
const MIN_SECRET_BYTES: usize = 6;

const HIDDEN: &str = "[hidden]";

/// The credentials of one request, which a server or gateway may echo.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn new<'a>(url: &'a Url, header_values: impl Iterator<Item = &'a str>) -> Self {
        // The last word leaves out a scheme such as `Bearer`.
        let tokens = header_values.filter_map(|value| value.split_whitespace().next_back());
        let query = url.query().into_iter().flat_map(|query| query.split('&'));
        let parameters = query.filter_map(|pair| Some(pair.split_once('=')?.1));
        let all = tokens.chain(parameters).chain(url.password()).chain([url.username()]);
        Self(all.filter(|secret| secret.len() >= MIN_SECRET_BYTES).map(String::from).collect())
    }

    /// One short line with no secret and no control character.
    pub(crate) fn clean(&self, text: &str) -> String {
        let text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN));
        let words = text
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            // OpenAI echoes the two ends of a wrong key around a row of stars.
            .map(|word| if word.contains("****") { HIDDEN } else { word });
        let mut chars = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
        let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
        line.extend(chars.next().map(|_| '…'));
        line
    }
}
