//! Cuts a stream of samples, at pauses, into stretches of speech that each fit a window.
//!
//! A stretch is never spliced, so its times are the recording's plus an offset.

use std::ops::Range;

use super::speech::{FRAME, Frame, SpeechDetector};
use crate::audio::SAMPLE_RATE;

const fn frames(milliseconds: usize) -> usize {
    milliseconds * SAMPLE_RATE / 1000 / FRAME
}

const WINDOW: usize = frames(30_000);
/// Kept before and after speech, for soft sounds that the detector misses.
const LEAD: usize = frames(600);
const TAIL: usize = frames(1000);
/// A longer silence ends a stretch. A shorter one stays inside it.
const GAP: usize = frames(3000);
/// A full window is cut at the best pause after this.
const EARLIEST_CUT: usize = frames(20_000);
const PAUSE: usize = frames(320);
/// A second more in the window is worth a pause that is a little less clear.
const FULLNESS_WORTH: f32 = 0.1;
/// A second nearer to a stumble is worth much more.
const NEARNESS_WORTH: f32 = 1.0;
/// Quieter speech is raised to this level, since the model hears it better there.
const LEAST_LEVEL: f32 = 0.03;

pub(super) struct Stretch {
    /// Its first sample's index in the stream.
    pub(super) start: usize,
    pub(super) samples: Vec<f32>,
    pub(super) frames: Vec<Frame>,
}

#[derive(Default)]
pub(super) struct Cutter {
    detector: SpeechDetector,
    /// The index in the stream of `samples[0]`.
    start: usize,
    samples: Vec<f32>,
    frames: Vec<Frame>,
    /// The last stretch was cut off by the window, so the next one starts right there unless a gap comes.
    was_cut: bool,
}

impl Cutter {
    /// A cutter for a stream whose first sample has the index `start`.
    pub(super) fn starting_at(start: usize) -> Self {
        Self { start, ..Self::default() }
    }

    /// Every sample before this index is in a stretch that has been handed out, or is not speech.
    pub(super) fn settled(&self) -> usize {
        self.start
    }

    /// Takes more samples, and returns the stretches that they complete.
    pub(super) fn push(&mut self, samples: &[f32], is_last: bool) -> Vec<Stretch> {
        self.samples.extend_from_slice(samples);
        let unscored = self.samples.chunks(FRAME).skip(self.frames.len());
        self.frames.extend(
            unscored
                .filter(|samples| is_last || samples.len() == FRAME)
                .map(|samples| self.detector.score(samples)),
        );
        std::iter::from_fn(|| self.next_stretch(is_last)).collect()
    }

    fn next_stretch(&mut self, is_last: bool) -> Option<Stretch> {
        let first_speech = self.frames.iter().position(|frame| frame.is_speech);
        let silence = first_speech.unwrap_or(self.frames.len());
        self.was_cut &= silence < GAP;
        self.discard(if self.was_cut { 0 } else { silence.saturating_sub(LEAD) });
        first_speech?;
        self.discard(self.frames.iter().take_while(|frame| frame.power == 0.0).count());
        let length;
        (length, self.was_cut) = self.find_end(is_last)?;

        let (frames, mut samples) =
            (self.frames[..length].to_vec(), self.samples[..self.samples.len().min(length * FRAME)].to_vec());
        let speech = || frames.iter().filter(|frame| frame.is_speech);
        let level = (speech().map(|frame| frame.power).sum::<f32>() / speech().count() as f32).sqrt();
        if level > 0.0 && level < LEAST_LEVEL {
            samples.iter_mut().for_each(|sample| *sample *= LEAST_LEVEL / level);
        }
        let stretch = Stretch { start: self.start, samples, frames };
        self.discard(length);
        Some(stretch)
    }

    fn discard(&mut self, frames: usize) {
        self.frames.drain(..frames);
        self.start += self.samples.drain(..self.samples.len().min(frames * FRAME)).len();
    }

    /// The length of the stretch that starts the buffer, and whether speech may go on right after it.
    /// `None` if that depends on audio still to come.
    fn find_end(&self, is_last: bool) -> Option<(usize, bool)> {
        let (window, mut speech_end) = (&self.frames[..self.frames.len().min(WINDOW)], 0);
        for (index, frame) in window.iter().enumerate() {
            if frame.is_speech {
                speech_end = index + 1;
            } else if index >= speech_end + GAP {
                return Some((speech_end + TAIL, false));
            }
        }
        if self.frames.len() <= WINDOW {
            return is_last.then(|| (window.len().min(speech_end + TAIL), false));
        }
        best_pause(window, EARLIEST_CUT..WINDOW, WINDOW, FULLNESS_WORTH).map(|cut| (cut, true))
    }
}

/// A clear pause that is close to the frame `wanted`.
pub(super) fn pause_near(all: &[Frame], among: Range<usize>, wanted: usize) -> Option<usize> {
    best_pause(all, among, wanted, NEARNESS_WORTH)
}

/// The clearest pause `among` the frames. Each second from the frame `wanted` adds `worth` to a pause's cost.
fn best_pause(all: &[Frame], among: Range<usize>, wanted: usize, worth: f32) -> Option<usize> {
    let cost = |cut: usize| {
        let distance = cut.abs_diff(wanted) as f32 / frames(1000) as f32;
        pause_cost(all, cut - PAUSE / 2..cut + PAUSE / 2) + worth * distance
    };
    (among.start.max(PAUSE / 2)..among.end.min(all.len().saturating_sub(PAUSE / 2)))
        .map(|cut| (cost(cut), cut))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|best| best.1)
}

/// Low where it is quiet and unlike speech. Power counts too, for speech that never pauses.
fn pause_cost(frames: &[Frame], span: Range<usize>) -> f32 {
    let mean = |of: fn(&Frame) -> f32| frames[span.clone()].iter().map(of).sum::<f32>() / span.len() as f32;
    (mean(|frame| frame.voice_power) + 1e-12).log10() + 4.0 * mean(|frame| frame.score)
}
