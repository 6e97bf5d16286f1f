//! Budgets within budgets, and runs within tasks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fanlane::gate::GateHandle;
use fanlane::{
    Budget, CancelToken, Clock, FailureKind, Keyed, Resource, Runner, Settled, Task, Usage, Work,
    task,
};

use crate::{Service, kind, reason, successes};

#[test]
fn a_child_is_bound_by_its_own_limit_and_by_its_parent() {
    let (service, tenant) = (Service::default(), Budget::tokens(100).named("acme"));
    let run = |budget: &Budget| service.run_wide(budget, (0..9).map(|_| service.estimated(10, 10)));
    let [first, second] = [(); 2].map(|()| Budget::tokens(70).within(&tenant));
    assert_eq!(successes(&run(&first)), 7);
    let settled = run(&second);
    assert_eq!((successes(&settled), second.spent(), tenant.spent()), (3, 30, 100));
    assert!(reason(&settled[8]).starts_with("`acme` has 0 tokens left"));
}

#[test]
fn a_parent_is_charged_once_however_often_it_is_reached() {
    let (service, root) = (Service::default(), Budget::tokens(10));
    let middle = Budget::tokens(50).within(&root);
    let (tokens, calls) = (Budget::tokens(50).within(&middle), Budget::calls(5).within(&middle));
    let job = service.estimated(10, 7).using(&tokens).using(&calls);
    assert!(service.run_wide(&root, [job])[0].is_ok());
    assert_eq!([&root, &middle, &tokens, &calls].map(Budget::spent), [7, 7, 7, 1]);
}

#[test]
fn a_full_child_does_not_hold_up_its_sibling() {
    let (service, root) = (Service::default(), Budget::tokens(1_000));
    let [full, free] = [(); 2].map(|()| Budget::tokens(10).within(&root));
    let tasks = [&full, &full, &full, &free].map(|child| service.estimated(10, 0).using(child));
    assert!(service.run_wide(&root, tasks)[3].queue_time().is_zero());
}

/// Runs `outer` tasks that each reserve `estimate` and await three inner tasks that reserve 30.
fn inner_failures(outer: u32, estimate: Option<u64>, budget: &Budget) -> Vec<Option<FailureKind>> {
    let service = &Service::default();
    let runner = &service.clock.runner().budget(budget);
    let enclosing = |n| {
        let enclosing = task(n, move |_| async move {
            service.call(crate::secs(1)).await;
            Ok::<_, ()>(runner.parallel((0..3).map(|_| service.estimated(30, 1))).await)
        });
        estimate.into_iter().fold(enclosing, |task, tokens| task.estimate(Usage::tokens(tokens)))
    };
    let settled = service.run_wide(budget, (0..outer).map(enclosing));
    settled.iter().flat_map(|outer| outer.result().unwrap()).map(kind).collect()
}

#[test]
fn an_inner_task_does_not_wait_for_its_ancestor() {
    assert_eq!(inner_failures(1, Some(80), &Budget::tokens(100)), [Some(FailureKind::Budget); 3]);
}

#[test]
fn an_inner_task_waits_for_its_siblings() {
    assert_eq!(inner_failures(1, Some(60), &Budget::tokens(100)), [None; 3]);
}

#[test]
fn two_enclosing_tasks_do_not_wait_for_each_other() {
    assert_eq!(inner_failures(2, Some(40), &Budget::tokens(100)), [Some(FailureKind::Budget); 6]);
}

#[test]
fn enclosing_tasks_with_no_estimate_leave_the_budget_to_their_runs() {
    let budget = Budget::tokens(100);
    assert_eq!(inner_failures(10, None, &budget), [None; 30]);
    assert_eq!(budget.spent(), 30);
}

#[test]
fn a_run_nested_as_a_task_is_charged_once() {
    let (service, budget) = (Service::default(), Budget::tokens(100));
    let runner = service.clock.runner().budget(&budget);
    let batch = |n: u32| runner.parallel((0..3).map(|_| service.estimated(30, 5))).into_task(n);
    service.run_wide(&budget, (0..2).map(batch));
    assert_eq!((service.calls.get(), budget.spent()), (6, 30));
}

#[test]
fn a_nested_run_is_bound_by_the_budgets_of_the_outer_runner_and_of_its_task() {
    for (outer, own) in [(20, 90), (90, 20)] {
        let (service, budgets) = (Service::default(), [outer, own].map(Budget::tokens));
        let batch = service.clock.runner().parallel((0..5).map(|_| service.estimated(10, 10)));
        service.run_wide(&budgets[0], [batch.into_task("batch").using(&budgets[1])]);
        assert_eq!((service.calls.get(), budgets.each_ref().map(Budget::spent)), (2, [20, 20]));
    }
}

#[test]
fn a_nested_run_is_charged_to_its_own_tenant_or_else_the_outer_one() {
    let (service, budgets) = (Service::default(), Keyed::new(|_| Budget::tokens(100)));
    let plain = service.clock.runner();
    let keyed = plain.clone().per_tenant(&budgets);
    let inner = [(plain.clone(), 1), (keyed.clone(), 2), (plain.tenant("globex"), 4)]
        .map(|(runner, tokens)| runner.parallel([service.spending(tokens)]).into_task("batch"));
    service.clock.block_on(keyed.tenant("acme").parallel(inner));
    assert_eq!(["acme", "globex", ""].map(|tenant| budgets.get(tenant).spent()), [3, 4, 0]);
}

#[test]
fn tasks_that_need_several_gates_do_not_keep_making_way_for_each_other() {
    for seed in 0..200 {
        let (service, mut random) = (Service::default(), fastrand::Rng::with_seed(seed));
        let budgets = [(); 3].map(|()| Budget::tokens(10));
        let resource = Resource::new("resource", 2);
        let gates =
            [budgets[0].as_ref(), budgets[1].as_ref(), budgets[2].as_ref(), resource.as_ref()];
        let tasks = (0..12).map(|_| {
            let [a, b, c] = [(); 3].map(|()| gates[random.usize(..4)]);
            service.estimated(random.u64(4..=10), 0).using(a).using(b).using(c)
        });
        let (stop, events) = (CancelToken::new(), AtomicU32::new(0));
        let runner = service.clock.runner().concurrency(12).cancel_on(&stop).observe(move |_| {
            if events.fetch_add(1, Relaxed) == 1_000 {
                stop.cancel("it goes round in circles");
            }
        });
        assert_eq!(successes(&service.clock.block_on(runner.parallel(tasks))), 12, "seed {seed}");
    }
}

/// A task that passes `held`, and after a second awaits a call that needs all of `needed`.
fn holder<'a, G: AsRef<GateHandle>>(
    service: &'a Service,
    runner: &'a Runner<impl Clock>,
    held: &'a G,
    needed: &'a G,
) -> Task<impl Work<Output = Settled<(), ()>, Error = ()>> {
    task("outer", move |_| async move {
        service.call(crate::secs(1)).await;
        Ok(runner.run(service.estimated(10, 0).using(needed)).await)
    })
    .estimate(Usage::tokens(10))
    .usage(|_| Usage::ZERO)
    .using(held)
}

#[test]
fn tasks_that_each_hold_what_the_others_run_needs_end_with_a_reason() {
    for is_timed in [true, false] {
        let service = &Service::default();
        let runner =
            &if is_timed { service.clock.runner().boxed() } else { Runner::untimed().boxed() };
        let tokens = &[(); 2].map(|()| Budget::tokens(10));
        let outer = |own: usize| holder(service, runner, &tokens[own], &tokens[1 - own]);
        let both = futures_lite::future::zip(runner.run(outer(0)), runner.run(outer(1)));
        let inner =
            <[_; 2]>::from(service.clock.block_on(both)).map(|it| it.into_result().unwrap());
        assert_eq!(
            reason(&inner[1]),
            "tasks wait in a circle: `call` waits for `token budget`, held by `outer`; \
             `call` waits for `token budget`, held by `outer`"
        );
        assert_eq!((kind(&inner[0]), service.clock.now()), (None, crate::secs(2)));
    }
}

#[test]
fn a_circle_through_a_permit_ends_when_it_closes() {
    let service = &Service::default();
    let runner = &service.clock.runner().retries(0);
    let gates = &[Budget::tokens(10).as_ref().clone(), Resource::new("db", 1).as_ref().clone()];
    let outer = |own: usize| holder(service, runner, &gates[own], &gates[1 - own]);
    let inner = service.clock.block_on(runner.parallel([0, 1].map(outer)).fail_fast()).unwrap();
    assert_eq!(
        reason(&inner[1]),
        "tasks wait in a circle: `call` waits for `token budget`, held by `outer`; \
         `call` waits for `db`, held by `outer`"
    );
    assert_eq!((kind(&inner[0]), service.clock.now()), (None, crate::secs(2)));
}

#[test]
fn a_task_inside_a_holder_waits_for_a_call_on_another_budget() {
    let (service, tokens) = (&Service::default(), &Budget::tokens(10));
    let (runner, call) = (&Runner::untimed(), || service.estimated(10, 0).using(tokens));
    let outer =
        task("outer", |_| async move { runner.run(call()).await.into_result().map_err(drop) });
    let tasks = [call().boxed_local(), outer.using(Budget::calls(1)).boxed_local()];
    assert_eq!(successes(&service.clock.block_on(runner.parallel(tasks))), 2);
}

#[test]
fn a_budget_is_charged_once_under_whatever_handles_an_attempt_meets_it() {
    let (service, budget, parent) = (Service::default(), Budget::tokens(100), Budget::tokens(100));
    let shared = budget.clone();
    let keyed = Keyed::new(move |_| shared.clone());
    let others = [budget.clone().named("other"), budget.clone().within(&parent), keyed.get("a")];
    for other in &others {
        for (on_runner, on_task) in [(&budget, other), (other, &budget)] {
            let before = budget.spent();
            service.run_wide(on_runner, [service.estimated(10, 7).using(on_task)]);
            assert_eq!(budget.spent() - before, 7, "{other:?}");
        }
    }
    assert_eq!(parent.spent(), 14);

    let job = others.iter().fold(service.estimated(10, 7), |job, other| job.using(other));
    service.run_wide(&budget, [job]);
    assert_eq!((budget.spent(), parent.spent()), (49, 21));
}
