//! The model with its caches and its batch, as the scheduler drives them.

use std::sync::Arc;

use super::scheduler::Runner;
use crate::Error;
use crate::decode::{Batch, Completion, DecodeError, Request};
use crate::ops::{Sampler, SamplerConfig};
use crate::transcribe::MAX_ROWS;
use crate::whisper::model::{Session, Whisper};

pub(super) struct WhisperRunner {
    model: Arc<Whisper>,
    /// `None` while there are no jobs, so that an idle engine holds only the weights.
    state: Option<BatchState>,
}

pub(super) struct BatchState {
    pub(super) session: Session,
    pub(super) batch: Batch,
    pub(super) language_sampler: Sampler,
}

impl BatchState {
    /// Returns whether there was a request to take the slot.
    pub(super) fn occupy(&mut self, slot: usize, request: Option<Request>) -> Result<bool, Error> {
        Ok(request.map(|request| self.batch.add(slot, request)).transpose()?.is_some())
    }
}

impl WhisperRunner {
    pub(super) fn new(model: Arc<Whisper>) -> Self {
        Self { model, state: None }
    }

    /// Call it inside the model's thread pool, since a sampler sizes itself by the pool that it is made in.
    pub(super) fn state(&mut self) -> Result<&mut BatchState, Error> {
        let (vocabulary, device) = (self.model.config.sizes.vocab_size, self.model.backend.device());
        Ok(match &mut self.state {
            Some(state) => state,
            empty => empty.insert(BatchState {
                session: Session::new(Arc::clone(&self.model), MAX_ROWS)?,
                batch: Batch::new(MAX_ROWS, vocabulary, self.model.max_length(), device)?,
                language_sampler: Sampler::new(&SamplerConfig::new(1, vocabulary, 1), device)?,
            }),
        })
    }
}

impl Runner for WhisperRunner {
    type Outcome = Result<Completion, DecodeError>;

    fn step(&mut self) -> Result<Vec<(usize, Self::Outcome)>, Error> {
        let BatchState { session, batch, .. } = self.state()?;
        Ok(batch.step(session)?)
    }

    fn remove(&mut self, slot: usize) {
        self.state.iter_mut().for_each(|state| state.batch.remove(slot));
    }

    fn reset(&mut self) {
        self.state = None;
    }
}
