//! A summary as text.

use alloc::string::{String, ToString};
use alloc::{format, vec, vec::Vec};
use core::fmt::{self, Display};
use core::time::Duration;

use super::{Branch, DryRun, Summary, Tally, Times};
use crate::{Money, Usage};

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind_table())?;
        if !self.tree.is_empty() {
            write!(f, "\n\n{}", self.tree_table())?;
        }
        if !self.queue_waits.is_empty() {
            write!(f, "\n\n{}", self.queue_table())?;
        }
        f.write_str("\n")?;
        self.total.write_details(f)?;
        self.dry_run.iter().try_for_each(|dry_run| write!(f, "\n{:<12}{dry_run}", "dry run"))
    }
}

impl Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kept, to_make, expected, greatest } = self;
        write!(f, "{kept} calls kept, {to_make} to make")?;
        if greatest.total_tokens() > 0 {
            write!(
                f,
                "; about {} tokens, at most {}",
                expected.total_tokens(),
                greatest.total_tokens()
            )?;
        }
        if greatest.cost > Money::ZERO {
            write!(f, "; costing about {}, at most {}", expected.cost, greatest.cost)?;
        }
        Ok(())
    }
}

impl Summary {
    fn kind_table(&self) -> impl Display {
        let mut table = Table::new([
            "kind",
            "tasks",
            "succeeded",
            "p50",
            "p95",
            "p99",
            "tokens",
            "cost/success",
        ]);
        let mut add = |name: &str, tally: &Tally, tokens: &dyn Display| {
            let Times { p50, p95, p99, .. } = tally.latency;
            table.add([
                &name.escape_debug(),
                &tally.tasks,
                &tally.success_rate().map_or("-".into(), |rate| Brief(rate).to_string()),
                &Brief(p50),
                &Brief(p95),
                &Brief(p99),
                tokens,
                &Brief(tally.cost_per_success),
            ]);
        };
        for (kind, tally) in self.kinds.iter().filter(|_| self.kinds.len() > 1) {
            add(if kind.is_empty() { "(none)" } else { kind }, tally, &tally.usage.total_tokens());
        }
        let only_kind = self.kinds.keys().find(|kind| self.kinds.len() == 1 && !kind.is_empty());
        add(only_kind.map_or("all", String::as_str), &self.total, &self.total.usage.total_tokens());
        if self.nested_runs.tasks > 0 {
            // Their tokens are in the rows above, and a sum would count them again at each depth.
            add("(nested runs)", &self.nested_runs, &"-");
        }
        let usage = &self.total.usage;
        if usage.model_calls == 0 && usage.total_tokens() == 0 {
            table.hide("tokens");
        }
        if usage.model_calls == 0 && usage.cost == Money::ZERO {
            table.hide("cost/success");
        }
        table
    }

    fn tree_table(&self) -> impl Display {
        let mut table = Table::new(["tree", "tasks", "succeeded", "tokens", "cost"]);
        for Branch { depth, name, kind, tasks, succeeded, usage } in &self.tree {
            let label = format!("{kind} {}", name.escape_debug());
            let label = "  ".repeat(*depth) + label.trim();
            table.add([&label, tasks, succeeded, &usage.total_tokens(), &Brief(Some(usage.cost))]);
        }
        if self.total.usage.cost == Money::ZERO {
            table.hide("cost");
        }
        table
    }

    fn queue_table(&self) -> impl Display {
        let mut table = Table::new(["queue", "waits", "p50", "p95", "p99", "total"]);
        for (gate, waits) in &self.queue_waits {
            let [p50, p95, p99, total] = [waits.p50, waits.p95, waits.p99, waits.total].map(Brief);
            table.add([&gate.escape_debug(), &waits.count, &p50, &p95, &p99, &total]);
        }
        table
    }
}

impl Tally {
    /// Writes a line for each topic, and leaves out what did not happen.
    fn write_details(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |topic: &str, parts: Vec<String>| match parts.as_slice() {
            [] => Ok(()),
            parts => write!(f, "\n{topic:<12}{}", parts.join(", ")),
        };
        let usage = &self.usage;
        line("failures", counted(self.failures.iter().map(|(kind, &count)| (count, kind))))?;
        line(
            "attempts",
            counted([
                (self.attempts, "in all"),
                (self.retries, "retried"),
                (self.hedges, "hedged"),
            ]),
        )?;
        line(
            "setbacks",
            counted([
                (self.throttled, "throttled"),
                (self.server_errors, "failed on the server"),
                (self.errors.saturating_sub(self.server_errors), "failed otherwise"),
                (self.rejected, "invalid"),
                (self.cut_short, "cut short"),
            ]),
        )?;
        line(
            "calls",
            counted([
                (usage.model_calls, "to models"),
                (usage.tool_calls, "to tools"),
                (usage.unpriced_calls, "with no price"),
                (usage.unknown_calls, "of unknown usage"),
            ]),
        )?;
        line(
            "tokens",
            counted([
                (usage.input_tokens, "in"),
                (usage.output_tokens, "out"),
                (usage.cache_read_tokens, "read from the prompt cache"),
            ]),
        )?;
        line("cost", Vec::from_iter(cost(usage)))?;
        let assumed = Usage::tokens(self.assumed.tokens).with_cost(self.assumed.cost);
        line("assumed", amounts(0, &assumed))?;
        line("cache", counted([(self.cache_hits, "hit"), (self.cache_misses, "missed")]))?;
        line("duplicated", amounts(self.duplicated_calls, &self.duplicated))?;
        line("discarded", amounts(self.discarded_calls, &self.discarded))
    }
}

fn counted(parts: impl IntoIterator<Item = (u64, impl Display)>) -> Vec<String> {
    let happened = parts.into_iter().filter(|(count, _)| *count > 0);
    happened.map(|(count, what)| format!("{count} {what}")).collect()
}

fn cost(usage: &Usage) -> Option<String> {
    (usage.cost > Money::ZERO).then(|| usage.cost.to_string())
}

fn amounts(calls: u64, usage: &Usage) -> Vec<String> {
    let noun = if calls == 1 { "call" } else { "calls" };
    let mut parts = counted([(calls, noun), (usage.total_tokens(), "tokens")]);
    parts.extend(cost(usage).map(|cost| format!("costing {cost}")));
    parts
}

/// Columns as wide as their widest cell. The first is aligned left, and the rest right.
pub(crate) struct Table<const COLUMNS: usize>(Vec<Vec<String>>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(headings: [&str; COLUMNS]) -> Self {
        Self(vec![headings.map(String::from).into()])
    }

    pub(crate) fn add(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.0.push(cells.map(ToString::to_string).into());
    }

    /// Takes a column out, once all the rows are there.
    fn hide(&mut self, heading: &str) {
        if let Some(column) = self.0[0].iter().position(|known| known == heading) {
            self.0.iter_mut().for_each(|row| _ = row.remove(column));
        }
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; COLUMNS] = core::array::from_fn(|column| {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        });
        for (line, row) in self.0.iter().enumerate() {
            for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
                match (line, column) {
                    (0, 0) => write!(f, "{cell:<width$}"),
                    (_, 0) => write!(f, "\n{cell:<width$}"),
                    _ => write!(f, "  {cell:>width$}"),
                }?;
            }
        }
        Ok(())
    }
}

/// A value in the few characters that a table's cell has.
pub(crate) struct Brief<T>(pub(crate) T);

impl Display for Brief<Duration> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Duration::ZERO => f.write_str("0"),
            time if time < Duration::from_secs(1) => write!(f, "{time:.0?}"),
            time if time < Duration::from_secs(10) => write!(f, "{time:.2?}"),
            time => write!(f, "{time:.1?}"),
        }
    }
}

/// A share, which shows as 0% or 100% only if it is.
impl Display for Brief<f64> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_between = 0.0 < self.0 && self.0 < 1.0;
        let share = if is_between { self.0.clamp(0.001, 0.999) } else { self.0 };
        write!(f, "{:.1}%", share * 100.0)
    }
}

impl Display for Brief<Option<Money>> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(nanos) = self.0.map(Money::as_nanos).filter(|&nanos| nanos > 0) else {
            return f.write_str("-");
        };
        // Three significant digits.
        let decimals = 11_usize.saturating_sub(nanos.ilog10() as usize).clamp(2, 9);
        write!(f, "{:.decimals$}", nanos as f64 / 1e9)
    }
}
