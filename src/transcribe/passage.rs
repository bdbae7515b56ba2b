//! Audio that can be transcribed without knowing what came before.

use std::cell::OnceCell;
use std::ops::Range;

use crate::speech::{Frame, VoiceActivity, pauses};
use crate::time::{MelFrames, Samples, Seconds, Unit, VadFrames};
use crate::whisper::mel::Spectrogram;

/// Up to 30 s of speech or, with no speech detection, a whole recording.
pub(crate) struct Passage {
    /// Where it starts in the recording.
    pub(super) offset: Seconds,
    pub(super) mel: Spectrogram,
    /// The parts to transcribe.
    pub(super) clips: Vec<Range<MelFrames>>,
    /// What the speech detector made of it, if it was asked.
    activity: Option<Vec<Frame>>,
    pauses: OnceCell<Vec<Range<Seconds>>>,
}

impl Passage {
    pub(crate) fn of_speech(offset: Seconds, mel: Spectrogram, activity: Vec<Frame>) -> Self {
        let all = MelFrames(0)..mel.frames();
        Self { offset, activity: Some(activity), ..Self::whole(mel, [all]) }
    }

    pub(crate) fn whole(mel: Spectrogram, clips: impl IntoIterator<Item = Range<MelFrames>>) -> Self {
        let clips = clips.into_iter().map(|clip| clip.start..clip.end.min(mel.frames())).collect();
        Self { offset: 0.0, mel, clips, activity: None, pauses: OnceCell::new() }
    }

    pub(super) fn has_activity(&self) -> bool {
        self.activity.is_some()
    }

    /// The recording's time at one of its frames.
    pub(super) fn time(&self, frame: MelFrames) -> Seconds {
        self.offset + frame.seconds()
    }

    pub(super) fn end(&self) -> Seconds {
        self.time(self.mel.frames())
    }

    /// What the detector found in these frames.
    pub(super) fn voice(&self, frames: Range<MelFrames>) -> Option<VoiceActivity> {
        let activity = self.activity.as_ref()?;
        let at = |frame: MelFrames| activity.len().min(frame.to::<VadFrames>().0);
        Some(VoiceActivity::of(&activity[at(frames.start.min(frames.end))..at(frames.end)]))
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

    /// A clear pause `among` these frames. Each second away from `time` adds `cost` to a pause's own.
    pub(super) fn pause_near(&self, time: Seconds, among: Range<MelFrames>, cost: f32) -> Option<MelFrames> {
        let wanted = MelFrames::within(time - self.offset).to();
        pauses::best_cut(self.activity.as_ref()?, among.start.to()..among.end.to(), wanted, cost)
            .map(Unit::to)
    }
}
