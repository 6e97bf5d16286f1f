use std::collections::BTreeSet;

use fanlane::{Budget, Report, Resource};
use fanlane_llm::{ErrorKind, StopReason, tool};

use super::*;

#[test]
fn over_seeded_faults_no_tool_runs_twice_and_all_accounts_match_the_bill() {
    let mut answered = 0;
    for seed in 0..200 {
        let (clock, random) =
            (&VirtualClock::with_seed(seed), RefCell::new(fastrand::Rng::with_seed(seed)));
        let roll = |sides| random.borrow_mut().usize(..sides);
        // Every call that the model writes has a number of its own.
        let (written, whole, ran) =
            (Cell::new(0), RefCell::new(BTreeSet::new()), RefCell::new(Vec::new()));
        let model = Provider::fallible(clock, |request| {
            let numbers = written.get()..written.get() + 1 + roll(3);
            written.set(numbers.end);
            let call = |n| if roll(4) == 0 { ("sub", assignment(n)) } else { ("act", number(n)) };
            let reply = calls(numbers.clone().map(call));
            match roll(30) {
                0 | 1 => Err(ModelError::new(ErrorKind::Server, "500").with_status(500)),
                2 | 3 => {
                    Err(ModelError::new(ErrorKind::RateLimited, "429").with_retry_after(SECOND))
                }
                4 => Ok(reply.stopped(StopReason::CutOff)),
                5 => Ok(reply.stopped(StopReason::Unfinished)),
                6 => Ok("".into()),
                _ if must_answer(request) || turn(request) > roll(5) => Ok("done".into()),
                _ => {
                    whole.borrow_mut().extend(numbers);
                    Ok(reply)
                }
            }
        });
        let act = tool("act", "", |Number { n }| {
            ran.borrow_mut().push(n as usize);
            let (fate, bytes) = (roll(12), roll(3_000));
            async move {
                clock.sleep(if fate == 0 { 60 * SECOND } else { SECOND }).await;
                if fate == 1 {
                    crash()
                }
                if fate == 2 { Err("failed") } else { Ok("x".repeat(bytes)) }
            }
        });
        let agent = Agent::new(&model).tool(act.timeout(5 * SECOND)).delegate("sub", "");
        let (budget, report) = (Budget::tokens(8_000 << roll(6)), Report::new());
        let runner =
            clock.runner().using(Resource::new("all", 1 + roll(4))).budget(&budget).report(&report);
        let settled = clock.block_on(runner.run(agent.text_task(&runner, "lead", "Go.")));
        answered += usize::from(settled.is_ok());

        let distinct = BTreeSet::from_iter(ran.borrow().iter().copied());
        assert!(
            distinct.len() == ran.borrow().len() && distinct.is_subset(&whole.borrow()),
            "{seed}"
        );
        let figures = |usage: Usage| (usage.model_calls, usage.input_tokens, usage.output_tokens);
        assert_eq!(figures(settled.usage()), figures(model.bill.get()), "{seed}");
        assert_eq!(report.summary().total.usage, settled.usage(), "{seed}");
        assert_eq!(settled.usage().tool_calls, distinct.len() as u64, "{seed}");
        assert_eq!(budget.spent(), model.bill.get().total_tokens(), "{seed}");
        assert_eq!(budget.spent() + budget.remaining(), budget.limit(), "{seed}");
    }
    assert!(answered > 180, "{answered}");
}
