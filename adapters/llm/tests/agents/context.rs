//! Conversations that outgrow the model's context.

use std::future::ready;

use fanlane::testing::MemoryJournal;
use fanlane::{Budget, FailureKind};
use fanlane_llm::{ErrorKind, LocalBoxAgent, ProviderTurn, StopReason, tool};

use super::*;

fn size(messages: &[Message]) -> u64 {
    messages.iter().map(tokens).sum()
}

fn too_long() -> ModelError {
    ModelError::new(ErrorKind::BadRequest, "prompt is too long")
}

/// Reads one page after another until it must answer.
fn read_on(request: &Request) -> Completion {
    match must_answer(request) {
        true => format!("read {} pages", turn(request)).into(),
        false => calls([("read", number(turn(request)))]),
    }
}

fn small(clock: &VirtualClock, context: u64) -> Provider<'static> {
    Provider::fallible(clock, move |request| {
        if size(&request.messages) > context { Err(too_long()) } else { Ok(read_on(request)) }
    })
}

fn reader<'a>(model: &'a Provider<'_>, bytes: impl Fn(u32) -> usize + 'a) -> LocalBoxAgent<'a> {
    let read =
        tool("read", "", move |Number { n }| ready(Ok::<_, String>("é".repeat(bytes(n) / 2))));
    Agent::new(model).tool(read).boxed_local()
}

#[test]
fn the_largest_results_are_cut_and_the_agent_answers() {
    let clock = &VirtualClock::new();
    let model = small(clock, 8_000);
    let answer = ask(clock, &reader(&model, |page| if page == 0 { 30_000 } else { 400 }));
    assert_eq!(answer.cut_short.unwrap().to_string(), "the context ran out");
    assert_eq!((answer.value.as_str(), model.asked()), ("read 6 pages", 8));

    let last = model.last_request();
    let sent = Vec::from_iter(last.messages.iter().flat_map(texts));
    assert!(sent[0].len() > 20_000 && sent[0].ends_with("of 30000 bytes.]"));
    assert!(sent[1..].iter().all(|text| text.len() == 400));
    assert_eq!(texts(&answer.transcript[2])[0].len(), 30_000);
}

#[test]
fn in_any_context_and_budget_it_answers_after_a_few_refusals() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..100 {
        let (context, bytes) = (random.u64(80..400) << random.u8(0..7), 4 << random.u8(0..14));
        let (clock, budget) = (&VirtualClock::new(), Budget::tokens(random.u64(8_000..200_000)));
        let (model, runner) = (small(clock, context), clock.runner().budget(&budget));
        let agent = reader(&model, |_| bytes);
        let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));

        let case = format!("a context of {context}, pages of {bytes}, {budget:?}");
        assert!(settled.result().is_ok_and(|answer| answer.cut_short.is_some()), "{case}");
        let requests = model.requests.borrow();
        assert!(requests.iter().filter(|it| size(&it.messages) > context).count() <= 12, "{case}");
        assert!(budget.spent() <= budget.limit(), "{case}");
    }
}

#[test]
fn nothing_before_signed_reasoning_is_changed() {
    let clock = &VirtualClock::new();
    let sign = |before: &[Message]| ProviderTurn::new("here", format!("{before:?}"));
    let model = Provider::fallible(clock, |request| {
        for (at, message) in request.messages.iter().enumerate().skip(1).step_by(2) {
            assert_eq!(message.provider_turn(), Some(&sign(&request.messages[..at])));
        }
        let mut reply = read_on(request);
        reply.provider_turn = Some(sign(&request.messages));
        if size(&request.messages) > 8_000 { Err(too_long()) } else { Ok(reply) }
    });
    let answer = ask(clock, &reader(&model, |page| if page == 0 { 30_000 } else { 400 }));
    assert!(answer.cut_short.is_some());
    let told = model.last_request().messages.pop().unwrap().text;
    assert!(told.contains("are left out for lack of room. In them you called: read."), "{told}");
}

#[test]
fn a_reply_that_the_context_cuts_off_counts_too() {
    let clock = &VirtualClock::new();
    let model = Provider::new(clock, |request| match size(&request.messages) {
        ..2_000 => read_on(request),
        _ => Completion::new("I will").stopped(StopReason::CutOff),
    });
    let answer = ask(clock, &reader(&model, |_| 2_000));
    assert_eq!((answer.value.as_str(), model.asked()), ("read 4 pages", 6));
}

#[test]
fn a_journal_replays_it_without_a_call() {
    for has_fallback in [false, true] {
        let (clock, journal) = (&VirtualClock::new(), MemoryJournal::new());
        let (model, mut larger) = (small(clock, 1_000), small(clock, 3_000));
        larger.info = ModelInfo::new("larger");
        let mut agent = reader(&model, |page| 2_000 << (2 * page));
        if has_fallback {
            agent = agent.fallback([FailureKind::Error], &larger).boxed_local();
        }
        let run = |runner: fanlane::Runner<VirtualClock>| {
            let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
            (settled.into_result().unwrap(), model.asked() + larger.asked())
        };
        let first = run(clock.runner().journal(&journal));
        assert_eq!(first.0.value, if has_fallback { "read 3 pages" } else { "read 2 pages" });
        assert_eq!(run(clock.runner().journal(&journal)), first);
        assert_eq!(run(clock.runner().journal(&journal.replay_only())), first);
    }
}

#[test]
fn a_rejected_answer_is_revised_in_the_room_that_was_found() {
    let clock = &VirtualClock::new();
    let (model, runner, is_first) = (small(clock, 2_000), clock.runner(), Cell::new(true));
    let agent = reader(&model, |_| 30_000);
    let once_more = |_: &Answer<String>| if is_first.take() { Err("say more") } else { Ok(()) };
    let task = agent.text_task(&runner, "lead", "Go.").validate(once_more);
    assert!(clock.block_on(runner.run(task)).is_ok());
    let requests = model.requests.borrow();
    let [.., answered, revised] = &requests[..] else { panic!() };
    assert!(size(&answered.messages) <= 2_000 && revised.messages[4].text.contains("say more"));
}

#[test]
fn a_goal_that_is_too_long_fails_and_is_tried_again_in_the_next_run() {
    let (clock, journal) = (&VirtualClock::new(), MemoryJournal::new());
    let (model, runner) = (small(clock, 100), clock.runner().journal(&journal));
    let agent = reader(&model, |_| 10);
    for run in 1..=2 {
        let task = agent.text_task(&runner, "lead", "Go. ".repeat(200));
        let failure = clock.block_on(runner.run(task)).into_result().unwrap_err();
        assert!(failure.to_string().contains("prompt is too long") && model.asked() == run);
    }
}

#[test]
fn another_refusal_is_not_taken_for_a_full_context() {
    let clock = &VirtualClock::new();
    let model = Provider::fallible(clock, |request| match turn(request) {
        0 => Ok(read_on(request)),
        _ => Err(ModelError::new(ErrorKind::BadRequest, "unknown field")),
    });
    let (agent, runner) = (reader(&model, |_| 2_000), clock.runner());
    let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
    assert_eq!((settled.is_ok(), model.asked()), (false, 2));
}
