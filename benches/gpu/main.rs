//! Times the ops and a model of large-v3-turbo's shape, and prints a line of JSON for each case.
//! `scripts/gpu-timings.py` runs this, and times the same cases in PyTorch.
//!
//!     gpu DEVICE FOLDER
//!
//! The random checkpoint is saved in `FOLDER`. `DEVICE` is `cuda`, or `cpu` for a rehearsal at small sizes.

#[path = "../../tests/support/checkpoint.rs"]
mod checkpoint;
mod ops;
mod whisper;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use candle_core::Device;

const ROUND_TIME: Duration = Duration::from_millis(50);
const ROUNDS: usize = 5;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (device, folder) = match &arguments[..] {
        [device, folder] if device == "cuda" => (Device::new_cuda(0)?, folder),
        [device, folder] if device == "cpu" => (Device::Cpu, folder),
        _ => bail!("usage: gpu cuda|cpu FOLDER"),
    };
    ops::run(&device)?;
    whisper::run(device.is_cuda(), folder)
}

/// The best round's seconds per call, after a warm-up. A round ends when the device has caught up.
fn seconds_per_call<T>(device: &Device, mut work: impl FnMut() -> Result<T>) -> Result<f64> {
    work()?;
    let mut best = f64::INFINITY;
    for _ in 0..ROUNDS {
        device.synchronize()?;
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < ROUND_TIME {
            std::hint::black_box(work()?);
            calls += 1;
        }
        device.synchronize()?;
        best = best.min(start.elapsed().as_secs_f64() / f64::from(calls));
    }
    Ok(best)
}
