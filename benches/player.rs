//! Plays files of 16 kHz `s16le` samples at real speed into one engine, all at once, for `benches/live.py`.
//!
//! It takes a model, a language and the files, and prints a JSON line for each event: the file's index, the seconds
//! since the start, and the event.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rushlight::{Audio, AudioError, AudioSender, LiveOptions, Options, Transcriber};

const RATE: u32 = 16_000;
/// What a sound card hands over at a time.
const PERIOD: Duration = Duration::from_millis(20);
const PERIOD_BYTES: usize = 2 * RATE as usize / 50;

fn play(bytes: &[u8], mut sender: AudioSender, started: Instant) -> Result<(), AudioError> {
    (1..).zip(bytes.chunks(PERIOD_BYTES)).try_for_each(|(count, bytes)| {
        thread::sleep((started + PERIOD * count).saturating_duration_since(Instant::now()));
        let samples = bytes.as_chunks().0.iter().map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32_768.0);
        sender.push(&samples.collect::<Vec<_>>())
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [model, language, paths @ ..] = &arguments[..] else {
        bail!("give a model, a language and the files")
    };
    let (transcriber, mut options) = (Transcriber::load(model)?, Options::default());
    options.language = Some(language.clone());
    let files: Vec<Vec<u8>> = paths.iter().map(std::fs::read).collect::<Result<_, _>>()?;

    let started = Instant::now();
    let follow = |index: usize| -> Result<()> {
        let (sender, audio) = Audio::channel(RATE);
        let events = transcriber.live(audio, &options, &LiveOptions::default())?;
        thread::scope(|scope| {
            scope.spawn(|| play(&files[index], sender, started));
            for event in events {
                println!("{}", serde_json::to_string(&(index, started.elapsed().as_secs_f64(), event?))?);
            }
            Ok(())
        })
    };
    thread::scope(|scope| {
        let streams: Vec<_> = (0..files.len()).map(|index| scope.spawn(move || follow(index))).collect();
        streams.into_iter().try_for_each(|stream| stream.join().expect("a stream panicked"))
    })
}
