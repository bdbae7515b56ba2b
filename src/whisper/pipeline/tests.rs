//! The pipeline's parts that need no model.

use super::cutter::{Cutter, Stretch};
use super::rules::LoopGuard;
use super::speech::Frame;
use super::{pauses, segments};
use crate::{Segment, Word};

const SECOND: usize = 16_000;

#[test]
fn a_loop_is_found_early_and_cut_back_to_one_round() {
    let guard = LoopGuard { end: 100 };
    let looped = |round: &[u32], times: usize| {
        guard.length_before_repeats(&[&[200, 50, 51], &round.repeat(times)[..]].concat())
    };
    assert_eq!([looped(&[7], 31), looped(&[7], 32)], [None, Some(4)]);
    let sentence: Vec<u32> = (1..=10).chain([201, 202]).collect();
    assert_eq!([looped(&sentence, 3), looped(&sentence, 4)], [None, Some(14)]);
}

#[test]
fn tokens_are_split_where_two_timestamps_meet() {
    let split = |tokens: &[u32]| {
        let split = segments::split(tokens, 100, 700);
        (split.pieces, split.unfinished)
    };
    assert_eq!(split(&[100, 1, 110, 112, 2, 3, 130]), (vec![(0..3, 0..20), (3..7, 24..60)], None));
    assert_eq!(split(&[100, 1, 110, 112, 2, 3]), (vec![(0..3, 0..20)], Some(20)));
    assert_eq!(split(&[105, 1, 110]), (vec![(0..3, 0..20)], None));
    assert_eq!(split(&[100, 1, 2]), (vec![(0..3, 0..700)], None));
    assert_eq!(split(&[]), (vec![(0..0, 0..700)], None));
}

fn cut(samples: &[f32], chunk: usize) -> Vec<Stretch> {
    let mut cutter = Cutter::default();
    let mut stretches: Vec<_> =
        samples.chunks(chunk).flat_map(|samples| cutter.push(samples, false)).collect();
    stretches.extend(cutter.push(&[], true));
    stretches
}

#[test]
fn silence_and_a_steady_hum_hold_no_speech() {
    let hum = (0..20 * SECOND).map(|index| {
        (1..6).map(|partial| (index as f64 * 0.047 * f64::from(partial)).sin() as f32 * 0.05).sum()
    });
    assert!(cut(&vec![0.0; 40 * SECOND], 5000).is_empty());
    // Its onset may pass for a syllable.
    assert!(
        cut(&hum.collect::<Vec<_>>(), 5000)
            .iter()
            .all(|stretch| stretch.start + stretch.samples.len() < 3 * SECOND)
    );
}

#[cfg(feature = "audio")]
#[test]
fn all_speech_is_kept_at_any_level_in_nearly_full_windows() {
    let mut stream = crate::Audio::file("samples/hello.flac").open().unwrap();
    let speech: Vec<f32> = std::iter::from_fn(|| stream.next_chunk().unwrap()).flatten().collect();
    // With its quiet moments taken out, it has no pause to cut at.
    let breathless: Vec<f32> = speech
        .chunks(160)
        .filter(|frame| frame.iter().any(|sample| sample.abs() > 0.03))
        .flatten()
        .copied()
        .collect();
    let quiet: Vec<f32> = speech.iter().map(|sample| sample * 0.01).collect();
    for samples in [speech.repeat(9), breathless.repeat(11), [&speech[..], &quiet].concat().repeat(4)] {
        let spans = |chunk| {
            cut(&samples, chunk)
                .iter()
                .map(|stretch| stretch.start..stretch.start + stretch.samples.len())
                .collect::<Vec<_>>()
        };
        let found = spans(SECOND);
        let is_blank = |span: std::ops::Range<usize>| samples[span].iter().all(|&sample| sample == 0.0);
        assert_eq!(found, spans(777));
        assert!(found[0].start == 0 && found[found.len() - 1].end == samples.len(), "{found:?}");
        assert!(
            found.windows(2).all(|pair| is_blank(pair[0].end..pair[1].start) && pair[0].len() >= 20 * SECOND),
            "{found:?}"
        );
        assert!(found.iter().all(|span| span.len() <= 30 * SECOND), "{found:?}");
    }
    let apart = cut(&[&speech[..], &vec![0.0; 9 * SECOND], &speech].concat(), SECOND);
    assert!(apart.len() == 2 && apart[1].start.abs_diff(speech.len() + 9 * SECOND) < 256);
}

#[test]
fn a_pause_is_taken_out_of_the_word_after_it() {
    let frames: Vec<_> = (0..200)
        .map(|index| Frame {
            power: if (75..125).contains(&index) { 1e-6 } else { 0.01 },
            ..Frame::default()
        })
        .collect();
    let word = |start, end| Word { start, end, ..Word::default() };
    let mut segments = [Segment {
        words: Some(vec![word(10.0, 11.0), word(11.0, 12.5), word(12.5, 13.0)]),
        ..Segment::default()
    }];
    pauses::exclude(&mut segments, &pauses::find(&frames, 10.0));
    assert_eq!(segments[0].words, Some(vec![word(10.0, 11.2), word(12.0, 12.5), word(12.5, 13.0)]));
}
