//! LaTeX whose backslash the model has not escaped, and which is valid JSON all the same.
//!
//! No text has a backspace or a form feed before a letter. Tabs and line breaks are common there,
//! so they count only if the letters spell a whole command, and nothing else is plausible.

use super::lex::skip_while;

/// How far from a command the delimiters of its formula are looked for.
const FORMULA_BYTES: usize = 200;

/// What it takes for a command's name to be read as that command.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// Nothing, since the name is no word without its first letter.
    Name,
    /// An argument in braces, or a formula around it.
    Argument,
    /// An operand on each side, or a formula around it.
    Operands,
    /// An operator before it or an index after it, or a formula around it.
    Operator,
}

fn evidence_for(name: &[u8]) -> Option<Evidence> {
    Some(match name {
        b"times" | b"theta" | b"tilde" | b"tanh" | b"therefore" | b"thinspace" | b"triangle"
        | b"triangleq" | b"triangleleft" | b"triangleright" | b"triangledown" | b"textbf"
        | b"textit" | b"textrm" | b"textsf" | b"texttt" | b"textsc" | b"textnormal"
        | b"textstyle" | b"textdegree" | b"textsuperscript" | b"textsubscript"
        | b"textbackslash" | b"twoheadrightarrow" | b"nabla" | b"notin" | b"nolimits"
        | b"nonumber" | b"noindent" | b"newline" | b"newcommand" | b"newpage" | b"nearrow"
        | b"nwarrow" | b"nsubseteq" | b"nsupseteq" | b"nrightarrow" | b"nRightarrow" | b"rho"
        | b"right" | b"rightarrow" | b"rightleftharpoons" | b"rightharpoonup"
        | b"rightsquigarrow" | b"rangle" | b"rceil" | b"rfloor" | b"rbrace" | b"rbrack"
        | b"rvert" | b"rVert" | b"rtimes" | b"rm" | b"renewcommand" => Evidence::Name,
        b"text" | b"textcolor" | b"tfrac" | b"tbinom" | b"tag" | b"ref" => Evidence::Argument,
        b"neq" | b"ne" | b"nleq" | b"ngeq" | b"nmid" | b"ncong" | b"nsim" | b"nparallel"
        | b"to" => Evidence::Operands,
        b"tan" | b"tau" | b"top" | b"nu" | b"ni" | b"neg" | b"not" | b"nexists" => {
            Evidence::Operator
        }
        _ => return None,
    })
}

/// The letters after the backslash at `at`.
fn name_at(text: &[u8], at: usize) -> &[u8] {
    &text[at + 1..skip_while(text, at + 1, |byte| byte.is_ascii_alphabetic())]
}

/// Where the escapes in `text` start.
fn escapes(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = 0;
    memchr::memchr_iter(b'\\', text).filter(move |&at| {
        let is_escaped = at < next;
        next = if is_escaped { next } else { at + 2 };
        !is_escaped
    })
}

/// A quick test of a whole reply, which may raise a false alarm but never misses a command.
pub(super) fn may_be_in(json: &str) -> bool {
    escapes(json.as_bytes()).any(|at| match name_at(json.as_bytes(), at) {
        [b'b' | b'f', _, ..] => true,
        name => evidence_for(name).is_some(),
    })
}

/// Whether the escape at `at`, in the text between a string's quotes, is clearly a command.
pub(super) fn is_at(text: &[u8], at: usize) -> bool {
    let name = name_at(text, at);
    let Some(evidence) = evidence_for(name) else { return matches!(name, [b'b' | b'f', _, ..]) };
    let (before, after) = (&text[..at], &text[at + 1 + name.len()..]);
    let is_clear = match evidence {
        Evidence::Name => true,
        // A block of code starts a new line after its brace.
        Evidence::Argument => {
            matches!(after, [b'{', rest @ ..] if !matches!(rest, [b'\\', b'n' | b'r', ..] | [b'\n' | b'\r', ..]))
        }
        Evidence::Operands => is_between_operands(before, name, after),
        Evidence::Operator => {
            // A line of code may end in an operator, but has no tab after one.
            let follows_operator =
                matches!(before, [.., b'=' | b'+', b' '] | [.., b'=' | b'^' | b'(']);
            (name[0] == b't' && follows_operator)
                || matches!((name, after), (b"tan", [b'(' | b'^', ..]) | (_, [b'_', b'{', ..]))
        }
    };
    let is_abbreviation = matches!(after, [b'.', next, ..] if next.is_ascii_alphabetic());
    is_clear || (!is_abbreviation && is_in_formula(before, after))
}

/// As in `x \to 0` and `count \neq 0`. A line may well start with the word `e`, so `\ne` takes both
/// a space before it and operands of one letter or a number.
fn is_between_operands(before: &[u8], name: &[u8], after: &[u8]) -> bool {
    let [b' ', right @ ..] = after else { return false };
    let (left, is_spaced) = before.strip_suffix(b" ").map_or((before, false), |left| (left, true));
    let ends_in_symbol = match left {
        [.., b'\\', _] => false,
        [.., earlier, last] => last.is_ascii_alphabetic() && !earlier.is_ascii_alphanumeric(),
        [only] => only.is_ascii_alphabetic(),
        [] => false,
    };
    let starts_with_symbol = match right {
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] | [b'\\', b'\\', ..] => true,
        [first, rest @ ..] => {
            first.is_ascii_alphabetic() && !rest.first().is_some_and(u8::is_ascii_alphanumeric)
        }
        [] => false,
    };
    let ends_operand = |byte: &u8| byte.is_ascii_alphanumeric() || b")]}|'".contains(byte);
    let starts_operand = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'(';
    let are_operands = left.last().is_some_and(ends_operand)
        && (starts_with_symbol || right.first().is_some_and(starts_operand));
    let are_symbols = ends_in_symbol && starts_with_symbol;
    if name == b"ne" {
        is_spaced && are_symbols
    } else {
        are_symbols || (is_spaced && are_operands)
    }
}

/// Whether the text around a command is `$..$`, `$$..$$` or `\\(..\\)`, all on one line.
fn is_in_formula(before: &[u8], after: &[u8]) -> bool {
    let before = &before[before.len().saturating_sub(FORMULA_BYTES)..];
    let after = &after[..after.len().min(FORMULA_BYTES)];
    let is_one_line = |part: &[u8]| {
        let is_command =
            |at| part.get(at + 1) == Some(&b'\\') || evidence_for(name_at(part, at)).is_some();
        !part.contains(&b'\n') && escapes(part).all(is_command)
    };
    [(&b"$"[..], &b"$"[..]), (br"\\(", br"\\)")].into_iter().any(|(open, close)| {
        let (Some(start), Some(end)) =
            (memchr::memmem::rfind(before, open), memchr::memmem::find(after, close))
        else {
            return false;
        };
        let (head, tail) = (&before[start + open.len()..], &after[..end]);
        let is_delimited =
            open != b"$" || are_delimiters(&before[..start], head, tail, &after[end + 1..]);
        is_delimited && is_one_line(head) && is_one_line(tail)
    })
}

/// Whether two dollar signs enclose a formula of `head`, a command and `tail`, and are not those
/// of prices or of a shell's variables.
fn are_delimiters(before: &[u8], head: &[u8], tail: &[u8], after: &[u8]) -> bool {
    if before.ends_with(b"$") && after.starts_with(b"$") {
        return true;
    }
    let ends_formula = |byte: &u8| byte.is_ascii_alphanumeric() || b")]}|'".contains(byte);
    matches!(before, [] | [.., b' ' | b'(' | b'\n'] | [.., b'\\', b'n'])
        && !head.starts_with(b" ")
        && tail.last().is_none_or(ends_formula)
        && after.first().is_none_or(|byte| b" .,;:!?)-\\\n".contains(byte))
}
