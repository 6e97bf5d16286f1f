//! The longest test. Tests start in the order of their names, so here it runs beside all the others.

use futures_lite::future::zip;

use crate::{PERSISTENT, Server, Service, connect, millis, runner};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_is_away_for_twelve_seconds_loses_no_task() {
    let (mut server, service) = (Server::start(PERSISTENT), Service::default());
    let redis = connect(&server).await;
    let budget = redis.token_budget("b");
    budget.create(1_000_000).await.unwrap();
    let runner = runner(redis.resource("r", 32)).budget(&budget);
    let outage = async {
        service.is_running().await;
        server.kill();
        tokio::time::sleep(millis(12_000)).await;
        server.restart();
    };
    let (settled, ()) = zip(runner.parallel((0..2_000).map(|_| service.spend(9, 7))), outage).await;
    assert_eq!(crate::successes(&settled), 2_000);
    assert_eq!(budget.balance().await.unwrap().spent, 14_000);
}
