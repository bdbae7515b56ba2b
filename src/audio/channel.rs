//! Audio that its owner pushes in pieces while it is being transcribed.

use flume::{Receiver, RecvTimeoutError, Sender};

use super::error::{AudioError, Fault, Warnings};
use super::{Block, SAMPLE_RATES, STOP_POLL, Source, stopped};
use crate::Cancel;

/// Seconds of audio that may wait for the model.
const BUFFERED_SECONDS: usize = 60;

/// Feeds the [`Audio`](crate::Audio) that [`Audio::channel`](crate::Audio::channel) made with it. Drop it to end
/// the recording.
pub struct AudioSender {
    /// Whole seconds, so that the result does not depend on the pieces' sizes.
    seconds: Sender<Vec<f32>>,
    /// Takes what is left at the end, for which `seconds` may have no room.
    remainder: Sender<Vec<f32>>,
    pending: Vec<f32>,
    rate: usize,
}

pub(super) struct Channel {
    seconds: Receiver<Vec<f32>>,
    remainder: Receiver<Vec<f32>>,
    pub(super) rate: u32,
    pub(super) stop: Cancel,
}

pub(super) fn new(rate: u32) -> (AudioSender, Channel) {
    let (seconds, remainder) = (flume::bounded(BUFFERED_SECONDS), flume::bounded(1));
    // A rate that is out of range is refused when the audio is opened.
    let second = rate.clamp(*SAMPLE_RATES.start(), *SAMPLE_RATES.end()) as usize;
    (
        AudioSender { seconds: seconds.0, remainder: remainder.0, pending: Vec::new(), rate: second },
        Channel { seconds: seconds.1, remainder: remainder.1, rate, stop: Cancel::default() },
    )
}

impl AudioSender {
    /// Adds mono samples with a full scale of ±1. It waits while a minute of audio is waiting for the model.
    pub fn push(&mut self, mut samples: &[f32]) -> Result<(), AudioError> {
        while let Some(second) = self.next_second(&mut samples)? {
            self.seconds.send(second).or(Err(AudioError::Closed))?;
        }
        Ok(())
    }

    /// [`AudioSender::push`] for async code, on any runtime. If the future is dropped, some samples may be lost.
    pub async fn push_async(&mut self, mut samples: &[f32]) -> Result<(), AudioError> {
        while let Some(second) = self.next_second(&mut samples)? {
            self.seconds.send_async(second).await.or(Err(AudioError::Closed))?;
        }
        Ok(())
    }

    /// Takes from the front of `samples` until a second is complete.
    fn next_second(&mut self, samples: &mut &[f32]) -> Result<Option<Vec<f32>>, AudioError> {
        if self.seconds.is_disconnected() {
            return Err(AudioError::Closed);
        }
        let taken;
        (taken, *samples) = samples.split_at(samples.len().min(self.rate - self.pending.len()));
        self.pending.extend_from_slice(taken);
        Ok((self.pending.len() == self.rate).then(|| std::mem::take(&mut self.pending)))
    }
}

impl Drop for AudioSender {
    fn drop(&mut self) {
        // It fails only if nobody is listening.
        let _ = self.remainder.try_send(std::mem::take(&mut self.pending));
    }
}

impl std::fmt::Debug for AudioSender {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("AudioSender").finish_non_exhaustive()
    }
}

impl Source for Channel {
    fn read(&mut self, block: &mut Block, _: &mut Warnings) -> Result<bool, Fault> {
        let samples = loop {
            match self.seconds.recv_timeout(STOP_POLL) {
                Ok(second) => break second,
                Err(RecvTimeoutError::Disconnected) => break self.remainder.try_recv().unwrap_or_default(),
                Err(RecvTimeoutError::Timeout) if self.stop.is_cancelled() => return Err(stopped().into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        *block = Block { rate: self.rate, planes: vec![samples] };
        Ok(block.frames() > 0)
    }

    fn duration_hint(&self) -> Option<f64> {
        None
    }
}
