//! Transcribes files, or with none a short synthetic sample, and prints each segment as it is ready.
//!
//!     cargo run --release --example transcribe -- [FILE...] [--model NAME] [--features cuda]

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use rushlight::{Audio, Device, Error, Event, LoadOptions, Options, Transcriber};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Parser)]
struct Flags {
    /// Audio or video files [default: a short synthetic sample]
    files: Vec<PathBuf>,
    /// A short name, a hub repository or a folder
    #[arg(long, default_value = "base")]
    model: String,
    /// A code or name [default: detect it]
    #[arg(long)]
    language: Option<String>,
    /// Use the GPU, building again with the feature if need be
    #[arg(long, value_parser = ["cuda"])]
    features: Option<String>,
}

fn main() -> ExitCode {
    run(Flags::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(mut flags: Flags) -> Result<ExitCode> {
    if flags.features.is_some() && !cfg!(feature = "cuda") {
        match missing_for_cuda() {
            Some(missing) => eprintln!("CUDA needs {missing}. Transcribing on the CPU."),
            None => return run_again_with_cuda(),
        }
    }
    if flags.files.is_empty() {
        eprintln!("No file was given, so this is samples/hello.flac, a synthetic voice.");
        flags.files.push(Path::new(CRATE).join("samples/hello.flac"));
    }
    let transcriber = load(&flags.model)?;
    let mut options = Options::default();
    options.language = flags.language;

    let mut status = ExitCode::SUCCESS;
    for event in
        transcriber.stream(flags.files.iter().map(|path| Audio::file(path).with_ffmpeg()), &options)?
    {
        match event? {
            Event::Segment { segment, .. } => {
                println!("[{:6.2} to {:6.2}]{}", segment.start, segment.end, segment.text)
            }
            Event::Finished { result: Ok(transcript), .. } => {
                transcript.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"))
            }
            Event::Finished { result: Err(error), .. } => {
                eprintln!("error: {error}");
                status = ExitCode::FAILURE;
            }
            _ => {}
        }
    }
    Ok(status)
}

fn load(model: &str) -> Result<Transcriber, Error> {
    let mut options = LoadOptions::default();
    let bar = indicatif::ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear);
    bar.set_style(
        indicatif::ProgressStyle::with_template("downloading {msg} {wide_bar} {bytes}/{total_bytes}")
            .unwrap_or(bar.style()),
    );
    options.on_download = Some(std::sync::Arc::new(move |progress| {
        bar.set_message(progress.file.clone());
        bar.set_length(progress.total.unwrap_or(progress.done));
        bar.set_position(progress.done);
    }));
    if cfg!(feature = "cuda") {
        options.device = Device::Cuda(0);
        match Transcriber::load_with(model, &options) {
            Err(error @ Error::Device { .. }) => eprintln!("{error}. Transcribing on the CPU."),
            other => return other,
        }
    }
    options.device = Device::Cpu;
    Transcriber::load_with(model, &options)
}

fn missing_for_cuda() -> Option<String> {
    let works = |program: &str, flag: &str| {
        Command::new(program).arg(flag).output().is_ok_and(|output| output.status.success())
    };
    let needs = [
        (works("nvcc", "--version"), "the toolkit (no nvcc is on the PATH)"),
        (works("nvidia-smi", "-L"), "an NVIDIA GPU (nvidia-smi lists none)"),
    ];
    let missing: Vec<&str> = needs.iter().filter(|need| !need.0).map(|need| need.1).collect();
    (!missing.is_empty()).then(|| missing.join(" and "))
}

/// After `--`, cargo hands `--features cuda` to the example instead of building with it.
fn run_again_with_cuda() -> Result<ExitCode> {
    eprintln!("Building again with the cuda feature.");
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["run", "--release", "--features", "cuda", "--example", "transcribe", "--manifest-path"]);
    let status =
        cargo.arg(Path::new(CRATE).join("Cargo.toml")).arg("--").args(std::env::args_os().skip(1)).status();
    Ok(if status.context("cannot start cargo")?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
