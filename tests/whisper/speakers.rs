//! A speaker on each channel.

use std::io::Cursor;

use rushlight::{Audio, Options, Transcript};

use crate::common::*;

/// Each side leaks into the other with this gain, so many samples late.
fn call(sides: [&[f32]; 2], gain: f32, delay: usize) -> Audio {
    let sample = |side: usize, at: Option<usize>| at.and_then(|at| sides[side].get(at)).unwrap_or(&0.0);
    let frames = (0..sides[0].len().max(sides[1].len())).flat_map(|at| {
        [0, 1].map(|own| sample(own, Some(at)) + gain * sample(1 - own, at.checked_sub(delay)))
    });
    Audio::raw(
        "call",
        Cursor::new(frames.flat_map(f32::to_le_bytes).collect::<Vec<u8>>()),
        "f32le:16000:2".parse().unwrap(),
    )
}

fn per_channel() -> Options {
    let mut options = Options::default();
    (options.per_channel, options.speakers) = (true, vec!["Ada".into()]);
    options
}

fn said_by(transcript: &Transcript, speaker: &str) -> Vec<String> {
    transcript
        .segments
        .iter()
        .filter(|it| it.speaker.as_deref() == Some(speaker))
        .flat_map(|it| words(&it.text))
        .collect()
}

#[test]
fn each_side_is_written_once_whatever_leaks() {
    let near = samples_of(SAMPLE);
    let far = [vec![0.0; 5 * SECOND], near.iter().map(|sample| 0.6 * sample).collect()].concat();
    for (gain, delay) in [(0.0, 0), (0.1, 0), (-0.1, 40), (0.1, 3000), (0.25, 0)] {
        let transcript = TINY.transcribe(call([&near, &far], gain, delay), &per_channel()).unwrap();
        for speaker in ["Ada", "B"] {
            assert!(
                edit_distance(&said_by(&transcript, speaker), &sample_words()) <= 1,
                "{gain} {delay}: {}",
                transcript.text
            );
        }
        assert!(transcript.segments.is_sorted_by(|a, b| a.start <= b.start && a.id + 1 == b.id));
    }
}

#[test]
fn a_silent_side_says_nothing_and_a_recording_with_one_voice_fails_alone() {
    let near = samples_of(SAMPLE);
    let inputs = [SAMPLE.into(), call([&[], &near], 0.1, 0), call([&near, &near], 0.0, 0), audio(&near)];
    let results = TINY.stream(inputs, &per_channel()).unwrap().filter_map(|event| match event.unwrap() {
        rushlight::Event::Finished { input, result, .. } => Some((input, result)),
        _ => None,
    });
    let results: Vec<_> = results.collect();
    assert_eq!(results.iter().map(|it| it.0).collect::<Vec<_>>(), [0, 1, 2, 3]);
    for (input, result) in results {
        match result {
            Ok(it) => {
                assert_eq!((input, said_by(&it, "Ada"), said_by(&it, "B")), (1, Vec::new(), sample_words()))
            }
            Err(error) => assert!(input != 1 && error.to_string().contains("only one channel"), "{error}"),
        }
    }
}
