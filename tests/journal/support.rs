//! Models that count their calls.

use std::sync::Mutex;

use fanlane::{Journal, Money, NoClock, Runner, Settled, Usage};
use fanlane_llm::{Complete, Completion, ModelError, Prices, Request, from_fn};

pub(super) fn runner(journal: &Journal) -> Runner<NoClock> {
    Runner::untimed().concurrency(8).journal(journal)
}

#[derive(Default)]
pub(super) struct Provider {
    prompts: Mutex<Vec<String>>,
    /// How many calls had been made when `new_calls` was last asked.
    counted: Mutex<usize>,
}

impl Provider {
    /// A model whose every reply is different, and takes 20 tokens in and 5 out.
    pub(super) fn model(&self, name: &'static str) -> impl Complete {
        self.scripted(name, |prompt, number| Ok(format!("{prompt} #{number}")))
    }

    /// `script` gets the conversation and the number of the call, from 1.
    pub(super) fn scripted(
        &self,
        name: &'static str,
        script: impl Fn(&str, usize) -> Result<String, ModelError>,
    ) -> impl Complete {
        let model = from_fn(move |request: Request| {
            let (prompt, mut prompts) = (String::from(request), self.prompts.lock().unwrap());
            let reply = script(&prompt, prompts.len() + 1);
            prompts.push(prompt);
            async { reply.map(|text| Completion::new(text).used(Usage::model_call(20, 5))) }
        });
        model.named(name).priced(Prices::per_million(Money::cents(100), Money::cents(100)))
    }

    /// The calls since this was last asked.
    pub(super) fn new_calls(&self) -> usize {
        let all = self.prompts.lock().unwrap().len();
        all - std::mem::replace(&mut *self.counted.lock().unwrap(), all)
    }

    pub(super) fn last_prompt(&self) -> String {
        self.prompts.lock().unwrap().last().unwrap().clone()
    }
}

pub(super) fn values<T, E: std::fmt::Debug>(settled: Vec<Settled<T, E>>) -> Vec<T> {
    settled.into_iter().map(|settled| settled.into_result().unwrap()).collect()
}

pub(super) async fn until(is_so: impl Fn() -> bool) {
    while !is_so() {
        futures_lite::future::yield_now().await;
    }
}
