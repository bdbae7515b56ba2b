//! The pipeline's parts that need no model.

use super::cutter::{self, Cutter, Stretch};
use super::rules::LoopGuard;
use super::speech::Frame;
use super::{pauses, segments, stumble};
use crate::{Segment, Token, Word};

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

#[test]
fn only_text_that_echoes_itself_is_searched_for_stumbles() {
    let prose: Vec<u32> = (0..60).chain(10..16).collect();
    let count = [[1, 2, 3, 4], [5, 6, 7, 4], [1, 2, 3, 4], [1, 2, 3, 4], [5, 6, 7, 4]].concat();
    assert_eq!([&prose[..], &count, &[]].map(stumble::repeats_itself), [false, true, false]);
}

#[test]
fn a_stumble_is_sound_with_no_word_or_words_with_no_time() {
    let find = |ends: &[f64], tokens: usize, pauses: &[(f64, f64)]| {
        let tokens = vec![Token::default(); tokens];
        let word =
            |pair: &[f64]| Word { start: pair[0], end: pair[1], tokens: tokens.clone(), ..Word::default() };
        let pauses: Vec<_> = pauses.iter().map(|pause| pause.0..pause.1).collect();
        stumble::find(&ends.windows(2).map(word).collect::<Vec<_>>(), &pauses)
    };
    let stretched = [0.0, 0.5, 1.0, 3.0, 3.5];
    assert_eq!(find(&stretched, 1, &[(2.0, 2.5)]), Some(2.0));
    assert_eq!(find(&stretched, 1, &[(1.0, 2.5)]), None, "a long pause");
    assert_eq!(find(&stretched, 5, &[(2.0, 2.5)]), None, "a long word");
    assert_eq!(find(&[0.0, 0.5, 1.0, 1.0, 1.0, 1.0, 1.5], 1, &[]), Some(1.0));
    assert_eq!(find(&[0.0, 0.5, 1.0, 1.0, 1.5, 1.5, 2.0], 1, &[]), None, "single short words");
    assert_eq!(find(&[], 1, &[]), None);
}

#[test]
fn of_equal_pauses_the_nearest_one_in_bounds_is_taken() {
    let frame = |index: usize| match index % 200 {
        90..110 => Frame { voice_power: 1e-6, ..Frame::default() },
        _ => Frame { voice_power: 0.01, score: 0.9, ..Frame::default() },
    };
    let frames: Vec<_> = (0..1000).map(frame).collect();
    assert_eq!(cutter::pause_near(&frames, 0..5000, 560), Some(500));
    assert_eq!(cutter::pause_near(&frames, 250..450, 420), Some(300));
    assert_eq!(cutter::pause_near(&frames, 2000..3000, 2500), None);
}

#[test]
fn only_words_before_any_stumble_are_kept() {
    let word = |pair: &[f64]| Word {
        start: pair[0],
        end: pair[1],
        tokens: vec![Token::default(); 2],
        ..Word::default()
    };
    let words: Vec<_> = [0.0, 0.5, 1.0, 1.5, 4.0, 4.5].windows(2).map(word).collect();
    let kept = [0.1, 1.1, 1.6, 4.2].map(|time| stumble::tokens_to_keep(time, &words, &[]));
    assert_eq!(kept, [None, Some(4), None, None]);
}
