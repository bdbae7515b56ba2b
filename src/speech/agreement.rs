//! What the two detectors say together. They are fooled by different sounds, and seldom at the same moment.

use std::ops::Range;

use super::Frame;
use super::detector::SYLLABLE_FRAMES;
use crate::time::{Seconds, Unit, VadFrames};

/// A probability's log-odds. No witness is trusted beyond a thousand to one.
pub(crate) fn log_odds(probability: f32) -> f32 {
    let probability = probability.clamp(1e-3, 1.0 - 1e-3);
    (probability / (1.0 - probability)).ln()
}

/// Both detectors' scores for the same frames.
#[derive(Clone, Copy)]
pub(crate) struct Agreement<'a> {
    pub(crate) frames: &'a [Frame],
    /// From the neural detector.
    pub(crate) probabilities: &'a [f32],
}

impl Agreement<'_> {
    pub(crate) fn within(self, span: Range<VadFrames>) -> Self {
        let end = span.end.0.min(self.frames.len()).min(self.probabilities.len());
        let span = span.start.0.min(end)..end;
        Self { frames: &self.frames[span.clone()], probabilities: &self.probabilities[span] }
    }

    /// The sum of their log-odds of speech, over the syllable for which that is highest.
    pub(crate) fn peak_log_odds(self) -> f32 {
        let length = SYLLABLE_FRAMES.min(self.frames.len()).max(1);
        let both = |(frames, probabilities): (&[Frame], &[f32])| {
            let sums = [frames.iter().map(|frame| frame.score).sum::<f32>(), probabilities.iter().sum()];
            sums.map(|sum| log_odds(sum / length as f32)).iter().sum()
        };
        let syllables = self.frames.windows(length).zip(self.probabilities.windows(length));
        syllables.map(both).fold(2.0 * log_odds(0.0), f32::max)
    }

    fn is_speech(self) -> impl Iterator<Item = bool> {
        self.frames
            .iter()
            .zip(self.probabilities)
            .map(|(frame, &probability)| frame.is_speech && probability > 0.5)
    }

    /// For how long both hear speech.
    pub(crate) fn seconds(self) -> Seconds {
        VadFrames(self.is_speech().filter(|&is_speech| is_speech).count()).seconds()
    }

    /// The stretches in which both hear speech, and at some moment with more than these `log_odds`.
    pub(crate) fn stretches(self, log_odds: f32) -> Vec<Range<VadFrames>> {
        let (syllable, mut stretches) = (VadFrames(SYLLABLE_FRAMES), Vec::<Range<VadFrames>>::new());
        for frame in self.is_speech().enumerate().filter(|frame| frame.1).map(|frame| VadFrames(frame.0)) {
            match stretches.last_mut() {
                Some(last) if frame < last.end + syllable => last.end = frame + VadFrames(1),
                _ => stretches.push(frame..frame + VadFrames(1)),
            }
        }
        // A frame is marked as speech a little after its score has risen.
        let with_onset =
            |it: &Range<VadFrames>| VadFrames(it.start.0.saturating_sub(SYLLABLE_FRAMES))..it.end;
        stretches.retain(|stretch| self.within(with_onset(stretch)).peak_log_odds() > log_odds);
        stretches
    }
}
