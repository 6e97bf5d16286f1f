use std::time::Duration;

use fanlane::{Budget, CancelToken, Keyed, Rate, Resource, Usage};

use crate::spawned;

#[tokio::test]
async fn gates_and_tokens_go_on_runners_and_tasks() {
    spawned!(|client, texts| {
        let provider = Resource::new("anthropic", 32).rate(Rate::requests_per_minute(4_000));
        let (budget, stop) = (Budget::tokens(2_000_000), CancelToken::new());
        let tenants = Keyed::new(|tenant| Budget::calls(10).named(tenant));
        let runner = fanlane_tokio::runner()
            .budget(&budget)
            .deadline(Duration::from_secs(600))
            .cancel_on(&stop)
            .per_tenant(&tenants)
            .tenant("acme");
        let jobs = texts().map(|text| {
            fanlane::task("review", |_| client.first_word(text))
                .using(&provider)
                .estimate(Usage::tokens(1_500))
        });
        assert_eq!(runner.parallel(jobs).fail_fast().await.unwrap(), ["red", "blue"]);
        assert_eq!((budget.spent(), tenants.get("acme").spent()), (3_000, 2));
    });
}
