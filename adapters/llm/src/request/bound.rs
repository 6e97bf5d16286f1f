//! The most input tokens that a request can take.

use alloc::string::ToString;

use super::content::{self, Piece};
use crate::{Message, ModelInfo, Request};

/// Tokens that a chat template adds to a request, with room for a short default system prompt.
const REQUEST_OVERHEAD: u64 = 128;

/// Tokens that mark the role, start and end of one message or part.
const START_OVERHEAD: u64 = 8;

/// Tokens of the instructions that a provider adds for a schema or for tools.
const INSTRUCTION_OVERHEAD: u64 = 640;

/// Rewriting a schema adds keywords, and a provider may print JSON with spaces.
const JSON_GROWTH: u64 = 2;

/// The text on one page of a document, at twice what a dense page has. A provider adds an image
/// of the page.
const PAGE_TEXT_TOKENS: u64 = 6_000;

/// The context window of the largest common models, beyond which a document is refused.
const DOCUMENT_TOKENS: u64 = 1 << 20;

impl Request {
    /// An upper bound on the input tokens of this request.
    pub(crate) fn input_bound(&self, model: &ModelInfo) -> u64 {
        let is_instructed =
            self.schema.is_some() || !self.tools.is_empty() || self.extra.contains_key("tools");
        let mut sum = REQUEST_OVERHEAD + if is_instructed { INSTRUCTION_OVERHEAD } else { 0 };
        content::request(self, &mut |_, piece: Piece<'_>| sum += tokens(piece, model));
        sum
    }
}

impl Message {
    /// An upper bound on the input tokens that this message adds to a request.
    pub(crate) fn input_bound(&self, model: &ModelInfo) -> u64 {
        let mut sum = 0;
        content::message(self, &mut |_, piece: Piece<'_>| sum += tokens(piece, model));
        sum
    }
}

/// No tokenizer makes more than one token of a byte.
fn tokens(piece: Piece<'_>, model: &ModelInfo) -> u64 {
    let image = u64::from(model.max_image_tokens);
    match piece {
        Piece::Start => START_OVERHEAD,
        Piece::Text(text) => text.len() as u64,
        Piece::Json(value) => value.to_string().len() as u64 * JSON_GROWTH,
        Piece::JsonText(json) => json.len() as u64 * JSON_GROWTH,
        Piece::Setting(_) => 0,
        Piece::Image => image,
        Piece::Document { text_bytes: Some(bytes), .. } => bytes as u64,
        Piece::Document { pages: Some(pages), .. } => {
            u64::from(pages).saturating_mul(PAGE_TEXT_TOKENS + image).min(DOCUMENT_TOKENS)
        }
        Piece::Document { .. } => DOCUMENT_TOKENS,
    }
}
