use super::super::fault::Ended;
use super::super::refusals::REFUSALS;
use super::*;

fn size() -> Size {
    Size::of(Some(&crate::Usage::tokens(1)), 1)
}

/// A controller, and the calls that are made to its service one after another.
struct Service {
    controller: Controller,
    position: i64,
    /// In milliseconds.
    now: u64,
}

impl Service {
    fn new() -> Self {
        Self { controller: Controller::new(true, 0, 0), position: 0, now: 0 }
    }

    fn call(&mut self) -> Ended {
        (self.position, self.now) = (self.position + 1, self.now + 1_000);
        let call = Ended::at(self.position, self.now, 10);
        self.controller.start(call.position, call.started, 1, false);
        call
    }

    fn succeed(&mut self, calls: u32) {
        for _ in 0..calls {
            let call = self.call();
            self.controller.answered(&call, size(), &History::default());
        }
    }

    fn fail(&mut self, task: &mut History, fault: Fault, awaits_evidence: bool) -> FaultRuling {
        let call @ Ended { started, ended, .. } = self.call();
        self.controller.failed(&call, (fault, 0), size(), task, 0);
        let patience =
            Patience { span: 120 * SECOND, began: 0, is_default: false, has_many_tasks: false };
        let case = Case {
            fault,
            started,
            ended,
            size: size(),
            retries: 2,
            patience,
            awaits_evidence,
            tasks_in_run: 1,
        };
        let judgement = self.controller.judge(*task, &case, "service", 0);
        *task = judgement.history;
        judgement.ruling
    }

    /// How many attempts a task gets that always fails, with so many successes after each.
    fn attempts(fault: Fault, successes: u32, awaits_evidence: bool) -> Option<u32> {
        let (mut service, task) = (Self::new(), &mut History::default());
        (1..1_000).find(|_| {
            let ruling = service.fail(task, fault, awaits_evidence);
            service.succeed(successes);
            matches!(ruling, FaultRuling::Fail(_) | FaultRuling::GiveUp { .. })
        })
    }
}

#[test]
fn a_task_that_fails_while_others_succeed_fails_alone() {
    assert_eq!(Service::attempts(Fault::Unavailable, 10, true), Some(3));
    assert_eq!(Service::attempts(Fault::MaybeFatal, 10, true), Some(3));
    assert_eq!(Service::attempts(Fault::Throttled, 10, true), Some(REFUSALS));
}

#[test]
fn with_no_evidence_a_task_waits_only_if_some_may_come_or_it_was_not_served() {
    assert_eq!(Service::attempts(Fault::Unavailable, 0, false), Some(3));
    assert_eq!(Service::attempts(Fault::Unavailable, 0, true), Some(121));
    assert_eq!(Service::attempts(Fault::Unreachable, 0, false), Some(121));
    assert_eq!(Service::attempts(Fault::Throttled, 0, false), Some(121));
}

#[test]
fn a_pause_gives_a_task_its_retries_back() {
    let (mut service, mut tasks) = (Service::new(), [History::default(); 3]);
    let rulings = tasks.each_mut().map(|task| service.fail(task, Fault::Unavailable, false));
    assert_eq!(rulings, [FaultRuling::Retry, FaultRuling::Retry, FaultRuling::Requeue]);
    assert_eq!(service.fail(&mut tasks[0], Fault::Unavailable, false), FaultRuling::Requeue);
    assert_eq!((tasks[0].failures, tasks[0].is_suspect), (0, false));
}
