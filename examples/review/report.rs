//! The report. What is missing comes from the graph's outcome, so no model can leave it out.

use std::fmt::{self, Display};

use fanlane::graph::Outcome;
use fanlane_llm::ModelError;

use crate::prompts::{Analysis, Approval, Notes, Summary};

pub(crate) struct Report {
    pub(crate) summary: Option<Summary>,
    pub(crate) approval: Option<Approval>,
    pub(crate) code: Option<Analysis>,
    pub(crate) docs: Option<Notes>,
    pub(crate) tests: Option<Notes>,
    pub(crate) outcome: Outcome<ModelError>,
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = &self.outcome;
        writeln!(f, "# Review")?;
        section(f, "Failed", outcome.failure())?;
        section(f, "Missing", outcome.gaps())?;
        section(f, "Uncertain", outcome.uncertainty().map(|(_, doubt)| doubt))?;

        let summary = self.summary.iter().map(|summary| summary.summary.clone());
        let approval = self.approval.iter().map(|Approval { reason, approved }| {
            format!("{} on review: {reason}", if *approved { "Approved" } else { "Not approved" })
        });
        section(f, "Summary", summary.chain(approval))?;

        let files = self.code.iter().flat_map(|code| &code.files);
        let faults = files.map(|(path, notes)| match notes.points.join(" ") {
            points if points.is_empty() => format!("{path:?}: no findings"),
            points => format!("{path:?}: {points}"),
        });
        section(f, "Code", faults)?;
        section(f, "Documentation", self.docs.iter().flat_map(|notes| &notes.points))?;
        section(f, "Test plan", self.tests.iter().flat_map(|notes| &notes.points))?;

        let path = outcome.critical_path().into_iter().map(|node| {
            format!(
                "{}: ran {:.1?}, queued {:.1?}",
                node.name(),
                node.run_time(),
                node.queue_time()
            )
        });
        section(f, "Critical path", path)
    }
}

/// Writes nothing if there are no items.
fn section(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    items: impl IntoIterator<Item: Display>,
) -> fmt::Result {
    for (n, item) in items.into_iter().enumerate() {
        if n == 0 {
            writeln!(f, "\n## {title}\n")?;
        }
        // A model's text must not start a section, steer a terminal, or become a tag or an image.
        let text = item.to_string().replace(char::is_control, " ");
        writeln!(f, "- {}", text.replace('\\', r"\\").replace('<', r"\<").replace('[', r"\["))?;
    }
    Ok(())
}
