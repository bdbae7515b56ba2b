//! Following a transcription as it goes.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::job::Outlet;
use super::{Engine, has_stopped};
use crate::{Cancel, Error, Event};

/// A transcription in progress, which stops when this is dropped. An `Err` item is a failure of the whole of it,
/// and is the last.
///
/// Iterate over it, or in async code call [`Events::next_async`].
#[must_use = "the transcription stops when this is dropped"]
pub struct Events {
    // It is dropped first, so that the job has been given up when the engine is asked to stop.
    outlet: Outlet,
    engine: Arc<Engine>,
}

impl Events {
    pub(super) fn new(outlet: Outlet, engine: Arc<Engine>) -> Self {
        Self { outlet, engine }
    }

    /// The next item, without blocking the thread. It works on any async runtime, and no event is lost if the
    /// future is dropped.
    ///
    /// ```
    /// # use rushlight::{Audio, Error, Event, Options, Transcriber};
    /// async fn print(transcriber: &Transcriber, audio: Audio) -> Result<(), Error> {
    ///     let mut events = transcriber.stream([audio], &Options::default())?;
    ///     while let Some(event) = events.next_async().await {
    ///         if let Event::Segment { segment, .. } = event? {
    ///             println!("{}", segment.text);
    ///         }
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub async fn next_async(&mut self) -> Option<Result<Event, Error>> {
        if self.outlet.unfinished == 0 {
            return None;
        }
        let received = self.outlet.events.recv_async().await;
        Some(self.deliver(received.ok()))
    }

    /// The time spent so far in each stage of the work. A step that was shared with other transcriptions counts
    /// in full. The stages' names may change between releases.
    pub fn profile(&self) -> Vec<(&'static str, Duration)> {
        self.outlet.profile.stages()
    }

    /// `received` is `None` if the job has gone.
    fn deliver(&mut self, received: Option<Event>) -> Result<Event, Error> {
        let Outlet { failure, cancel, unfinished, .. } = &mut self.outlet;
        // The job may have been waiting for room.
        self.engine.wake();
        let failure =
            || failure.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_else(has_stopped);
        let item = if cancel.iter().any(Cancel::is_cancelled) {
            Err(Error::Cancelled)
        } else {
            received.ok_or_else(failure)
        };
        match item {
            Ok(Event::Finished { .. }) => *unfinished -= 1,
            Ok(_) => {}
            Err(_) => *unfinished = 0,
        }
        item
    }
}

impl Iterator for Events {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.outlet.unfinished > 0).then(|| self.deliver(self.outlet.events.recv().ok()))
    }
}

impl std::fmt::Debug for Events {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Events").finish_non_exhaustive()
    }
}
