//! Finds the speech in a window, and any of it that the text does not account for.

use std::ops::Range;

use super::policy::Policy;
use super::window::Window;
use crate::Word;
use crate::speech::NeuralDetector;
use crate::time::{MelFrames, Seconds, Unit};

/// Speech between two words that is too long to be part of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Gap {
    pub(super) start: Seconds,
    pub(super) end: Seconds,
    /// By how much.
    pub(super) excess: Seconds,
}

/// The worst gap in `words`, which stand for the audio between two `times`. `speech` measures a part of that.
pub(super) fn widest_gap(
    words: &[Word],
    times: Range<Seconds>,
    policy: &Policy,
    speech: impl Fn(&Range<Seconds>) -> Seconds,
) -> Option<Gap> {
    // The alignment gives every moment to some word, so the one after a gap seems to be drawn out.
    let ends = words.iter().map(|word| (word.end, word.tokens.len())).chain([(times.end, 0)]);
    let (mut start, (word, token)) = (times.start, policy.longest_word);
    let gaps = ends.map(|(end, tokens)| {
        let span = std::mem::replace(&mut start, end)..end;
        Gap { start: span.start, end, excess: speech(&span) - word - token * tokens as f64 }
    });
    gaps.filter(|gap| gap.excess > policy.missed_speech).max_by(|a, b| a.excess.total_cmp(&b.excess))
}

/// The parts of a window in which the detectors agree that there is speech.
pub(super) fn speech_in(window: &Window, detector: &NeuralDetector) -> Vec<Range<MelFrames>> {
    let (policy, frames) = (&window.settings.policy, &window.frames);
    let (margin, gap) = (MelFrames::within(policy.focus_margin), MelFrames::within(policy.focus_gap));
    let mut parts: Vec<Range<MelFrames>> = Vec::new();
    for stretch in window.passage.speech(detector, frames.clone()).stretches(policy.some_speech) {
        let start = frames.start + stretch.start.to::<MelFrames>().max(margin) - margin;
        let end = frames.end.min(frames.start + stretch.end.to() + margin);
        match parts.last_mut() {
            Some(last) if start < last.end + gap => last.end = end,
            _ => parts.push(start..end),
        }
    }
    parts
}
