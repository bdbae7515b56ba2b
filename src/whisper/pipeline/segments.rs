//! Divides a window's tokens into segments at their timestamps.

use std::ops::Range;

use crate::Segment;
use crate::whisper::checkpoint::FRAMES_PER_POSITION;

pub(super) struct Split {
    /// Each segment's tokens, and its mel frames from the window's start.
    pub(super) pieces: Vec<(Range<usize>, Range<usize>)>,
    /// The frame at which a segment that the window cut short begins. Its tokens are in no piece.
    pub(super) unfinished: Option<usize>,
    /// The last token closes a segment, which is how the model says that no speech follows.
    pub(super) is_closed: bool,
}

pub(super) fn split(tokens: &[u32], first_timestamp: u32, window_frames: usize) -> Split {
    let frame = |index: usize| {
        tokens[index].checked_sub(first_timestamp).map(|step| step as usize * FRAMES_PER_POSITION)
    };
    let is_closed = matches!(*tokens, [.., text, last] if text < first_timestamp && last >= first_timestamp);
    let mut ends: Vec<usize> =
        (1..tokens.len()).filter(|&index| frame(index - 1).and(frame(index)).is_some()).collect();
    let Some(&last_pair) = ends.last() else {
        let end = (0..tokens.len()).rev().find_map(frame).filter(|&end| end > 0).unwrap_or(window_frames);
        return Split { pieces: vec![(0..tokens.len(), 0..end)], unfinished: None, is_closed };
    };
    ends.extend(is_closed.then_some(tokens.len()));
    let starts = std::iter::once(0).chain(ends.iter().copied());
    let piece =
        |(start, &end): (usize, &usize)| (start..end, frame(start).unwrap_or(0)..frame(end - 1).unwrap_or(0));
    Split {
        pieces: starts.zip(&ends).map(piece).collect(),
        unfinished: frame(last_pair - 1).filter(|_| !is_closed),
        is_closed,
    }
}

/// To the millisecond, so that sums of hundredths print as such.
pub(super) fn rounded(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

/// Puts all times in order within `bounds`, with words inside their segments.
pub(super) fn confine(segments: &mut [Segment], bounds: Range<f64>) {
    // Rounded inwards, so that no time passes the recording's end.
    let last = (bounds.end * 1000.0 + 1e-6).floor() / 1000.0;
    let mut clock = rounded(bounds.start).min(last);
    let mut advance = |time: &mut f64| {
        clock = rounded(*time).max(clock).min(last);
        *time = clock;
    };
    for segment in segments {
        advance(&mut segment.start);
        for word in segment.words.iter_mut().flatten() {
            advance(&mut word.start);
            advance(&mut word.end);
        }
        advance(&mut segment.end);
    }
}
