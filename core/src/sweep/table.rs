//! A sweep's findings as text.

use core::fmt;

use super::Findings;
use crate::report::{Brief, Table};

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([
            "lanes",
            "ok/min",
            "spread",
            "success",
            "p50",
            "p95",
            "errors",
            "retries/unit",
            "tokens/unit",
            "queued",
            "cost/success",
        ]);
        let advised = self.advice.as_ref().map(|advice| advice.concurrency);
        for setting in &self.settings {
            let (total, (low, high)) = (&setting.summary.total, setting.spread());
            let mark = if advised == Some(setting.concurrency) { " *" } else { "" };
            table.add([
                &format_args!("{}{mark}", setting.concurrency),
                &format_args!("{:.1}", setting.per_minute),
                &format_args!("{low:.0}-{high:.0}"),
                &Brief(setting.success_rate()),
                &Brief(setting.latency.p50),
                &Brief(setting.latency.p95),
                &Brief(setting.error_rate),
                &format_args!("{:.2}", total.retries as f64 / setting.units as f64),
                &(total.usage.total_tokens() / setting.units.max(1)),
                &Brief(setting.queue_wait()),
                &Brief(setting.cost_per_success),
            ]);
        }
        write!(f, "{}\n\n{table}\n\n", self.workload)?;
        match &self.advice {
            Some(advice) => write!(f, "Use {}. {}", advice.concurrency, advice.reason),
            None => f.write_str("No advice: that takes a finished sweep whose baseline succeeds."),
        }
    }
}
