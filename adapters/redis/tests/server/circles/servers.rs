//! Circles through several connections and servers.

use super::*;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_is_found_when_a_process_connects_twice() {
    let server = Server::start(&[]);
    let by_address = [connect(&server).await, connect(&server).await];
    for [p, also_p] in [by_address, processes(&server).await] {
        let ([q], all) = (processes(&server).await, &Barrier::new(2));
        let first = link(p.resource("a", 1), also_p.resource("b", 1), all);
        let second = link(q.resource("b", 1), q.resource("a", 1), all);
        assert_one_refused(&all_of([first, second]).await, "`a`, `b`");

        let alone = &Barrier::new(1);
        let own_tail = link(p.resource("c", 1), also_p.resource("c", 1), alone);
        assert_one_refused(&all_of([own_tail]).await, "through `c`:");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_is_found_across_servers_that_no_process_uses_all_of() {
    let servers = &[(); 5].map(|()| Server::start(&[]));
    for length in [2, 5] {
        let all = &Barrier::new(length);
        let gate = async |at: usize| {
            let [redis] = processes(&servers[at % length]).await;
            redis.resource("r", 1)
        };
        let links = (0..length).map(async |n| link(gate(n).await, gate(n + 1).await, all).await);
        assert_one_refused(&all_of(links).await, "in a circle");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn gates_of_one_name_on_two_servers_make_no_circle() {
    let (here, there) = (Server::start(&[]), Server::start(&[]));
    let ([p, q], [far_p, far_q]) = (processes(&here).await, processes(&there).await);
    let all = &Barrier::new(3);
    let links = [
        link(p.resource("a", 1), far_p.resource("b", 1), all),
        link(q.resource("b", 1), q.resource("a", 1), all),
    ];
    let call = hold(far_q.resource("b", 1), all, async || tokio::time::sleep(A_WHILE).await);
    assert_eq!(successes(&zip(all_of(links), call).await.0), 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_is_found_while_another_server_does_not_answer() {
    let (server, silent) = (Server::start(&[]), Server::start(&[]));
    let ([p, q], [far]) = (processes(&server).await, processes(&silent).await);
    let all = &Barrier::new(3);
    let bystander = hold(far.resource("c", 1), all, async || {
        silent.query::<()>(&["CLIENT", "PAUSE", "60000"]).unwrap();
        runner().run(ping(p.resource("b", 1))).await
    });
    let links = [(&p, "a", "b"), (&q, "b", "a")]
        .map(|(redis, own, other)| link(redis.resource(own, 1), redis.resource(other, 1), all));
    let (settled, bystander) = zip(all_of(links), bystander).await;
    assert_one_refused(&settled, "`a`, `b`:");
    assert!(bystander.is_ok());
}
