//! A sweep's findings as SVG.

use fanlane::sweep::{Findings, Setting, Trial};
use plotters::coord::Shift;
use plotters::prelude::*;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const FONT: &str = "sans-serif";
const PLOT_SIZE: (u32, u32) = (460, 250);
const HEADING_HEIGHT: u32 = 56;
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const LINES: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0)];
const ADVISED: RGBColor = RGBColor(0, 158, 115);

struct Plot {
    file: &'static str,
    title: &'static str,
    /// With their labels, if there are several.
    lines: &'static [(&'static str, fn(&Setting) -> Option<f64>)],
    /// A ring for each trial, to show the spread.
    rings: Option<fn(&Trial) -> f64>,
}

const PLOTS: [Plot; 8] = [
    Plot {
        file: "throughput",
        title: "Successes a minute (rings are trials)",
        lines: &[("", |it| Some(it.per_minute))],
        rings: Some(Trial::per_minute),
    },
    Plot {
        file: "latency",
        title: "Latency, seconds",
        lines: &[
            ("p50", |it| Some(it.latency.p50.as_secs_f64())),
            ("p95", |it| Some(it.latency.p95.as_secs_f64())),
        ],
        rings: None,
    },
    Plot {
        file: "errors",
        title: "Errors and throttling, % of attempts",
        lines: &[("", |it| Some(it.error_rate * 100.0))],
        rings: None,
    },
    Plot {
        file: "success",
        title: "Success, % of units",
        lines: &[("", |it| Some(it.success_rate() * 100.0))],
        rings: None,
    },
    Plot {
        file: "retries",
        title: "Retries per 100 units",
        lines: &[("", |it| Some(100.0 * per_unit(it, it.summary.total.retries)))],
        rings: None,
    },
    Plot {
        file: "queue-wait",
        title: "Mean queue wait, seconds",
        lines: &[("", |it| Some(it.queue_wait().as_secs_f64()))],
        rings: None,
    },
    Plot {
        file: "tokens",
        title: "Tokens per unit",
        lines: &[
            ("in", |it| Some(per_unit(it, it.summary.total.usage.input_tokens))),
            ("out", |it| Some(per_unit(it, it.summary.total.usage.output_tokens))),
        ],
        rings: None,
    },
    Plot {
        file: "cost",
        title: "Cost of 1,000 successes",
        lines: &[("", |it| {
            let cost = it.cost_per_success.filter(|_| it.summary.total.usage.unpriced_calls == 0);
            cost.map(|cost| cost.as_nanos() as f64 / 1e6)
        })],
        rings: None,
    },
];

fn per_unit(setting: &Setting, count: u64) -> f64 {
    count as f64 / setting.units as f64
}

/// Each plot alone, and all of them together as `sweep`, with their file names.
pub(crate) fn draw(findings: &Findings) -> anyhow::Result<Vec<(&'static str, String)>> {
    let size = (2 * PLOT_SIZE.0, 4 * PLOT_SIZE.1 + HEADING_HEIGHT);
    let mut files = vec![("sweep", svg(size, |area| overview(area, findings))?)];
    for plot in &PLOTS {
        files.push((plot.file, svg(PLOT_SIZE, |area| plot.draw(area, findings))?));
    }
    Ok(files)
}

fn svg(size: (u32, u32), draw: impl FnOnce(&Area) -> anyhow::Result<()>) -> anyhow::Result<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
    area.fill(&WHITE)?;
    draw(&area)?;
    area.present()?;
    drop(area);
    Ok(text)
}

fn overview(area: &Area, findings: &Findings) -> anyhow::Result<()> {
    let (heading, plots) = area.split_vertically(HEADING_HEIGHT);
    heading.draw_text(&findings.workload, &(FONT, 24).into(), (16, 12))?;
    if let Some(advice) = &findings.advice {
        let text = format!("Use {} (green line). {}", advice.concurrency, advice.reason);
        // The first two sentences of the reason are all that fit.
        let text: String = text.split_inclusive(". ").take(3).collect();
        heading.draw_text(&text, &(FONT, 14).into(), (16, 38))?;
    }
    let cells = plots.split_evenly((4, 2));
    PLOTS.iter().zip(&cells).try_for_each(|(plot, cell)| plot.draw(cell, findings))
}

impl Plot {
    fn draw(&self, area: &Area, findings: &Findings) -> anyhow::Result<()> {
        let settings = &findings.settings;
        let points = |value: fn(&Setting) -> Option<f64>| {
            Vec::from_iter(settings.iter().filter_map(|it| Some((it.concurrency, value(it)?))))
        };
        let lines = Vec::from_iter(self.lines.iter().map(|&(name, value)| (name, points(value))));
        let rings = Vec::from_iter(self.rings.iter().flat_map(|value| {
            let trials = settings.iter().flat_map(|it| it.trials.iter().map(move |one| (it, one)));
            trials.map(move |(setting, trial)| (setting.concurrency, value(trial)))
        }));

        let all = lines.iter().flat_map(|(_, points)| points).chain(&rings);
        let highest = all.map(|&(_, value)| value).reduce(f64::max);
        let top = highest.filter(|&value| value > 0.0).map_or(1.0, |value| value * 1.15);
        let right = settings.last().map_or(1, |setting| setting.concurrency + 1);
        let title =
            format!("{}{}", self.title, if highest.is_none() { " (not known)" } else { "" });
        let mut chart = ChartBuilder::on(area)
            .caption(title, (FONT, 19))
            .margin(12)
            .x_label_area_size(34)
            .y_label_area_size(44)
            .build_cartesian_2d(0..right, 0.0..top)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.1))
            .y_labels(6)
            .y_label_formatter(&|value| format!("{}", *value as f32))
            .label_style((FONT, 15))
            .x_desc("concurrency")
            .draw()?;

        if let Some(advice) = &findings.advice {
            let ends = [0.0, top].map(|height| (advice.concurrency, height));
            chart.draw_series(DashedLineSeries::new(ends, 5, 4, ADVISED.stroke_width(2)))?;
        }
        chart.draw_series(rings.iter().map(|&at| Circle::new(at, 4, LINES[0].mix(0.6))))?;
        for ((name, points), colour) in lines.into_iter().zip(LINES) {
            // Above the line's end, where a legend could cover the data.
            let label = points.last().filter(|_| !name.is_empty()).map(|&end| {
                EmptyElement::at(end)
                    + Text::new(name, (-10, -18), (FONT, 16).into_font().color(&colour))
            });
            chart.draw_series(label)?;
            let pen = colour.filled().stroke_width(2);
            chart.draw_series(LineSeries::new(points, pen).point_size(3))?;
        }
        Ok(())
    }
}
