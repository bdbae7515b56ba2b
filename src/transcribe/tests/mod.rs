//! The small parts, which need no model.

mod steering;
mod verdicts;
mod windows;

use super::loops::LoopGuard;
use super::policy::Policy;
use super::{Options, evidence, language, misalignment, segments};
use crate::speech::{Frame, pauses};
use crate::time::MelFrames;
use crate::whisper::model::StartScores;
use crate::{Segment, Token, Word};

fn policy() -> Policy {
    Policy::new(&Options::default(), false)
}

#[test]
fn a_loop_is_found_early_and_cut_back_to_one_round() {
    let guard = LoopGuard { end: 100, limit: policy().loop_limit.unwrap() };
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
        let pieces = segments::divide(tokens, 100, MelFrames(700));
        let spans = pieces.spans.into_iter().map(|(tokens, frames)| (tokens, frames.start.0..frames.end.0));
        (spans.collect::<Vec<_>>(), pieces.unfinished.map(|frame| frame.0))
    };
    assert_eq!(split(&[100, 1, 110, 112, 2, 3, 130]), (vec![(0..3, 0..20), (3..7, 24..60)], None));
    assert_eq!(split(&[100, 1, 110, 112, 2, 3]), (vec![(0..3, 0..20)], Some(20)));
    assert_eq!(split(&[105, 1, 110]), (vec![(0..3, 0..20)], None));
    assert_eq!(split(&[100, 1, 2]), (vec![(0..3, 0..700)], None));
    assert_eq!(split(&[]), (vec![(0..0, 0..700)], None));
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
    segments::exclude_pauses(&mut segments, &pauses::find(&frames, 10.0));
    assert_eq!(segments[0].words, Some(vec![word(10.0, 11.2), word(12.0, 12.5), word(12.5, 13.0)]));
}

#[test]
fn runs_of_three_tokens_that_have_come_before_are_counted() {
    let prose: Vec<u32> = (0..60).chain(10..16).collect();
    let count = [[1, 2, 3, 4], [5, 6, 7, 4], [1, 2, 3, 4], [1, 2, 3, 4], [5, 6, 7, 4]].concat();
    assert_eq!([&prose[..], &count, &[]].map(evidence::repeated_trigrams), [4, 9, 0]);
}

#[test]
fn a_misalignment_is_sound_with_no_word_or_words_with_no_time() {
    let find = |ends: &[f64], tokens: usize, pauses: &[(f64, f64)]| {
        let tokens = vec![Token::default(); tokens];
        let word =
            |pair: &[f64]| Word { start: pair[0], end: pair[1], tokens: tokens.clone(), ..Word::default() };
        let pauses: Vec<_> = pauses.iter().map(|pause| pause.0..pause.1).collect();
        misalignment::find(&ends.windows(2).map(word).collect::<Vec<_>>(), &pauses, &policy())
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
fn only_words_before_any_misalignment_are_kept() {
    let word = |pair: &[f64]| Word {
        start: pair[0],
        end: pair[1],
        tokens: vec![Token::default(); 2],
        ..Word::default()
    };
    let words: Vec<_> = [0.0, 0.5, 1.0, 1.5, 4.0, 4.5].windows(2).map(word).collect();
    let kept = [0.1, 1.1, 1.6, 4.2].map(|time| misalignment::tokens_to_keep(time, &words, &[], &policy()));
    assert_eq!(kept, [None, Some(4), None, None]);
}

#[test]
fn music_that_is_nearly_doubtful_has_next_to_no_say_in_the_language() {
    let trust =
        |no_speech, share| language::trust(StartScores { no_speech, language_share: Some(share) }, &policy());
    assert!(trust(0.195, 0.6) < 1e-3 && trust(0.205, 0.6) == 0.0);
    assert!(trust(0.01, 0.6) > 0.2, "speech in one of two close languages");
    assert!(trust(0.02, 0.98) > 0.9);
}
