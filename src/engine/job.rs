//! Connects a transcription to its reader, to its events and to the scheduler.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use flume::{Receiver, Sender, TryRecvError, TrySendError};

use super::inputs::Inputs;
use super::reader;
use super::runner::{BatchState, WhisperRunner};
use super::scheduler::{Job, State};
use crate::decode::{Completion, DecodeError, Request};
use crate::transcribe::{Input, Profile, Settings, Stage, Transcription};
use crate::{Audio, Cancel, Error, Event};

/// A job with this many unread events starts no more windows.
const MAX_UNREAD_EVENTS: usize = 256;
/// The first windows are decoded once encoding has taken this long, so that text appears before the batch is full.
const FIRST_BATCH: Duration = Duration::from_secs(3);

/// The caller's end of a job. Dropping it ends the job.
pub(super) struct Outlet {
    pub(super) events: Receiver<Event>,
    /// Why `events` was closed early. It is apart from them, since they may have no room.
    pub(super) failure: Arc<Mutex<Option<Error>>>,
    pub(super) profile: Arc<Profile>,
    pub(super) cancel: Option<Cancel>,
    /// The recordings whose `Finished` events are still to be read.
    pub(super) unfinished: usize,
}

pub(super) struct TranscriptionJob {
    transcription: Transcription,
    recordings: usize,
    inputs: Inputs<Audio, Input>,
    stop_reading: Cancel,
    events: Sender<Event>,
    /// An event for which there was no room.
    unsent: Option<Event>,
    failure: Arc<Mutex<Option<Error>>>,
    has_settled: bool,
    starved_since: Option<Instant>,
}

impl TranscriptionJob {
    /// Starts reading the audio, which wakes the `engine` as it comes. The model has this many `threads`.
    pub(super) fn start(
        settings: Settings,
        audio: Vec<Audio>,
        engine: &Thread,
        threads: usize,
    ) -> Result<(Self, Outlet), Error> {
        let (recordings, stop_reading, cancel) =
            (audio.len(), Cancel::default(), settings.options.cancel.clone());
        let inputs = reader::spawn(&settings, audio, stop_reading.clone(), (engine.clone(), threads))?;
        let (transcription, (events, receiver)) =
            (Transcription::new(settings), flume::bounded(MAX_UNREAD_EVENTS));
        let (failure, profile) = (Arc::default(), Arc::clone(&transcription.profile));
        let outlet = Outlet {
            events: receiver,
            failure: Arc::clone(&failure),
            profile,
            cancel,
            unfinished: recordings,
        };
        let (unsent, has_settled, starved_since) = (None, false, None);
        Ok((
            Self {
                transcription,
                recordings,
                inputs,
                stop_reading,
                events,
                unsent,
                failure,
                has_settled,
                starved_since,
            },
            outlet,
        ))
    }

    /// Returns whether there was room for all of them.
    fn send_events(&mut self) -> bool {
        while let Some(event) = self.unsent.take().or_else(|| self.transcription.next_event()) {
            if let Err(TrySendError::Full(event)) = self.events.try_send(event) {
                self.unsent = Some(event);
                return false;
            }
        }
        true
    }
}

impl Job for TranscriptionJob {
    type Runner = WhisperRunner;

    fn size(&self) -> (usize, usize) {
        (self.transcription.settings.batch_size, self.transcription.settings.options.rows())
    }

    fn poll(&mut self) -> Result<State, Error> {
        if self.events.is_disconnected()
            || self.transcription.settings.options.cancel.iter().any(Cancel::is_cancelled)
        {
            return Err(Error::Cancelled);
        }
        if let Some(since) = self.starved_since.take() {
            self.transcription.profile.add(Stage::Audio, since.elapsed());
        }
        loop {
            if !self.send_events() {
                return Ok(State::Waiting);
            }
            if self.transcription.finished() == self.recordings {
                return Ok(State::Over);
            }
            let is_last = |input: &Input| matches!(input, Input::Closed(_));
            match self.transcription.takes_input().then(|| self.inputs.try_recv(is_last)) {
                Some(Ok(input)) => self.transcription.take_input(input),
                Some(Err(TryRecvError::Disconnected)) if self.transcription.is_idle() => {
                    return Err(Error::broken("the thread that reads the audio panicked"));
                }
                _ => break,
            }
        }
        self.starved_since = self.transcription.is_idle().then(Instant::now);
        let is_first_text_due = !self.has_settled
            && self.transcription.is_running()
            && self.transcription.profile.spent(Stage::Encoder) > FIRST_BATCH;
        Ok(if self.transcription.has_window() && !is_first_text_due { State::Ready } else { State::Waiting })
    }

    fn admit(&mut self, runner: &mut WhisperRunner, slot: usize) -> Result<bool, Error> {
        let state = runner.state()?;
        let request = self.transcription.start(&mut state.session, &mut state.language_sampler, slot)?;
        occupy(state, slot, request)
    }

    fn settle(
        &mut self,
        runner: &mut WhisperRunner,
        slot: usize,
        outcome: Result<Completion, DecodeError>,
    ) -> Result<bool, Error> {
        self.has_settled = true;
        let state = runner.state()?;
        let request = self.transcription.settle(&mut state.session, slot, outcome)?;
        occupy(state, slot, request)
    }

    fn charge(&mut self, time: Duration) {
        self.transcription.profile.add(Stage::Decoder, time);
    }

    fn preempt(&mut self) {
        self.transcription.preempt();
    }

    fn fail(self, error: Error) {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
    }
}

fn occupy(state: &mut BatchState, slot: usize, request: Option<Request>) -> Result<bool, Error> {
    Ok(request.map(|request| state.batch.add(slot, request)).transpose()?.is_some())
}

impl Drop for TranscriptionJob {
    fn drop(&mut self) {
        self.stop_reading.cancel();
    }
}
