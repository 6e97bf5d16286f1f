//! The pages of the manual, so that their Rust snippets run as doctests.

macro_rules! pages {
    ($($module:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $module {}
    )*};
}

// Keep the list in alphabetical order. Pages that use the HTTP clients are doctests of the
// examples, so that the benchmarks here build no TLS stack.
pages! {
    agents: "docs/agents.md",
    budgets: "docs/budgets.md",
    caching: "docs/caching.md",
    cancellation: "docs/cancellation.md",
    executors: "docs/executors.md",
    extraction: "docs/extraction.md",
    graphs: "docs/graphs.md",
    journal: "docs/journal.md",
    keyed_gates: "docs/keyed-gates.md",
    migrating: "docs/migrating.md",
    models: "docs/models.md",
    no_std: "docs/no-std.md",
    observability: "docs/observability.md",
    pipelines: "docs/pipelines.md",
    pool: "docs/pool.md",
    races_and_loops: "docs/races-and-loops.md",
    redis: "docs/redis.md",
    concurrency: "docs/concurrency.md",
    resources: "docs/resources.md",
    services: "docs/services.md",
    side_effects: "docs/side-effects.md",
    simulation: "docs/simulation.md",
    sweep: "docs/sweep.md",
    tasks: "docs/tasks.md",
    testing: "docs/testing.md",
    throttling: "docs/throttling.md",
    wasm: "docs/wasm.md",
}
