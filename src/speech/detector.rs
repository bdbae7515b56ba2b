//! Scores audio for speech, frame by frame, whatever its level.
//!
//! It errs towards speech, since what it drops is lost. The model has the last word on what it lets through.

use std::collections::VecDeque;

use earshot::Detector;

use crate::time::{Seconds, Unit, VadFrames};

/// The network takes quiet speech for silence, so recent peaks are brought to this level for it.
const TARGET_LEVEL: f32 = 0.15;
const MAX_GAIN: f32 = 3000.0;
/// The remembered peak falls by 15 dB a second, so that a quiet talker is heard soon after a loud one.
const PEAK_DECAY: f32 = 0.973;
/// Speech rises and falls with its syllables. A sound whose power stays within this factor (4 dB) for
/// `STEADY_FRAMES` is a fan or a hum, which the network would take for speech at that level.
const STEADY_RANGE: f32 = 2.5;
const STEADY_FRAMES: usize = 64;
const THRESHOLD: f32 = 0.45;
pub(super) const SYLLABLE_FRAMES: usize = 10;

/// What the detector makes of one of the [`VadFrames`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    pub(crate) is_speech: bool,
    /// From 0 to 1.
    pub(crate) score: f32,
    /// The mean square of its samples.
    pub(crate) power: f32,
    /// The same, for 200 to 2000 Hz.
    pub(crate) voice_power: f32,
}

/// The speech in a run of frames.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VoiceActivity {
    pub(crate) seconds: Seconds,
    /// The highest mean score over the length of a syllable.
    pub(crate) peak: f32,
}

impl VoiceActivity {
    pub(crate) fn of(frames: &[Frame]) -> Self {
        let mean = |run: &[Frame]| run.iter().map(|frame| frame.score).sum::<f32>() / run.len() as f32;
        Self {
            seconds: VadFrames(frames.iter().filter(|frame| frame.is_speech).count()).seconds(),
            peak: frames.windows(SYLLABLE_FRAMES).map(mean).fold(0.0, f32::max),
        }
    }
}

#[derive(Default)]
pub(super) struct SpeechDetector {
    network: Box<Detector>,
    peak: f32,
    /// The outputs of two low-pass filters, whose difference is the voice band.
    low_passes: [f32; 2],
    smooth_score: f32,
    smooth_powers: VecDeque<f32>,
}

impl SpeechDetector {
    /// Scores up to a frame's samples.
    pub(super) fn score(&mut self, samples: &[f32]) -> Frame {
        let power = samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len() as f32;
        if power == 0.0 {
            // What follows digital silence is scored as if the recording began there.
            if self.peak > 0.0 {
                *self = Self::default();
            }
            return Frame::default();
        }
        self.peak = power.sqrt().max(self.peak * PEAK_DECAY);
        let (gain, mut levelled) = ((TARGET_LEVEL / self.peak).min(MAX_GAIN), [0.0; VadFrames::STEP]);
        levelled
            .iter_mut()
            .zip(samples)
            .for_each(|(target, sample)| *target = (sample * gain).clamp(-1.0, 1.0));
        let voice_power = self.voice_power(samples);
        let score = self.network.predict_f32(&levelled);
        let score = if self.is_steady(voice_power) { 0.0 } else { score };
        self.smooth_score += (score - self.smooth_score) / 3.0;
        Frame { is_speech: self.smooth_score > THRESHOLD, score, power, voice_power }
    }

    fn voice_power(&mut self, samples: &[f32]) -> f32 {
        let ([upper, lower], mut sum) = (&mut self.low_passes, 0.0);
        for sample in samples {
            *upper += (sample - *upper) * 0.54;
            *lower += (*upper - *lower) * 0.076;
            sum += (*upper - *lower).powi(2);
        }
        sum / samples.len() as f32
    }

    fn is_steady(&mut self, power: f32) -> bool {
        let last = self.smooth_powers.back().copied().unwrap_or(power);
        if self.smooth_powers.len() == STEADY_FRAMES {
            self.smooth_powers.pop_front();
        }
        self.smooth_powers.push_back(last + (power - last) / 3.0);
        let (least, most) = self
            .smooth_powers
            .iter()
            .fold((f32::MAX, 0.0), |(least, most), &power| (power.min(least), power.max(most)));
        most < least * STEADY_RANGE
    }
}
