//! The `rushlight` command.

mod arguments;
mod flags;
mod phrases;
mod report;
mod sink;
mod values;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::CommandFactory;
use rushlight::{Audio, Error, Event, Transcriber};

use crate::arguments::Usage;
use crate::flags::Flags;
use crate::report::Reporter;
use crate::sink::Sink;

const STANDARD_INPUT: &str = "-";

fn main() -> ExitCode {
    let error = match arguments::parse().and_then(|flags| run(&flags)) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => return ExitCode::FAILURE,
        Err(error) => error,
    };
    if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let (message, status) = match error.downcast_ref() {
        Some(Error::Option { option, problem, .. }) => (format!("--{} {problem}", flags::name_of(option)), 2),
        _ => (format!("{error:#}"), if error.is::<Usage>() { 2 } else { 1 }),
    };
    report::line("error", &message);
    ExitCode::from(status)
}

/// Whether every input was transcribed.
fn run(flags: &Flags) -> Result<bool> {
    if let Some(shell) = flags.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Flags::command(), "rushlight", &mut script);
        io::stdout().write_all(&script)?;
        return Ok(true);
    }
    let options = flags.options()?;
    let reporter = Reporter::new(flags.is_quiet(), &flags.files);
    let mut sink = Sink::new(flags, &reporter)?;
    // A mistyped name should not cost a download.
    if let [only] = &flags.files[..]
        && only != Path::new(STANDARD_INPUT)
        && let Err(cause) = only.metadata()
    {
        anyhow::bail!("{}: {cause}", only.display());
    }

    let started = Instant::now();
    let mut load = flags.load_options();
    load.on_download = Some(reporter.download_bar());
    let transcriber = Transcriber::load_with(&flags.model, &load)?;
    let loading = started.elapsed();
    let reason =
        transcriber.fallback_reason().map(|reason| format!(", not on a GPU: {reason}")).unwrap_or_default();
    reporter.note(&format!("running on {} in {}{reason}", transcriber.device(), transcriber.precision()));

    let inputs = flags.files.iter().map(|path| match path == Path::new(STANDARD_INPUT) {
        true => Audio::reader("standard input", io::stdin()),
        false => Audio::file(path),
    });
    let (mut events, mut all_done) = (transcriber.stream(inputs, &options)?, true);
    reporter.begin(0);
    for event in &mut events {
        match event? {
            Event::Segment { segment, .. } => reporter.aside(|| sink.segment(&segment))?,
            Event::Progress { done, total, .. } => reporter.progress(done, total),
            Event::Explanation { input, text, .. } => reporter.explain(input, &text),
            Event::Finished { input, result, .. } => {
                for span in
                    result.iter().filter(|_| options.explain).flat_map(|transcript| &transcript.dropped)
                {
                    reporter.explain(
                        input,
                        &format!("{:.2} to {:.2} s dropped: {}", span.start, span.end, span.reason),
                    );
                }
                reporter.finish(input, &result);
                let saved = sink.finish(input, result.as_ref().ok())?;
                all_done &= result.is_ok() && saved;
                reporter.begin(input + 1);
            }
            _ => {}
        }
    }
    if flags.profile {
        for (stage, time) in
            [("loading", loading)].into_iter().chain(events.profile()).chain([("all", started.elapsed())])
        {
            report::line("profile", &format!("{stage}: {:.3} s", time.as_secs_f64()));
        }
    }
    Ok(all_done)
}
