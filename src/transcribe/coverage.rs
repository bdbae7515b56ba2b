//! Finds the speech in a window, and any of it that the text does not account for.

use std::ops::Range;

use super::window::Window;
use crate::speech::{Agreement, faint};
use crate::time::{MelFrames, Seconds, Unit};
use crate::whisper::mel::Gain;

/// Speech that the model did not listen to for any token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Gap {
    pub(super) start: Seconds,
    pub(super) end: Seconds,
}

/// The first gap between two `times`. `centres` are where the model listened for each token, and `lacks_text` says
/// whether a span holds too much speech to be part of a word.
///
/// An alignment would not do, since it gives every moment to some token, and so spreads a few words over a gap.
pub(super) fn first_gap(
    centres: &[Seconds],
    times: Range<Seconds>,
    lacks_text: impl Fn(&Range<Seconds>) -> bool,
) -> Option<Gap> {
    let mut edges: Vec<Seconds> = centres.iter().copied().filter(|centre| times.contains(centre)).collect();
    edges.extend([times.start, times.end]);
    edges.sort_by(f64::total_cmp);
    let mut spans = edges.array_windows().map(|&[start, end]| start..end);
    spans.find(lacks_text).map(|Range { start, end }| Gap { start, end })
}

/// What would bring up each faint voice in a window that the model has passed over before the time `end`.
pub(super) fn unheard_voices(window: &Window, centres: &[Seconds], end: Seconds) -> Vec<Gain> {
    let passage = window.passage;
    let gains = passage
        .faint_stretches()
        .into_iter()
        .map(|it| Gain { frames: it.frames.start.to()..it.frames.end.to(), power: it.gain });
    let is_unheard = |gain: &Gain| {
        let times =
            passage.time(gain.frames.start.max(window.frames.start))..passage.time(gain.frames.end).min(end);
        // A neighbour's attention may reach over, so each token accounts for only half a second.
        let tokens = centres.iter().filter(|centre| times.contains(centre)).count();
        window.has_speech(&times, faint::LEAST_VOICE + tokens as f64 / 2.0)
    };
    gains.filter(is_unheard).collect()
}

/// The parts of a window that lie round the speech in it. What is left between them is no sliver.
pub(super) fn speech_in(window: &Window, agreement: &Agreement) -> Vec<Range<MelFrames>> {
    let (frames, margin) = (&window.frames, MelFrames::within(window.settings.policy.focus.0));
    let (sliver, mut parts) = (margin + margin, Vec::<Range<MelFrames>>::new());
    for stretch in agreement.stretches() {
        let start = frames.start + stretch.start.to::<MelFrames>().max(margin) - margin;
        let end = frames.start + stretch.end.to() + margin;
        let end = if end + sliver > frames.end { frames.end } else { end };
        match parts.last_mut() {
            Some(last) if start < last.end + sliver => last.end = end,
            None if start < frames.start + sliver => parts.push(frames.start..end),
            _ => parts.push(start..end),
        }
    }
    parts
}
