//! The README and every page of the manual, so that their Rust snippets run as doctests.

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $module {}
    )*};
}

// Keep the list in alphabetical order.
pages! {
    extraction: "docs/extraction.md",
    graphs: "docs/graphs.md",
    races_and_loops: "docs/races-and-loops.md",
    side_effects: "docs/side-effects.md",
}
