//! Pushes 16-bit mono samples at 16 kHz from standard input into a live transcription, and prints what comes back.
//!
//!     arecord -q -t raw -f S16_LE -r 16000 | cargo run --release --example live
//!     ffmpeg -v error -re -i samples/hello.flac -f s16le - | cargo run --release --example live

use std::io::{self, Read};
use std::thread;

use rushlight::{Audio, LiveEvent, LiveOptions, Options, Transcriber};

fn main() -> anyhow::Result<()> {
    let (mut sender, audio) = Audio::channel(16_000);
    let events = Transcriber::load("base")?.live(audio, &Options::default(), &LiveOptions::default())?;

    // The audio ends when this thread drops the sender.
    thread::spawn(move || {
        let mut bytes = [0; 2];
        while io::stdin().read_exact(&mut bytes).is_ok()
            && sender.push(&[f32::from(i16::from_le_bytes(bytes)) / 32_768.0]).is_ok()
        {}
    });

    for event in events {
        match event? {
            LiveEvent::SpeechStarted { time, .. } => println!("speech at {time:.1} s"),
            LiveEvent::Tentative { text, .. } => println!("  perhaps{text}"),
            LiveEvent::Final { text, .. } => println!("  final  {text}"),
            LiveEvent::Segment { segment, .. } => {
                println!("{:.1} to {:.1} s:{}", segment.start, segment.end, segment.text)
            }
            _ => {}
        }
    }
    Ok(())
}
