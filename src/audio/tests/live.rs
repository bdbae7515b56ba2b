//! Audio that is read while it is being made.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::decode;
use super::files::{HELLO, fixture_path, hello_path};
use crate::Cancel;
use crate::audio::{Audio, Pace, RawFormat, SAMPLE_RATE};

/// Gives so many bytes at a time, and counts them.
struct Trickle(Cursor<Vec<u8>>, u64, Arc<AtomicUsize>);

impl Read for Trickle {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = (&mut self.0).take(self.1).read(target)?;
        self.2.fetch_add(count, Ordering::Relaxed);
        Ok(count)
    }
}

fn live_chunks(audio: Audio) -> impl Iterator<Item = (Vec<f32>, bool)> {
    let mut stream = audio.open(Pace::Live, &Cancel::default()).unwrap();
    std::iter::from_fn(move || Some((stream.next_chunk().unwrap()?, stream.ends_utterance())))
}

#[test]
fn every_streamable_format_gives_its_samples_soon_after_their_bytes() {
    let names = ["adts.aac", "ima.wav", "mp3.mp3", "opus.ogg", "opus.webm", "vorbis.mka"];
    for path in names.map(fixture_path).into_iter().chain([hello_path()]) {
        let (bytes, read) = (std::fs::read(&path).unwrap(), Arc::<AtomicUsize>::default());
        let (expected, mut samples) = (decode(Audio::file(&path)).unwrap().samples, Vec::new());
        let pipe = Trickle(Cursor::new(bytes.clone()), 7, Arc::clone(&read));
        for (chunk, _) in live_chunks(Audio::reader("pipe", pipe)) {
            let share = read.load(Ordering::Relaxed) as f64 / bytes.len() as f64;
            // An Ogg page holds a second, and the codec's headers come first.
            let is_timely = samples.len() > SAMPLE_RATE / 2 || share < 0.75;
            assert!(is_timely, "{path:?}: {} samples after {share} of the bytes", samples.len());
            samples.extend(chunk);
        }
        assert!(samples == expected, "{path:?}");
    }
}

#[test]
fn raw_samples_do_not_depend_on_the_reads_and_come_in_short_pieces() {
    let stereo = |&sample: &f32| [sample, sample / 2.0].map(|it| ((it * 32_768.0) as i16).to_le_bytes());
    let bytes: Vec<u8> = HELLO[..40_001].iter().flat_map(stereo).flatten().collect();
    for format in ["s16le:16000:2", "S16_LE:44100:2", "s24be:11025", "mulaw:8000:1"] {
        let format: RawFormat = format.parse().unwrap();
        let chunks = |size| {
            live_chunks(Audio::raw("pipe", Trickle(Cursor::new(bytes.clone()), size, Arc::default()), format))
                .collect::<Vec<_>>()
        };
        let expected = chunks(1 << 20);
        assert!(
            expected.len() > 10 && expected.iter().all(|chunk| chunk.0.len() < SAMPLE_RATE / 8),
            "{format:?}"
        );
        assert!([1, 3, 1001].into_iter().all(|size| chunks(size) == expected), "{format:?}");
    }
    let samples =
        decode(Audio::raw("pipe", Cursor::new(bytes), "s16le:16000:2".parse().unwrap())).unwrap().samples;
    assert!(
        samples.len() == 40_001
            && samples.iter().zip(&*HELLO).all(|(mean, left)| (mean - 0.75 * left).abs() < 1e-4)
    );
}

#[test]
fn a_wrong_raw_format_names_its_fault() {
    let cases = [
        ("s16le", "ENCODING:RATE"),
        ("pcm:8000", "s16le, s16be"),
        ("u8:16k", "rate of"),
        ("u8:8000:0", "channels"),
    ];
    for (text, cause) in cases {
        assert!(text.parse::<RawFormat>().unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn ending_an_utterance_flushes_all_of_it_and_shifts_no_later_time() {
    for rate in [8000, 16_000, 44_100] {
        let (mut sender, audio) = Audio::channel(rate);
        let sizes = [0, 1, 1, 700, 0, 3333].repeat(20);
        for &size in &sizes {
            sender.push(&vec![0.25; size]).and_then(|()| sender.end_utterance()).unwrap();
        }
        drop(sender);
        let (mut pushed, mut sizes, mut received) = (0, sizes.into_iter(), 0);
        for (chunk, ends_utterance) in live_chunks(audio) {
            received += chunk.len();
            if ends_utterance {
                pushed += sizes.next().unwrap();
                assert_eq!(received, (pushed * SAMPLE_RATE).div_ceil(rate as usize), "{rate}");
            }
        }
        assert_eq!(sizes.next(), None);
    }
}
