use std::future::ready;

use fanlane::{Budget, FailureKind, Money, Runner};
use fanlane_llm::agent::Limit;
use fanlane_llm::{LocalBoxAgent, Prices, tool};

use super::*;

/// As a lead it has six workers. As a worker it reads ten pages.
fn team(clock: &VirtualClock) -> Provider<'static> {
    Provider::new(clock, |request| match (request.tools[0].name(), turn(request)) {
        ("work", 0) if !must_answer(request) => calls((0..6).map(|n| ("work", assignment(n)))),
        ("work", _) => {
            texts(request.messages.last().unwrap()).join("\n").as_str().max("none").into()
        }
        (_, turn) if turn == 10 || must_answer(request) => format!("read {turn} pages").into(),
        (_, turn) => calls([("read", number(turn))]),
    })
}

fn worker<'a>(model: impl Complete<Future: 'a> + 'a, page_bytes: usize) -> LocalBoxAgent<'a> {
    let read = tool("read", "", move |_: Number| ready(Ok::<_, String>("x".repeat(page_bytes))));
    Agent::new(model).tool(read).boxed_local()
}

/// Runs six workers side by side, and gives whether each was cut short.
fn six(runner: &Runner<VirtualClock>, model: &Provider<'_>, page_bytes: usize) -> Vec<bool> {
    let (worker, runner) = (worker(model, page_bytes), runner.clone().concurrency(6));
    let tasks = (0..6).map(|n| worker.text_task(&runner, n, "Read."));
    let answers = model.clock.block_on(runner.parallel(tasks).fail_fast()).unwrap();
    answers.iter().map(|answer| answer.cut_short == Some(Limit::Budget)).collect()
}

#[test]
fn six_workers_with_nine_tenths_of_their_need_all_answer_and_leave_little() {
    for page_bytes in [2_000, 8_000, 30_000] {
        let clock = &VirtualClock::new();
        let model = team(clock);
        assert_eq!(six(&clock.runner(), &model, page_bytes), [false; 6]);
        let budget = Budget::tokens(model.bill.take().total_tokens() * 9 / 10);
        let cut_short = six(&clock.runner().budget(&budget), &model, page_bytes);
        println!("{page_bytes}: {cut_short:?}, spent {} of {}", budget.spent(), budget.limit());
        assert!(cut_short.contains(&true));
        assert_eq!(budget.spent(), model.bill.get().total_tokens());
        assert!(budget.spent() <= budget.limit() && budget.remaining() < budget.limit() / 10);
        assert_eq!(budget.remaining(), budget.limit() - budget.spent());
    }
}

#[test]
fn under_any_budget_an_agent_that_has_begun_answers_and_nothing_is_overspent() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..150 {
        let (limit, page_bytes) =
            (random.u64(500..40_000) << random.u8(0..4), random.usize(1..30_000));
        let clock = &VirtualClock::new();
        let (model, budget) = (team(clock), Budget::tokens(limit));
        let lead = Agent::new(&model).tool(worker(&model, page_bytes).into_tool("work", ""));
        let runner = clock.runner().budget(&budget);
        let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));

        let case = format!("{limit} tokens, pages of {page_bytes}");
        assert!(
            budget.spent() <= limit && budget.spent() == model.bill.get().total_tokens(),
            "{case}"
        );
        assert!(settled.is_ok() || model.asked() == 0, "{case}");
        for goal in 0..6 {
            let requests = model.requests.borrow();
            let last =
                requests.iter().rfind(|it| it.messages[0].text.starts_with(&goal.to_string()));
            assert!(last.is_none_or(|last| must_answer(last) || turn(last) == 10), "{case}");
        }
    }
}

#[test]
fn a_lead_hears_from_all_its_workers_when_the_budget_runs_out() {
    let clock = &VirtualClock::new();
    let (model, runner) = (team(clock), clock.runner().budget(&Budget::tokens(100_000)));
    let lead = Agent::new(&model).tool(worker(&model, 4_000).into_tool("work", ""));
    let settled = clock.block_on(runner.run(lead.text_task(&runner, "lead", "Go.")));
    assert!(settled.is_ok());
    let last = model.last_request();
    let heard = texts(&last.messages[2]);
    assert!(
        heard.iter().all(|it| it.starts_with("[Cut short, as the budget") && it.ends_with("pages"))
    );
}

#[test]
fn budgets_of_cost_and_of_calls_keep_room_for_the_answer_too() {
    let clock = &VirtualClock::new();
    let model = team(clock);
    let prices = Prices::per_million(Money::cents(300), Money::cents(1_500));
    let agent = worker((&model).priced(prices), 8_000);
    let (money, calls) = (Budget::cost(Money::cents(20)), Budget::calls(8));
    for runner in [clock.runner().budget(&money), clock.runner().budget(&calls)] {
        let settled = clock.block_on(runner.run(agent.text_task(&runner, "worker", "Read.")));
        assert!(settled.usage().tool_calls > 2);
        assert_eq!(settled.result().unwrap().cut_short, Some(Limit::Budget));
    }
    assert!(money.spent() <= money.limit() && calls.spent() == 8);
}

#[test]
fn a_budget_too_small_for_one_turn_pays_for_none() {
    let clock = &VirtualClock::new();
    let (model, runner) = (team(clock), clock.runner().budget(&Budget::tokens(100)));
    let agent = worker(&model, 10);
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "worker", "Read.")));
    assert_eq!((settled.result().unwrap_err().kind(), model.asked()), (FailureKind::Budget, 0));
}
