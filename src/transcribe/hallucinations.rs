//! openai-whisper's `hallucination_silence_threshold`: drops odd words that stand in silence.

use std::ops::Range;

use super::options::{CLOSING_MARKS, OPENING_MARKS};
use crate::time::Seconds;
use crate::{Segment, Word};

// These are openai-whisper's own numbers.
const IMPROBABLE_WORD: f32 = 0.15;
/// Outside these lengths a word is hurried or drawn out.
const USUAL_WORD: Range<Seconds> = 0.133..2.0;
/// Nearer than this to a window's edge, what lies beyond is unknown and counts as silence.
const WINDOW_EDGE: Seconds = 2.0;

/// How improbable, hurried or drawn out a word is.
fn oddness(word: &Word) -> f64 {
    let duration = word.end - word.start;
    f64::from(word.probability < IMPROBABLE_WORD)
        + (USUAL_WORD.start - duration).max(0.0) * 15.0
        + (duration - USUAL_WORD.end).max(0.0)
}

fn words(segment: &Segment) -> &[Word] {
    segment.words.as_deref().unwrap_or_default()
}

fn is_odd(segment: &Segment) -> bool {
    let spoken = words(segment)
        .iter()
        .filter(|word| !OPENING_MARKS.contains(&word.word) && !CLOSING_MARKS.contains(&word.word));
    let (count, total) =
        spoken.take(8).fold((0.0, 0.0), |(count, total), word| (count + 1.0, total + oddness(word)));
    total >= 3.0 || total + 0.01 >= count
}

pub(super) struct Surroundings {
    /// The times of the window's audio.
    pub(super) window: Range<Seconds>,
    /// The end of the window with its padding, and that of the passage.
    pub(super) padded_end: Seconds,
    pub(super) passage_end: Seconds,
    pub(super) last_speech: Seconds,
}

/// The index of the first suspect segment, and the time from which to decode again once it and the rest are dropped.
pub(super) fn find_invented(
    segments: &[Segment],
    around: &Surroundings,
    threshold: Seconds,
) -> Option<(usize, Seconds)> {
    let worded: Vec<usize> =
        (0..segments.len()).filter(|&index| !words(&segments[index]).is_empty()).collect();
    let first = &segments[*worded.first()?];
    if is_odd(first) && first.start - around.window.start > threshold {
        return Some((0, first.start));
    }
    let mut previous_end = around.last_speech;
    for (place, &index) in worded.iter().enumerate() {
        let (segment, next) = (&segments[index], worded.get(place + 1).map(|&next| &segments[next]));
        let next_start = next.map_or(around.window.end, |next| words(next)[0].start);
        let quiet_before = segment.start - previous_end > threshold
            || segment.start < threshold
            || segment.start - around.window.start < WINDOW_EDGE;
        let quiet_after = next_start - segment.end > threshold
            || next.is_some_and(is_odd)
            || around.padded_end - segment.end < WINDOW_EDGE;
        if is_odd(segment) && quiet_before && quiet_after {
            let is_last = around.passage_end - segment.end < threshold;
            let resume =
                if is_last { around.passage_end } else { segment.start.max(around.window.start + 1.0) };
            return Some((index, resume));
        }
        previous_end = segment.end;
    }
    None
}
