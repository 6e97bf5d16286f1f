//! Fans a file of support tickets out to a model. See docs/classify.md.

mod input;
mod journal;
mod label;
mod record;

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::ready;
use std::io::{self, IsTerminal, Read};
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::{fs::File, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use blocking::Unblock;
use clap::Parser;
use fanlane::{Budget, CancelToken, Rate, Report, Resource, Stopped, once};
use fanlane_examples::{ModelOptions, print_beside, with_progress};
use fanlane_llm::{Complete, ModelError, llm_task};
use fanlane_redis::Redis;
use futures_lite::{AsyncWriteExt, StreamExt, future};
use indicatif::ProgressBar;

use {journal::Journal, label::Label, record::Record};

/// Sorts support tickets with a language model, and prints one JSON line for each, in order.
#[derive(Parser)]
struct Options {
    /// JSON Lines of {"id", "body"}, or - for standard input [default: a bundled sample]
    file: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
    /// Tickets in progress at once
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// Further tries after an error or an unusable reply
    #[arg(long, value_name = "N", default_value_t = 2)]
    retries: u32,
    /// The most tokens in one reply; a reasoning model needs thousands
    #[arg(long, value_name = "N", default_value = "256")]
    max_tokens: NonZeroU32,
    /// The most tokens to spend, with those of earlier runs in --output
    #[arg(long, value_name = "N")]
    budget_tokens: Option<u64>,
    /// The most requests in any minute
    #[arg(long, value_name = "N")]
    rpm: Option<NonZeroU64>,
    /// Share --concurrency, --rpm and --budget-tokens with other processes that use this model
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// The time for the whole run: seconds, or like 10m or 1h30m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    deadline: Option<Duration>,
    /// Also append each record to FILE as it finishes, and resume from what FILE holds
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn parse_time(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&format!("{text}s")))
}

fn main() -> ExitCode {
    match future::block_on(classify(Options::parse())) {
        Ok(all_succeeded) => ExitCode::from(u8::from(!all_succeeded)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn classify(options: Options) -> anyhow::Result<bool> {
    let (input, bar) = open_input(options.file)?;
    let model = options.model.open(label::simulate)?;
    let journal = options.output.map(|path| {
        Journal::open(&path, &model.info().name).with_context(|| format!("--output {path:?}"))
    });
    let journal = journal.transpose()?;

    let mut budget = Budget::tokens(options.budget_tokens.unwrap_or(u64::MAX))
        .already_spent(journal.as_ref().map_or(0, |journal| journal.tokens_spent));
    let rate = options.rpm.map_or(Rate::UNLIMITED, |rpm| Rate::requests_per_minute(rpm.get()));
    let mut provider =
        Resource::new("provider", options.concurrency.get()).rate(rate).as_ref().clone();
    let mut redis = None;
    if let Some(url) = options.redis {
        let redis = redis.insert(Redis::connect(url).await.context("--redis")?);
        let name = format!("classify/{}", model.info().name);
        provider = redis.resource(&name, options.concurrency.get()).rate(rate).as_ref().clone();
        if let Some(limit) = options.budget_tokens {
            // The flag is what grants the allowance here. A service would do this once, elsewhere.
            let shared = redis.token_budget(&name);
            shared.create(limit).await?;
            eprintln!("{} shared tokens are left", shared.set_limit(limit).await?.remaining);
            budget = budget.within(shared);
        }
    }
    let (report, stop) = (Report::new(), stop_on_ctrl_c()?);
    let runner = fanlane_smol::runner()
        .concurrency(options.concurrency.get())
        .retries(options.retries)
        .deadline(options.deadline.unwrap_or(Duration::MAX))
        .cancel_on(&stop)
        .report(&report);

    // The tickets whose records are not printed yet, by their place in the run.
    let open = RefCell::new(HashMap::new());
    let io_error = RefCell::new(None);
    let note = |error| _ = io_error.replace(Some(error));

    // Input and output each get a thread, so that a slow pipe holds up no running call.
    let tickets = Unblock::with_capacity(64, input::tickets(input))
        .map_while(|read| read.context("cannot read the input").map_err(note).ok());
    let stdout = Unblock::with_capacity(1 << 16, print_beside(&bar));

    let tasks = tickets.enumerate().map(|(index, ticket)| {
        let name = format!("line {}", ticket.line);
        let task = match (&ticket.body, journal.as_ref().and_then(|it| it.label(&ticket))) {
            (_, Some(label)) => once(name, ready(Ok(label))).kind("resumed").boxed(),
            (Err(problem), _) => {
                once(name, ready(Err(ModelError::other(problem.clone())))).kind("bad input").boxed()
            }
            (Ok(body), None) => {
                llm_task::<Label>(name, &model, label::request(body, options.max_tokens.get()))
                    .using(&provider)
                    .using(&budget)
                    .boxed()
            }
        };
        open.borrow_mut().insert(index, ticket);
        task
    });

    let run = runner
        .parallel_stream(tasks)
        // This sees each outcome at once, before it waits for its turn to be printed.
        .stop_when(|settled| {
            let ticket = &open.borrow()[&settled.index()];
            journal.iter().filter(|journal| journal.label(ticket).is_none()).any(|journal| {
                // Running calls count in full, since a kill would leave them unrecorded.
                let spent = budget.spent().saturating_add(budget.reserved());
                let appended = journal.append(ticket, Record::new(ticket, settled), spent);
                appended.context("cannot write to --output").map_err(note).is_err()
            })
        })
        .in_order(options.concurrency.get().saturating_mul(32))
        .try_fold(stdout, |mut stdout, index, settled| {
            let ticket = open.borrow_mut().remove(&index).expect("each task has a ticket");
            async move {
                let line = serde_json::to_string(&Record::new(&ticket, &settled))? + "\n";
                stdout.write_all(line.as_bytes()).await.map(|()| stdout)
            }
        });

    let finish = async {
        let ended = run.await?;
        let stopped = ended.as_ref().err().map(ToString::to_string);
        ended.unwrap_or_else(Stopped::into_inner).flush().await.map(|()| stopped)
    };
    let stopped = with_progress(&bar, &report, finish).await;
    eprintln!("{}", report.summary());
    if let Some(redis) = redis {
        redis.flush().await.unwrap_or_else(|error| eprintln!("warning: {error}"));
    }
    let stopped = stopped.context("cannot write the results")?;
    io_error.take().map_or(Ok(()), Err)?;
    if let Some(reason) = &stopped {
        eprintln!("{reason}\nTickets that were not read yet have no record.");
    }
    Ok(stopped.is_none() && report.progress().failed == 0)
}

fn open_input(file: Option<PathBuf>) -> anyhow::Result<(Box<dyn Read + Send>, ProgressBar)> {
    let count = |input: &mut dyn Read| {
        ProgressBar::new(input::tickets(input).map_while(Result::ok).count() as u64)
    };
    Ok(match file {
        None => (Box::new(label::SAMPLE.as_bytes()), count(&mut label::SAMPLE.as_bytes())),
        Some(path) if path.as_os_str() == "-" => (Box::new(io::stdin()), ProgressBar::no_length()),
        Some(path) => {
            let open = || File::open(&path).with_context(|| format!("cannot open {path:?}"));
            // The bar's length takes a pass of its own, which a pipe cannot give.
            let is_counted = io::stderr().is_terminal() && path.is_file();
            let bar = if is_counted { count(&mut open()?) } else { ProgressBar::no_length() };
            (Box::new(open()?), bar)
        }
    })
}

/// The first Ctrl-C lets running calls finish, and the second drops them.
fn stop_on_ctrl_c() -> anyhow::Result<CancelToken> {
    let stop = CancelToken::new();
    let (token, mut presses) = (stop.clone(), 0);
    ctrlc::set_handler(move || {
        presses += 1;
        match presses {
            1 => {
                token.drain("interrupted");
                eprintln!("Finishing the running calls. Press Ctrl-C again to drop them.");
            }
            2 => token.cancel("interrupted twice"),
            // Only a blocked standard output can still be holding the run.
            _ => std::process::exit(130),
        }
    })?;
    Ok(stop)
}
