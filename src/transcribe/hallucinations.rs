//! openai-whisper's `hallucination_silence_threshold`: drops odd words that stand in silence.

use std::ops::Range;

use super::options::{CLOSING_MARKS, OPENING_MARKS};
use super::policy::Policy;
use crate::time::Seconds;
use crate::{Segment, Word};

/// How improbable, hurried or drawn out a word is.
fn oddness(word: &Word, policy: &Policy) -> f64 {
    let (duration, (shortest, longest)) = (word.end - word.start, policy.usual_word);
    f64::from(word.probability < policy.improbable_word)
        + (shortest - duration).max(0.0) * 15.0
        + (duration - longest).max(0.0)
}

fn words(segment: &Segment) -> &[Word] {
    segment.words.as_deref().unwrap_or_default()
}

fn is_odd(segment: &Segment, policy: &Policy) -> bool {
    let spoken = words(segment)
        .iter()
        .filter(|word| !OPENING_MARKS.contains(&word.word) && !CLOSING_MARKS.contains(&word.word));
    let (count, total) =
        spoken.take(8).fold((0.0, 0.0), |(count, total), word| (count + 1.0, total + oddness(word, policy)));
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

/// Drops the segments from the first suspect one on, and returns the time from which to decode again.
pub(super) fn drop_invented(
    segments: &mut Vec<Segment>,
    around: &Surroundings,
    threshold: Seconds,
    policy: &Policy,
) -> Option<Seconds> {
    let is_odd = |segment: &Segment| is_odd(segment, policy);
    let worded: Vec<usize> =
        (0..segments.len()).filter(|&index| !words(&segments[index]).is_empty()).collect();
    let first = &segments[*worded.first()?];
    if is_odd(first) && first.start - around.window.start > threshold {
        let resume = first.start;
        segments.clear();
        return Some(resume);
    }
    let mut previous_end = around.last_speech;
    for (place, &index) in worded.iter().enumerate() {
        let (segment, next) = (&segments[index], worded.get(place + 1).map(|&next| &segments[next]));
        let next_start = next.map_or(around.window.end, |next| words(next)[0].start);
        let quiet_before = segment.start - previous_end > threshold
            || segment.start < threshold
            || segment.start - around.window.start < policy.window_edge;
        let quiet_after = next_start - segment.end > threshold
            || next.is_some_and(is_odd)
            || around.padded_end - segment.end < policy.window_edge;
        if is_odd(segment) && quiet_before && quiet_after {
            let is_last = around.passage_end - segment.end < threshold;
            let resume =
                if is_last { around.passage_end } else { segment.start.max(around.window.start + 1.0) };
            segments.truncate(index);
            return Some(resume);
        }
        previous_end = segment.end;
    }
    None
}
