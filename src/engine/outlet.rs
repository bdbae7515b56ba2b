//! The bounded queue between a job and the caller who reads its events.

use std::sync::{Arc, Mutex, PoisonError};

use flume::{Receiver, Sender, TrySendError};

use super::has_stopped;
use crate::{Cancel, Error};

/// A job with this many unread events starts no more windows.
const MAX_UNREAD_EVENTS: usize = 256;

/// Why the queue was closed early. It is apart from the events, since they may have no room.
type Failure = Arc<Mutex<Option<Error>>>;

/// The job's end.
pub(super) struct Inlet<E> {
    events: Sender<E>,
    /// An event for which there was no room.
    unsent: Option<E>,
    failure: Failure,
    cancel: Option<Cancel>,
}

/// The caller's end. Dropping it ends the job.
pub(super) struct Outlet<E> {
    pub(super) events: Receiver<E>,
    failure: Failure,
    cancel: Option<Cancel>,
}

pub(super) fn new<E>(cancel: Option<Cancel>) -> (Inlet<E>, Outlet<E>) {
    let ((sender, receiver), failure) = (flume::bounded(MAX_UNREAD_EVENTS), Failure::default());
    (
        Inlet { events: sender, unsent: None, failure: Arc::clone(&failure), cancel: cancel.clone() },
        Outlet { events: receiver, failure, cancel },
    )
}

impl<E> Inlet<E> {
    pub(super) fn check_wanted(&self) -> Result<(), Error> {
        let is_unwanted = self.events.is_disconnected() || self.cancel.iter().any(Cancel::is_cancelled);
        if is_unwanted { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Sends all that `next` gives. Returns whether there was room for it.
    pub(super) fn send_all(&mut self, mut next: impl FnMut() -> Option<E>) -> bool {
        while let Some(event) = self.unsent.take().or_else(&mut next) {
            if let Err(TrySendError::Full(event)) = self.events.try_send(event) {
                self.unsent = Some(event);
                return false;
            }
        }
        true
    }

    pub(super) fn fail(&self, error: Error) {
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
    }
}

impl<E> Outlet<E> {
    /// What the caller gets for an event that was `received`, or for `None` if the job has gone.
    pub(super) fn item(&self, received: Option<E>) -> Result<E, Error> {
        if self.cancel.iter().any(Cancel::is_cancelled) {
            return Err(Error::Cancelled);
        }
        let failure = || self.failure.lock().unwrap_or_else(PoisonError::into_inner).take();
        received.ok_or_else(|| failure().unwrap_or_else(has_stopped))
    }
}
