//! Takes pauses out of words. The alignment gives every moment to some token, so a word that follows a pause
//! seems to start early, and the one before it to end early too.

use std::ops::Range;

use super::speech::{FRAME, Frame};
use crate::Segment;
use crate::audio::SAMPLE_RATE;

const FRAME_SECONDS: f64 = FRAME as f64 / SAMPLE_RATE as f64;
/// Longer than the silence inside a word, before a p or a t.
const SHORTEST_PAUSE: usize = 8;
/// A frame is quiet in this lowest share of the decibels between the background and loud speech.
const QUIET_SHARE: f32 = 0.25;
/// How far a boundary may be from its pause, and the least that is left of the word after it, in seconds.
const REACH: f64 = 0.1;
const SHORTEST_WORD: f64 = 0.03;

/// The pauses in frames that start at the time `offset`.
pub(super) fn find(frames: &[Frame], offset: f64) -> Vec<Range<f64>> {
    let mut powers: Vec<f32> = frames.iter().map(|frame| frame.power).filter(|&power| power > 0.0).collect();
    powers.sort_by(f32::total_cmp);
    let [background, loud] =
        [1, 9].map(|tenths| powers.get(powers.len() * tenths / 10).copied().unwrap_or(1.0));
    let limit = background * (loud / background).powf(QUIET_SHARE);
    let (mut pauses, mut first) = (Vec::new(), 0);
    for run in frames.chunk_by(|a, b| (a.power < limit) == (b.power < limit)) {
        if run[0].power < limit && run.len() >= SHORTEST_PAUSE {
            pauses.push(
                offset + first as f64 * FRAME_SECONDS..offset + (first + run.len()) as f64 * FRAME_SECONDS,
            );
        }
        first += run.len();
    }
    pauses
}

/// Moves each boundary between words to the two ends of the longest pause that it stands for.
pub(super) fn exclude(segments: &mut [Segment], pauses: &[Range<f64>]) {
    let mut words: Vec<_> =
        segments.iter_mut().flat_map(|segment| segment.words.iter_mut().flatten()).collect();
    for index in 0..words.len() {
        let (before, after) = words.split_at_mut(index);
        let (previous, word) = (before.last_mut(), &mut after[0]);
        let (earliest, boundary) = previous
            .as_ref()
            .map_or((f64::MIN, word.start), |previous| (previous.start, previous.end.min(word.start)));
        let near = pauses.iter().filter(|pause| {
            pause.start > earliest && (boundary - REACH..word.end - SHORTEST_WORD).contains(&pause.end)
        });
        if let Some(pause) = near.max_by(|a, b| (a.end - a.start).total_cmp(&(b.end - b.start))) {
            word.start = pause.end;
            previous.into_iter().for_each(|previous| previous.end = pause.start);
        }
    }
    for segment in segments {
        if let Some((first, last)) = segment.words.as_ref().and_then(|words| words.first().zip(words.last()))
        {
            (segment.start, segment.end) = (first.start, last.end);
        }
    }
}
