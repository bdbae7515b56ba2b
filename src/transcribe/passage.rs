//! Audio that can be transcribed without knowing what came before.

use std::cell::OnceCell;
use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;

use crate::Error;
use crate::speech::{Agreement, Frame, NeuralDetector, SpeechChunk, VoiceActivity, pauses};
use crate::time::{EncoderFrames, MelFrames, Samples, Seconds, Span, Unit, VadFrames};
use crate::whisper::mel::{MelFilters, MelWriter, Spectrogram};

/// Up to 30 s of speech or, with no speech detection, a whole recording.
pub(crate) struct Passage {
    /// Where it starts in the recording.
    pub(super) offset: Seconds,
    /// If it was cut off, this goes on a little past its `length`.
    pub(super) mel: Spectrogram,
    pub(super) length: MelFrames,
    /// The parts to transcribe.
    pub(super) clips: Vec<Range<MelFrames>>,
    /// What the speech detector made of it, if it was asked.
    activity: Option<Vec<Frame>>,
    pauses: OnceCell<Vec<Range<Seconds>>>,
    /// Kept for the neural detector, which is run only on demand.
    samples: Vec<f16>,
    speech_probabilities: OnceCell<Vec<f32>>,
}

impl Passage {
    pub(crate) fn of_speech(filters: &MelFilters, chunk: SpeechChunk) -> Result<Self, Error> {
        let mut mel = MelWriter::new(filters);
        let mel = mel.push(&chunk.samples).and_then(|()| mel.finish()).map_err(Error::spool)?;
        let length = chunk.length.to();
        let samples = Vec::from_f32_slice(&chunk.samples[..chunk.length.0]);
        let whole = Self::whole(mel, [MelFrames(0)..length]);
        Ok(Self { offset: chunk.start.seconds(), length, activity: Some(chunk.frames), samples, ..whole })
    }

    pub(crate) fn whole(mel: Spectrogram, clips: impl IntoIterator<Item = Range<MelFrames>>) -> Self {
        let length = mel.frames();
        let clips = clips.into_iter().map(|clip| clip.start..clip.end.min(length)).collect();
        let (pauses, samples, speech_probabilities) = Default::default();
        Self { offset: 0.0, mel, length, clips, activity: None, pauses, samples, speech_probabilities }
    }

    /// What the model is given for a window with these frames. The last one runs on into the next passage.
    pub(super) fn heard(&self, frames: Range<MelFrames>) -> Range<MelFrames> {
        let is_last = self.has_activity() && frames.end == self.length;
        frames.start..if is_last { self.mel.frames() } else { frames.end }
    }

    pub(super) fn has_activity(&self) -> bool {
        self.activity.is_some()
    }

    /// The recording's time at one of its frames.
    pub(super) fn time(&self, frame: MelFrames) -> Seconds {
        self.offset + frame.seconds()
    }

    pub(super) fn end(&self) -> Seconds {
        self.time(self.length)
    }

    /// What the detector found in these frames.
    pub(super) fn voice(&self, frames: Range<MelFrames>) -> Option<VoiceActivity> {
        let activity = self.activity.as_ref()?;
        let at = |frame: MelFrames| activity.len().min(frame.to::<VadFrames>().0);
        Some(VoiceActivity::of(&activity[at(frames.start.min(frames.end))..at(frames.end)]))
    }

    /// What both detectors find in these frames. The first call runs the neural one over the whole passage.
    pub(super) fn speech(&self, detector: &NeuralDetector, frames: Range<MelFrames>) -> Agreement<'_> {
        let probabilities =
            self.speech_probabilities.get_or_init(|| detector.score(&self.samples.to_f32_vec()));
        let all = Agreement { frames: self.activity.as_deref().unwrap_or_default(), probabilities };
        all.within(frames.start.to()..frames.end.to_covering())
    }

    /// The same for only the `length` of these frames that the first detector favours, at its peak. It costs that
    /// much less, and is `None` if the frames are too few for that to pay.
    pub(super) fn sampled_log_odds(
        &self,
        detector: &NeuralDetector,
        frames: Range<MelFrames>,
        length: Seconds,
    ) -> Option<f32> {
        let (first, length) = (frames.start.to::<VadFrames>().0, VadFrames::within(length).0);
        let activity = self.activity.as_ref()?.get(first..frames.end.to::<VadFrames>().0)?;
        let pieces = activity
            .chunks_exact(length)
            .zip(self.samples.get(first * VadFrames::STEP..)?.chunks(length * VadFrames::STEP));
        let score = |frames: &[Frame]| frames.iter().map(|frame| frame.score).sum::<f32>();
        let (frames, samples) = Some(pieces)
            .filter(|pieces| pieces.len() > 2)?
            .max_by(|a, b| score(a.0).total_cmp(&score(b.0)))?;
        Some(Agreement { frames, probabilities: &detector.score(&samples.to_f32_vec()) }.peak_log_odds())
    }

    /// The frames between two of the recording's times.
    pub(super) fn frames_of(&self, times: &Range<Seconds>) -> Range<MelFrames> {
        MelFrames::within(times.start - self.offset)..MelFrames::within(times.end - self.offset)
    }

    /// The last frame that has this much detected `speech` between it and `end`.
    pub(super) fn last_frame_with_speech_left(&self, speech: Seconds, end: MelFrames) -> Option<MelFrames> {
        let frames = self.activity.as_ref()?.iter().take(end.to_covering::<VadFrames>().0);
        let mut voiced = frames.enumerate().filter(|(_, frame)| frame.is_speech);
        Some(VadFrames(voiced.nth_back(Samples::within(speech).to::<VadFrames>().0)?.0).to())
    }

    /// Its pauses, in the recording's time. With no speech detector there are none.
    pub(super) fn pauses(&self) -> &[Range<Seconds>] {
        self.pauses.get_or_init(|| pauses::find(self.activity.as_deref().unwrap_or_default(), self.offset))
    }

    /// How like a pause it is at each of these times, from -1 to 1. With no speech detector, it is 0.
    pub(super) fn quietness(&self, times: impl Iterator<Item = Seconds>) -> Vec<f32> {
        let frames = pauses::quietness(self.activity.as_deref().unwrap_or_default());
        let at = |time: Seconds| frames.get(VadFrames::within(time - self.offset).0).or(frames.last());
        times.map(|time| at(time).copied().unwrap_or_default()).collect()
    }

    /// Whether each of the encoder's positions for these frames is well inside a pause. It stops where the speech
    /// detector's frames do.
    pub(super) fn paused_positions(&self, frames: &Range<MelFrames>) -> Vec<bool> {
        let paused = pauses::clear_of_words(self.activity.as_deref().unwrap_or_default());
        let starts =
            (0..frames.length().to::<EncoderFrames>().0).map(|at| frames.start + EncoderFrames(at).to());
        starts.map_while(|start| paused.get(start.to::<VadFrames>().0).copied()).collect()
    }

    /// A clear pause `among` these frames. Each second away from `time` adds `cost` to a pause's own.
    pub(super) fn pause_near(&self, time: Seconds, among: Range<MelFrames>, cost: f32) -> Option<MelFrames> {
        let wanted = MelFrames::within(time - self.offset).to();
        pauses::best_cut(self.activity.as_ref()?, among.start.to()..among.end.to(), wanted, cost)
            .map(Unit::to)
    }
}
