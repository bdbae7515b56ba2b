//! Following a transcription as it goes, and stopping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::pipeline::Run;
use crate::{Error, Segment, Transcript};

/// A step of [`Transcriber::stream`](crate::Transcriber::stream). `input` counts the recordings from 0, and
/// all of one recording's events come before the next one's.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A segment is final.
    #[non_exhaustive]
    Segment {
        /// The recording.
        input: usize,
        /// The segment, as it will be in the transcript.
        segment: Segment,
    },
    /// The recording is transcribed up to a time.
    #[non_exhaustive]
    Progress {
        /// The recording.
        input: usize,
        /// Seconds done.
        done: f64,
        /// Its length in seconds, if that is known yet.
        total: Option<f64>,
    },
    /// The recording has ended, or failed. Either way the others go on.
    #[non_exhaustive]
    Finished {
        /// The recording.
        input: usize,
        /// All of it, warnings included.
        result: Result<Transcript, Error>,
    },
}

/// A transcription in progress. An `Err` item is a failure of the whole run, and is the last.
#[must_use = "nothing is transcribed until this is iterated"]
pub struct Events {
    run: Run,
    has_failed: bool,
}

impl Events {
    pub(super) fn new(run: Run) -> Self {
        Self { run, has_failed: false }
    }

    /// The time spent so far in each stage of the work. The stages' names may change between releases.
    pub fn profile(&self) -> Vec<(&'static str, Duration)> {
        self.run.profile()
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Events").finish_non_exhaustive()
    }
}

impl Iterator for Events {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let next = self.run.next_event();
        self.has_failed = next.is_err();
        next.transpose()
    }
}

/// A switch that stops every transcription whose options hold it or a clone of it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// The work stops after its current pass through the model, with [`Error::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether [`Cancel::cancel`] has been called. That cannot be undone.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
