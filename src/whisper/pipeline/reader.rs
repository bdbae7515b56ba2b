//! The thread that decodes audio into passages while the model works on earlier ones.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::cutter::{self, Cutter, Stretch};
use super::plan::Plan;
use super::speech::{FRAME, Frame, Voice};
use crate::audio::{AudioStream, SAMPLE_RATE};
use crate::whisper::mel::{FRAMES_PER_SECOND, HOP, MelWriter, Spectrogram};
use crate::{Audio, Error};

/// Messages that may wait for the model. Few are needed, since reading is far faster than encoding.
const READ_AHEAD: usize = 6;
/// While no speech comes, progress is reported after this many samples.
const QUIET_REPORT: usize = 30 * SAMPLE_RATE;

/// Audio that can be transcribed without knowing what came before.
pub(super) struct Passage {
    /// Where it starts in the recording, in seconds.
    pub(super) offset: f64,
    pub(super) mel: Spectrogram,
    /// The mel frames to transcribe.
    pub(super) clips: Vec<Range<usize>>,
    /// What the speech detector made of it, if it was asked.
    pub(super) activity: Option<Vec<Frame>>,
}

impl Passage {
    /// The recording's time at a mel frame.
    pub(super) fn time(&self, frame: usize) -> f64 {
        self.offset + frame as f64 / FRAMES_PER_SECOND
    }

    /// The last mel frame that has `seconds` of detected speech between it and `end`.
    pub(super) fn last_frame_with_speech_left(&self, seconds: f64, end: usize) -> Option<usize> {
        let frames = self.activity.as_ref()?.iter().take((end * HOP).div_ceil(FRAME));
        let mut speech = frames.enumerate().filter(|(_, frame)| frame.is_speech);
        Some(speech.nth_back((seconds * SAMPLE_RATE as f64) as usize / FRAME)?.0 * FRAME / HOP)
    }

    /// The mel frame of a clear pause that is close to `time`, and `among` these frames.
    pub(super) fn pause_near(&self, time: f64, among: Range<usize>) -> Option<usize> {
        let at = |frame: usize| frame * HOP / FRAME;
        let wanted = at(((time - self.offset) * FRAMES_PER_SECOND) as usize);
        Some(
            cutter::pause_near(self.activity.as_ref()?, at(among.start)..at(among.end), wanted)? * FRAME
                / HOP,
        )
    }

    /// Makes every window end at this mel frame, or start there.
    pub(super) fn cut_at(&mut self, frame: usize) {
        if let Some(index) = self.clips.iter().position(|clip| clip.contains(&frame)) {
            let end = std::mem::replace(&mut self.clips[index].end, frame);
            self.clips.insert(index + 1, frame..end);
        }
    }

    /// What the detector found in these mel frames.
    pub(super) fn voice(&self, frames: Range<usize>) -> Option<Voice> {
        let activity = self.activity.as_ref()?;
        let at = |frame: usize| activity.len().min(frame * HOP / FRAME);
        Some(Voice::of(&activity[at(frames.start.min(frames.end))..at(frames.end)]))
    }
}

/// For each input in turn: `Opened`, any number of `Passage` and `Quiet`, then `Closed`.
pub(super) enum Message {
    Opened {
        length: Option<f64>,
    },
    Passage(Passage),
    /// There is no more speech before this time.
    Quiet(f64),
    Closed(Result<Summary, Error>),
}

#[derive(Default)]
pub(super) struct Summary {
    pub(super) duration: f64,
    pub(super) warnings: Vec<String>,
}

/// The thread ends when the inputs do, or soon after the receiver is dropped.
pub(super) fn spawn(plan: Arc<Plan>, inputs: Vec<Audio>) -> Result<Receiver<Message>, Error> {
    let (sender, receiver) = sync_channel(READ_AHEAD);
    let reader = Reader { plan, sender };
    let work =
        move || inputs.into_iter().try_for_each(|input| reader.send(Message::Closed(reader.read(input))));
    let spawned = std::thread::Builder::new().name("rushlight-audio".into()).spawn(work);
    spawned.map_err(|cause| Error::System { action: "start the audio thread", cause })?;
    Ok(receiver)
}

pub(super) fn spool_error(cause: io::Error) -> Error {
    Error::System { action: "keep the spectrogram in the temporary folder", cause }
}

struct Reader {
    plan: Arc<Plan>,
    sender: SyncSender<Message>,
}

impl Reader {
    fn send(&self, message: Message) -> Result<(), Error> {
        self.sender.send(message).map_err(|_| Error::Cancelled)
    }

    fn read(&self, input: Audio) -> Result<Summary, Error> {
        let stream = input.open();
        self.send(Message::Opened { length: stream.as_ref().ok().and_then(AudioStream::duration_hint) })?;
        let mut stream = stream?;
        let samples = if self.plan.options.detect_speech {
            self.cut(&mut stream)?
        } else {
            self.keep_whole(&mut stream)?
        };
        Ok(Summary { duration: samples as f64 / SAMPLE_RATE as f64, warnings: stream.take_warnings() })
    }

    /// The stretches to transcribe, in units of which a second has `rate`.
    fn clips(&self, rate: f64) -> Vec<Range<usize>> {
        let (times, at) =
            (&self.plan.options.clip_timestamps, |time: &f64| (time * rate).round_ties_even() as usize);
        let times = if times.is_empty() { &[0.0][..] } else { times };
        times.chunks(2).map(|pair| at(&pair[0])..pair.get(1).map_or(usize::MAX, at)).collect()
    }

    /// Sends the recording as one passage, and returns its length in samples.
    fn keep_whole(&self, stream: &mut AudioStream) -> Result<usize, Error> {
        let (mut mel, mut length) = (MelWriter::new(&self.plan.model.mel), 0);
        while let Some(samples) = stream.next_chunk()? {
            self.plan.check_wanted()?;
            mel.push(&samples).map_err(spool_error)?;
            length += samples.len();
        }
        let mel = mel.finish().map_err(spool_error)?;
        let clips = self
            .clips(FRAMES_PER_SECOND)
            .into_iter()
            .map(|clip| clip.start..clip.end.min(mel.frames()))
            .collect();
        self.send(Message::Passage(Passage { offset: 0.0, mel, clips, activity: None }))?;
        Ok(length)
    }

    /// Sends each stretch of speech as a passage, and returns the recording's length in samples.
    fn cut(&self, stream: &mut AudioStream) -> Result<usize, Error> {
        let mut clips =
            self.clips(SAMPLE_RATE as f64).into_iter().map(|clip| (Cutter::starting_at(clip.start), clip));
        let (mut current, mut length, mut reported) = (clips.next(), 0, 0);
        while let Some(samples) = stream.next_chunk()? {
            self.plan.check_wanted()?;
            let chunk = length..length + samples.len();
            length = chunk.end;
            while let Some((cutter, clip)) = &mut current {
                let inside = |index: usize| index.clamp(chunk.start, chunk.end) - chunk.start;
                let is_over = clip.end <= chunk.end;
                self.send_stretches(cutter.push(&samples[inside(clip.start)..inside(clip.end)], is_over))?;
                if !is_over {
                    break;
                }
                current = clips.next();
            }
            let settled = current.as_ref().map_or(length, |(cutter, _)| cutter.settled().min(length));
            if settled >= reported + QUIET_REPORT {
                self.send(Message::Quiet(settled as f64 / SAMPLE_RATE as f64))?;
                reported = settled;
            }
        }
        if let Some((mut cutter, _)) = current {
            self.send_stretches(cutter.push(&[], true))?;
        }
        Ok(length)
    }

    fn send_stretches(&self, stretches: Vec<Stretch>) -> Result<(), Error> {
        stretches.into_iter().try_for_each(|Stretch { start, samples, frames }| {
            let mut mel = MelWriter::new(&self.plan.model.mel);
            let mel = mel.push(&samples).and_then(|()| mel.finish()).map_err(spool_error)?;
            let (offset, clip) = (start as f64 / SAMPLE_RATE as f64, 0..mel.frames());
            self.send(Message::Passage(Passage { offset, mel, clips: vec![clip], activity: Some(frames) }))
        })
    }
}
