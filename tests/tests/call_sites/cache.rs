use fanlane::{Budget, Cache, CacheKey, Scope, task};

use crate::spawned;

#[tokio::test]
async fn a_cached_task_may_borrow_its_output() {
    spawned!(|client, texts| {
        let (cache, budget) = (Cache::in_flight_only(), Budget::calls(2));
        let runner = fanlane_tokio::runner().budget(&budget);
        let words = runner.parallel(texts().chain(texts()).map(|text| {
            let key = CacheKey::new("first word", "v1", Scope::public()).arg("text", text);
            task(text, move |_| client.first_word(text)).cached(&cache, key).map(|word| &word[..1])
        }));
        assert_eq!(words.fail_fast().await.unwrap(), ["r", "b", "r", "b"]);
    });
}
