//! Cut and damaged files.

use std::cell::Cell;

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::correlation;
use super::files::{FIXTURES, fixture, pcm, piped, plain_wav};

fn inputs() -> Vec<(&'static str, Vec<u8>)> {
    let mut inputs = FIXTURES.map(|(name, _)| (name, fixture(name))).to_vec();
    inputs.extend([("hello.flac", fixture("hello.flac")), ("pcm.wav", plain_wav(&pcm(48_000)))]);
    inputs
}

/// The times that a warning gives, in seconds.
fn times(warning: &str) -> Vec<f64> {
    warning
        .split([' ', ',', ';'])
        .filter_map(|word| word.strip_prefix("0:")?.trim_end_matches(':').parse().ok())
        .collect()
}

#[test]
fn a_cut_file_gives_its_start_and_says_where_it_ends() {
    // The other two have their index at the end.
    for (name, bytes) in inputs().into_iter().filter(|(name, _)| !["alac.m4a", "opus.caf"].contains(name)) {
        let whole = piped(&bytes).unwrap().samples;
        for percent in [55, 71, 93] {
            let cut = piped(&bytes[..bytes.len() * percent / 100]).expect(name);
            let kept = 100 * cut.samples.len() / whole.len();
            assert!((percent - 25..percent + 7).contains(&kept), "{name}: {kept}% from {percent}%");
            assert!(correlation(&cut.samples, &whole) > 0.999, "{name}");
            let [warning] = &cut.warnings[..] else { panic!("{name} at {percent}%: {:?}", cut.warnings) };
            assert!(warning.starts_with("input: ends early"), "{name}: {warning}");
            assert!(
                (times(warning)[0] - cut.samples.len() as f64 / 16_000.0).abs() < 0.011,
                "{name}: {warning}"
            );
        }
    }
}

#[test]
fn damage_in_the_middle_is_reported_and_later_times_stay_right() {
    for name in ["hello.flac", "mp3.mp3", "aac.m4a", "opus.ogg", "vorbis.ogg", "opus.webm", "vorbis.mka"] {
        let whole = piped(&fixture(name)).unwrap().samples;
        for is_zeroed in [true, false] {
            let (mut bytes, mut rng) = (fixture(name), StdRng::seed_from_u64(1));
            let length = bytes.len();
            bytes[length / 2..length * 5 / 8].fill_with(|| if is_zeroed { 0 } else { rng.random() });
            let damaged = piped(&bytes).unwrap();
            let context = format!("{name}, zeroed {is_zeroed}: {:?}", damaged.warnings);
            assert!(
                damaged.samples.len().abs_diff(whole.len()) <= 16,
                "{context}: {} for {}",
                damaged.samples.len(),
                whole.len()
            );
            let last_fifth = whole.len() * 4 / 5;
            let fit = (0..=32)
                .map(|shift| correlation(&damaged.samples[last_fifth + shift - 16..], &whole[last_fifth..]));
            assert!(fit.fold(0.0, f64::max) > 0.9, "{context}");
            let seconds = whole.len() as f64 / 16_000.0;
            let reported: Vec<f64> = damaged.warnings.iter().flat_map(|warning| times(warning)).collect();
            assert!(
                !reported.is_empty() && reported.iter().all(|time| (0.15..0.8).contains(&(time / seconds))),
                "{context}"
            );
        }
    }
}

#[test]
fn a_download_that_stopped_and_left_zeros_is_reported() {
    for name in [
        "hello.flac",
        "mp3.mp3",
        "adts.aac",
        "aac.m4a",
        "opus.ogg",
        "opus.webm",
        "vorbis.mka",
        "fragments.mp4",
    ] {
        let mut bytes = fixture(name);
        let length = bytes.len();
        bytes[length * 2 / 3..].fill(0);
        let warnings = piped(&bytes).unwrap().warnings;
        assert!(
            warnings.last().is_some_and(|warning| warning.contains("ends early")),
            "{name}: {warnings:?}"
        );
    }
}

#[test]
fn a_lost_mp4_fragment_is_reported() {
    let bytes = fixture("fragments.mp4");
    let (fragment, _) = bytes.windows(4).enumerate().filter(|(_, id)| id == b"moof").nth(5).unwrap();
    for range in [fragment - 4..fragment + 200, fragment..fragment + 4, fragment + 24..fragment + 28] {
        let mut damaged = bytes.clone();
        damaged[range].fill(0x93);
        assert_eq!(piped(&damaged).unwrap().warnings.len(), 1);
    }
}

#[test]
fn a_wild_timestamp_makes_no_hours_of_silence() {
    let bytes = fixture("opus.webm");
    let cluster = b"\x1f\x43\xb6\x75";
    let at = bytes.windows(4).rposition(|id| id == cluster).unwrap();
    let rest = at + 5 + bytes[at + 4].leading_zeros() as usize;
    assert_eq!(bytes[rest..rest + 2], [0xe7, 0x82], "a timestamp of two bytes comes first");
    let wild =
        piped(&[&bytes[..at], cluster, b"\xff\xe7\x84\x7f\0\0\0", &bytes[rest + 4..]].concat()).unwrap();
    assert!(wild.samples == piped(&bytes).unwrap().samples);
    assert_eq!(wild.warnings.len(), 1);
}

thread_local!(static PANICS: Cell<usize> = const { Cell::new(0) });

/// Counts even the panics that the decoder contains, since they print.
fn corrupt_and_decode(seeds: std::ops::Range<u64>) {
    let previous = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        PANICS.set(PANICS.get() + 1);
        previous(info);
    }));
    let mut panicked = Vec::new();
    for (name, original) in inputs() {
        for seed in seeds.clone() {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut bytes = original[..original.len().min(30_000)].to_vec();
            for _ in 0..rng.random_range(1..8) {
                // Headers and indexes, at either end, are where a wrong byte does most.
                let near =
                    rng.random_range(0..bytes.len().min([64, 700, 700, usize::MAX][seed as usize % 4]));
                let at = if seed % 8 == 2 { bytes.len() - 1 - near } else { near };
                let end = bytes.len().min(at + rng.random_range(1..9));
                match rng.random_range(0..12) {
                    0 => bytes[at..end].fill(0),
                    1 => bytes[at..end].fill(0xff),
                    2 => drop(bytes.drain(at..end)),
                    3..6 => bytes[at] = rng.random(),
                    _ => bytes[at] ^= 1 << rng.random_range(0..8),
                }
            }
            if let Err(error) = piped(&bytes) {
                let message = error.to_string();
                assert!(message.starts_with("input: ") && !message.contains('\n'), "{message}");
            }
            if PANICS.take() > 0 {
                panicked.push((name, seed));
            }
        }
    }
    assert!(panicked.is_empty(), "{panicked:?}");
}

#[test]
fn seeded_corruptions_neither_panic_nor_hang() {
    corrupt_and_decode(0..64);
}

#[test]
#[ignore = "slow"]
fn many_more_seeded_corruptions_neither_panic_nor_hang() {
    corrupt_and_decode(64..1000);
}
