//! The `rushlight` command. It is in the library only so that the Python package can hold it too, and is no part of
//! the API. It uses nothing of the library that is not public.

mod arguments;
mod flags;
mod input;
mod live;
mod phrases;
mod report;
#[cfg(feature = "server")]
mod serve;
mod sink;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::Result;
use clap::CommandFactory;

use crate::command::arguments::Usage;
use crate::command::flags::Flags;
use crate::command::report::Reporter;
use crate::command::sink::Sink;
use crate::{Error, Event, LoadOptions, Transcriber};

/// What a shell reports for a program that Ctrl-C has stopped.
const INTERRUPTED: i32 = 130;

/// Runs a command `line` that starts with the program's name, and returns the exit status.
pub fn main(line: &[OsString]) -> u8 {
    let error = match run(line) {
        Ok(true) => return 0,
        Ok(false) => return 1,
        Err(error) => error,
    };
    if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    let (message, status) = match error.downcast_ref() {
        Some(Error::Option { option, problem, .. }) => (format!("--{} {problem}", flags::name_of(option)), 2),
        _ => (format!("{error:#}"), if error.is::<Usage>() { 2 } else { 1 }),
    };
    report::line("error", &message);
    status
}

/// Whether every input was transcribed.
fn run(line: &[OsString]) -> Result<bool> {
    if arguments::ask_to_serve(line) {
        #[cfg(feature = "server")]
        return serve::run(&arguments::parse(&line[1..])?).map(|()| true);
        #[cfg(not(feature = "server"))]
        return Err(Usage("this build has no server; build it with --features server".into()).into());
    }
    let flags: &Flags = &arguments::parse(line)?;
    if let Some(shell) = flags.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Flags::command(), "rushlight", &mut script);
        io::stdout().write_all(&script)?;
        return Ok(true);
    }
    if flags.is_live() { live::run(flags).map(|()| true) } else { transcribe_files(flags) }
}

fn load(model: &str, mut load: LoadOptions, reporter: &Reporter) -> Result<Transcriber> {
    load.on_download = Some(reporter.download_bar());
    let transcriber = Transcriber::load_with(model, &load)?;
    let reason =
        transcriber.fallback_reason().map(|reason| format!(", not on a GPU: {reason}")).unwrap_or_default();
    reporter.note(&format!("running on {} in {}{reason}", transcriber.device(), transcriber.precision()));
    Ok(transcriber)
}

fn transcribe_files(flags: &Flags) -> Result<bool> {
    let options = flags.options()?;
    let reporter = Reporter::new(flags.is_quiet(), &flags.files);
    let mut sink = Sink::new(flags, &reporter)?;
    if let [only] = &flags.files[..] {
        input::check(only)?;
    }
    let started = Instant::now();
    let transcriber = load(&flags.model, flags.load_options(), &reporter)?;
    let loading = started.elapsed();

    let inputs = flags.files.iter().map(|path| input::audio(path, flags.raw));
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
