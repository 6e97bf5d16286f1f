//! Reads a server's refusal of the output cap, which each words in its own way.

/// Such a refusal has one of these names for the cap, and one of the complaints.
const NAMES: [&str; 9] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "maxoutputtokens",
    "output tokens",
    "in the completion",
    "for the completion",
    "in the output",
];
const COMPLAINTS: [&str; 9] = [
    "context",
    "too large",
    "not be greater than",
    "less than",
    "at most",
    "exceed",
    "maximum",
    "range",
    "<=",
];

/// Whether a refusal, in lower case, says that there is no room for the cap.
pub(crate) fn is_about_cap(refusal: &str) -> bool {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| refusal.contains(phrase));
    says(&NAMES) && says(&COMPLAINTS)
}

/// A cap that should fit in place of `cap`, for a protocol that needs one.
pub(crate) fn lower_cap(refusal: &str, cap: u32) -> u32 {
    // Words with digits in them, such as a model's name, are no numbers.
    let words = refusal.split([' ', '(', ')', '=', '[', ']']);
    let mut numbers: Vec<u32> =
        words.filter_map(|word| word.trim_end_matches(['.', ',', ':']).parse().ok()).collect();
    if let Some(own) = numbers.iter().position(|&number| number == cap) {
        numbers.remove(own);
    }
    numbers.sort_unstable();
    let room = match numbers[..] {
        // The model's limit on output.
        [most] if !refusal.contains("context") => most,
        // The prompt and the context, and perhaps the prompt and the cap together.
        [prompt, ..] if !refusal.contains("at least") => {
            numbers.iter().find(|&&context| context > prompt).map_or(0, |context| context - prompt)
        }
        _ => 0,
    };
    if (1..cap).contains(&room) { room } else { cap / 4 }
}
