//! Audio that its owner pushes in pieces while it is being transcribed.

use std::mem;

use flume::{Receiver, RecvTimeoutError, Sender};

use super::error::{AudioError, Fault, Warnings};
use super::{Block, PIECES_PER_SECOND, SAMPLE_RATES, STOP_POLL, Source, piece_frames, stopped};
use crate::Cancel;

/// Seconds of audio that may wait for the model.
const BUFFERED_SECONDS: usize = 60;

/// Feeds the [`Audio`](crate::Audio) that [`Audio::channel`](crate::Audio::channel) made with it. Drop it to end
/// the recording.
pub struct AudioSender {
    pieces: Sender<Piece>,
    /// Takes what is left at the end, for which `pieces` may have no room.
    remainder: Sender<Vec<f32>>,
    pending: Vec<f32>,
    piece_frames: usize,
}

struct Piece {
    samples: Vec<f32>,
    ends_utterance: bool,
}

pub(super) struct Channel {
    pieces: Receiver<Piece>,
    remainder: Receiver<Vec<f32>>,
    ends_utterance: bool,
    pub(super) rate: u32,
    pub(super) stop: Cancel,
}

pub(super) fn new(rate: u32) -> (AudioSender, Channel) {
    let (pieces, remainder) = (flume::bounded(BUFFERED_SECONDS * PIECES_PER_SECOND), flume::bounded(1));
    // A rate that is out of range is refused when the audio is opened.
    let piece_frames = piece_frames(rate.clamp(*SAMPLE_RATES.start(), *SAMPLE_RATES.end()));
    (
        AudioSender { pieces: pieces.0, remainder: remainder.0, pending: Vec::new(), piece_frames },
        Channel {
            pieces: pieces.1,
            remainder: remainder.1,
            ends_utterance: false,
            rate,
            stop: Cancel::default(),
        },
    )
}

impl AudioSender {
    /// Adds mono samples with a full scale of ±1. It waits while a minute of audio is waiting for the model.
    pub fn push(&mut self, mut samples: &[f32]) -> Result<(), AudioError> {
        while let Some(piece) = self.next_piece(&mut samples)? {
            self.pieces.send(piece).or(Err(AudioError::Closed))?;
        }
        Ok(())
    }

    /// [`AudioSender::push`] for async code, on any runtime. If the future is dropped, some samples may be lost.
    pub async fn push_async(&mut self, mut samples: &[f32]) -> Result<(), AudioError> {
        while let Some(piece) = self.next_piece(&mut samples)? {
            self.pieces.send_async(piece).await.or(Err(AudioError::Closed))?;
        }
        Ok(())
    }

    /// Makes all that has been pushed final in a live transcription, without waiting for a pause. One
    /// [`LiveEvent::UtteranceEnded`](crate::LiveEvent::UtteranceEnded) answers each call, even if nothing was said.
    /// Other transcriptions ignore it. It waits as a push does.
    pub fn end_utterance(&mut self) -> Result<(), AudioError> {
        let piece = self.take_pending(true);
        self.pieces.send(piece).or(Err(AudioError::Closed))
    }

    /// [`AudioSender::end_utterance`] for async code, on any runtime.
    pub async fn end_utterance_async(&mut self) -> Result<(), AudioError> {
        let piece = self.take_pending(true);
        self.pieces.send_async(piece).await.or(Err(AudioError::Closed))
    }

    /// Takes from the front of `samples` until a piece is complete.
    fn next_piece(&mut self, samples: &mut &[f32]) -> Result<Option<Piece>, AudioError> {
        if self.pieces.is_disconnected() {
            return Err(AudioError::Closed);
        }
        let taken;
        (taken, *samples) = samples.split_at(samples.len().min(self.piece_frames - self.pending.len()));
        self.pending.extend_from_slice(taken);
        Ok((self.pending.len() == self.piece_frames).then(|| self.take_pending(false)))
    }

    fn take_pending(&mut self, ends_utterance: bool) -> Piece {
        Piece { samples: mem::take(&mut self.pending), ends_utterance }
    }
}

impl Drop for AudioSender {
    fn drop(&mut self) {
        // It fails only if nobody is listening.
        let _ = self.remainder.try_send(mem::take(&mut self.pending));
    }
}

impl std::fmt::Debug for AudioSender {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("AudioSender").finish_non_exhaustive()
    }
}

impl Source for Channel {
    fn read(&mut self, block: &mut Block, _: &mut Warnings) -> Result<bool, Fault> {
        let Piece { samples, ends_utterance } = loop {
            match self.pieces.recv_timeout(STOP_POLL) {
                Ok(piece) => break piece,
                Err(RecvTimeoutError::Disconnected) => {
                    break Piece {
                        samples: self.remainder.try_recv().unwrap_or_default(),
                        ends_utterance: false,
                    };
                }
                Err(RecvTimeoutError::Timeout) if self.stop.is_cancelled() => return Err(stopped().into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        (*block, self.ends_utterance) =
            (Block { rate: self.rate, planes: vec![samples], centre: None }, ends_utterance);
        Ok(block.frames() > 0 || ends_utterance)
    }

    fn duration_hint(&self) -> Option<f64> {
        None
    }

    fn ends_utterance(&self) -> bool {
        self.ends_utterance
    }
}
