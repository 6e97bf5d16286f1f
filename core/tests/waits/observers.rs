//! An observer's panic costs nothing but its own event.
#![cfg(feature = "std")]

use std::panic::resume_unwind;

use fanlane::{Budget, Resource, Step};
use futures_lite::future::poll_once;

use crate::{World, secs};

#[test]
fn a_panic_on_any_step_loses_no_permit_and_no_result() {
    let steps: [fn(&Step<'_>) -> bool; 3] = [
        |step| matches!(step, Step::Waited { .. }),
        |step| matches!(step, Step::Settled { .. }),
        |_| true,
    ];
    for panics_on in steps {
        let (world, resource, budget) =
            (World::default(), Resource::new("db", 1), Budget::calls(99));
        let runner = world.runner().using(&resource).budget(&budget).observe(move |event| {
            if panics_on(&event.step) {
                resume_unwind(Box::new("the observer is broken"));
            }
        });
        let batch = || runner.parallel((0..4).map(|_| world.call(secs(1))));
        let (values, end) = world.run(batch().fail_fast());
        assert_eq!((values.unwrap().len(), end), (4, secs(4)));

        // Dropping a run settles each of its tasks, one panic after another.
        assert!(world.run(poll_once(batch())).0.is_none());
        assert_eq!((resource.in_use(), resource.waiting(), budget.reserved()), (0, 0, 0));
    }
}
