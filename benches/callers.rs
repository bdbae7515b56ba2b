//! Times clips transcribed from eight threads, beside the same clips in one `stream` call.
//!
//!     cargo bench --bench callers -- CLIP...
//!
//! With `--loop` first, it prints only the seconds that they take one after another, for `python_loop.py`.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use rushlight::{Error, Event, Options, Transcriber};

const THREADS: usize = 8;
const ROUNDS: usize = 5;

fn in_one_stream(transcriber: &Transcriber, clips: &[String]) -> Result<(), Error> {
    transcriber.stream(clips.iter().map(String::as_str), &Options::default())?.try_for_each(|event| {
        match event? {
            Event::Finished { result, .. } => result.map(drop),
            _ => Ok(()),
        }
    })
}

fn from_threads(transcriber: &Transcriber, clips: &[String]) -> Result<(), Error> {
    let next = AtomicUsize::new(0);
    let work = || {
        std::iter::from_fn(|| clips.get(next.fetch_add(1, Ordering::Relaxed)))
            .try_for_each(|clip| transcriber.transcribe(clip.as_str(), &Options::default()).map(drop))
    };
    std::thread::scope(|scope| {
        let threads = [(); THREADS].map(|()| scope.spawn(work));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a caller panicked"))
    })
}

fn seconds(work: impl FnOnce() -> Result<(), Error>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    let clips: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(!clips.is_empty(), "name some audio files");
    let (transcriber, mut ratios) = (Transcriber::load("base")?, Vec::new());
    if clips[0] == "--loop" {
        let transcribe = |clip: &String| transcriber.transcribe(clip.as_str(), &Options::default()).map(drop);
        println!("{}", seconds(|| clips[1..].iter().try_for_each(transcribe))?);
        return Ok(());
    }
    for _ in 0..ROUNDS {
        let alone = seconds(|| in_one_stream(&transcriber, &clips))?;
        ratios.push(seconds(|| from_threads(&transcriber, &clips))? / alone);
    }
    ratios.sort_by(f64::total_cmp);
    let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|index| ratios[index]);
    println!("Time from {THREADS} threads, over one stream: {median:.2}, from {least:.2} to {most:.2}");
    Ok(())
}
