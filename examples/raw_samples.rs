//! Transcribes 16-bit mono samples from standard input. With a model folder, it needs no default features.
//!
//!     ffmpeg -i talk.mp3 -ac 1 -ar 48000 -f s16le - | cargo run --release --example raw_samples -- base 48000

use std::io::Read;

use anyhow::{Result, bail};
use rushlight::{Audio, Options, Transcriber};

fn main() -> Result<()> {
    let [_, model, rate] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("give a model and the sample rate");
    };
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let samples: Vec<f32> =
        bytes.as_chunks().0.iter().map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32_768.0).collect();

    let transcript =
        Transcriber::load(model)?.transcribe(Audio::samples(samples, rate.parse()?), &Options::default())?;
    println!("{}", transcript.text.trim());
    Ok(())
}
