//! The executors, each with the clock that its users would take.

use std::time::Duration;

use fanlane::{BoxClock, Clock};

/// Makes a test of each case for each host.
macro_rules! everywhere {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[cfg(not(target_family = "wasm"))]
            natively!($case: smol, async_std, tokio_current_thread, tokio_multi_thread, local_pool, block_on);

            #[cfg(target_family = "wasm")]
            #[wasm_bindgen_test::wasm_bindgen_test]
            async fn node() {
                crate::hosts::watched(fanlane::BoxClock::new(fanlane_wasm::WasmClock), super::$case).await;
            }
        }
    )*};
}

#[cfg(not(target_family = "wasm"))]
macro_rules! natively {
    ($case:ident: $($host:ident),*) => {$(
        #[test]
        fn $host() {
            crate::hosts::native::$host(|clock| Box::pin(crate::hosts::watched(clock, super::$case)));
        }
    )*};
}

/// Turns a hang into a failure. The alarm is polled first, so its wake cannot hide a lost one.
pub(crate) async fn watched<F: Future<Output = ()>>(clock: BoxClock, case: fn(BoxClock) -> F) {
    let alarm = async {
        clock.sleep(Duration::from_secs(60)).await;
        panic!("the case hangs");
    };
    futures_lite::future::or(alarm, case(clock.clone())).await;
}

/// Executors with worker threads spawn the case, so that it can move between them.
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native {
    use fanlane::BoxClock;
    use fanlane_smol::SmolClock;
    use fanlane_tokio::TokioClock;
    use tokio::runtime::Builder;

    type Case = fn(BoxClock) -> futures_lite::future::Boxed<()>;

    pub(crate) fn smol(case: Case) {
        smol::block_on(smol::spawn(case(BoxClock::new(SmolClock))));
    }

    pub(crate) fn async_std(case: Case) {
        // async-std does not hand a task's panic to the one who awaits it.
        let case = std::panic::AssertUnwindSafe(case(BoxClock::new(SmolClock)));
        let task = async_std::task::spawn(futures_lite::FutureExt::catch_unwind(case));
        async_std::task::block_on(task).unwrap();
    }

    pub(crate) fn tokio_current_thread(case: Case) {
        on_tokio(&mut Builder::new_current_thread(), case);
    }

    pub(crate) fn tokio_multi_thread(case: Case) {
        on_tokio(Builder::new_multi_thread().worker_threads(2), case);
    }

    fn on_tokio(builder: &mut Builder, case: Case) {
        let runtime = builder.enable_time().build().unwrap();
        runtime.block_on(runtime.spawn(case(BoxClock::new(TokioClock)))).unwrap();
    }

    pub(crate) fn local_pool(case: Case) {
        futures_executor::LocalPool::new().run_until(case(BoxClock::new(SmolClock)));
    }

    pub(crate) fn block_on(case: Case) {
        futures_lite::future::block_on(case(BoxClock::new(SmolClock)));
    }
}
