//! Reads a job's recordings on several threads, and hands their messages out in the recordings' order.

use std::collections::VecDeque;
use std::{thread, vec};

use flume::{Receiver, Sender, TryRecvError};

use crate::Error;

/// Messages of one recording that may wait for the model. Few are needed, since reading is far faster than encoding.
const READ_AHEAD: usize = 6;

pub(super) struct Inputs<Recording, Message> {
    waiting: vec::IntoIter<Recording>,
    /// The first thread that is free takes the next of these.
    orders: Sender<(Recording, Sender<Message>)>,
    /// The messages of each recording that has been ordered and not handed out whole.
    ordered: VecDeque<Receiver<Message>>,
}

impl<Recording: Send + 'static, Message: Send + 'static> Inputs<Recording, Message> {
    /// The threads end when this has been dropped and `read` has returned.
    pub(super) fn spawn(
        recordings: Vec<Recording>,
        threads: usize,
        read: impl Fn(Recording, Sender<Message>) + Clone + Send + 'static,
    ) -> Result<Self, Error> {
        let (orders, taken) = flume::unbounded();
        for _ in 0..threads.min(recordings.len()) {
            let (taken, read) = (taken.clone(), read.clone());
            let work = move || taken.iter().for_each(|(recording, sender)| read(recording, sender));
            let spawned = thread::Builder::new().name("rushlight-audio".into()).spawn(work);
            spawned.map_err(|cause| Error::System { action: "start the audio thread", cause })?;
        }
        let mut inputs = Self { waiting: recordings.into_iter(), orders, ordered: VecDeque::new() };
        // One more than the threads, so that none is idle while the first recording is handed out.
        (0..=threads).for_each(|_| inputs.order_next());
        Ok(inputs)
    }

    fn order_next(&mut self) {
        let Some(recording) = self.waiting.next() else { return };
        let (sender, receiver) = flume::bounded(READ_AHEAD);
        // With no thread left to take it, the receiver is disconnected.
        let _ = self.orders.send((recording, sender));
        self.ordered.push_back(receiver);
    }

    /// It is disconnected after the last recording, and after one that ends with no message that `is_last`.
    pub(super) fn try_recv(&mut self, is_last: impl Fn(&Message) -> bool) -> Result<Message, TryRecvError> {
        let message = self.ordered.front().ok_or(TryRecvError::Disconnected)?.try_recv()?;
        if is_last(&message) {
            self.ordered.pop_front();
            self.order_next();
        }
        Ok(message)
    }
}
