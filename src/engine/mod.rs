//! Runs one model for any number of jobs. A job is one call's recordings, with its own options and events.
//!
//! Each job has threads that read its audio. The engine's own thread turns the [`Scheduler`], which lends the
//! batch's slots to the jobs' windows and steps them all together.

mod events;
mod inputs;
mod job;
mod reader;
mod runner;
mod scheduler;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use flume::{Receiver, Sender};
use rayon::ThreadPool;

pub use events::Events;

use self::job::TranscriptionJob;
use self::runner::WhisperRunner;
use self::scheduler::Scheduler;
use crate::transcribe::{Goal, MAX_ROWS, OptionalDetector, Settings, SteeringCache, default_batch_size};
use crate::whisper::model::Whisper;
use crate::{Audio, Error, Options};

/// How often cancellation is looked for while every job is waiting.
const POLL: Duration = Duration::from_millis(50);

/// The handle on the engine's thread, which ends when this is dropped.
pub(crate) struct Engine {
    pub(crate) model: Arc<Whisper>,
    pub(crate) pool: Arc<ThreadPool>,
    detector: Arc<OptionalDetector>,
    steering: SteeringCache,
    /// `None` only while this is being dropped.
    link: Option<(Sender<TranscriptionJob>, JoinHandle<()>)>,
}

impl Engine {
    pub(crate) fn start(
        model: Arc<Whisper>,
        detector: OptionalDetector,
        pool: Arc<ThreadPool>,
    ) -> Result<Arc<Self>, Error> {
        let (sender, submitted) = flume::unbounded();
        let runner = WhisperRunner::new(Arc::clone(&model));
        let (scheduler, own_pool) =
            (Scheduler::new(runner, default_batch_size(&model, 1), MAX_ROWS), Arc::clone(&pool));
        let thread = thread::Builder::new()
            .name("rushlight-engine".into())
            .spawn(move || serve(scheduler, &submitted, &own_pool))
            .map_err(|cause| Error::System { action: "start the engine's thread", cause })?;
        Ok(Arc::new(Self {
            model,
            pool,
            detector: Arc::new(detector),
            steering: SteeringCache::default(),
            link: Some((sender, thread)),
        }))
    }

    pub(crate) fn submit(
        self: &Arc<Self>,
        inputs: Vec<Audio>,
        options: &Options,
        goal: Goal,
    ) -> Result<Events, Error> {
        let settings = Settings::new(&self.model, &self.detector, options, goal, &self.steering)?;
        let (sender, thread) = self.link.as_ref().ok_or_else(has_stopped)?;
        let (job, outlet) =
            TranscriptionJob::start(settings, inputs, thread.thread(), self.pool.current_num_threads())?;
        sender.send(job).map_err(|_| has_stopped())?;
        self.wake();
        Ok(Events::new(outlet, Arc::clone(self)))
    }

    fn wake(&self) {
        self.link.iter().for_each(|(_, thread)| thread.thread().unpark());
    }
}

fn has_stopped() -> Error {
    Error::broken("the engine has stopped")
}

/// Works while there is work, and sleeps until it is woken by a new job, more audio or room for events.
fn serve(
    mut scheduler: Scheduler<TranscriptionJob>,
    submitted: &Receiver<TranscriptionJob>,
    pool: &ThreadPool,
) {
    while !submitted.is_disconnected() {
        pool.install(|| {
            loop {
                submitted.try_iter().for_each(|job| scheduler.submit(job));
                if !scheduler.turn() {
                    break;
                }
            }
        });
        if scheduler.is_empty() { thread::park() } else { thread::park_timeout(POLL) }
    }
}

impl Drop for Engine {
    /// Waits for the pass that is under way, so that the model's memory is free afterwards.
    fn drop(&mut self) {
        let Some((sender, thread)) = self.link.take() else { return };
        drop(sender);
        thread.thread().unpark();
        // Waking an async task may drop it, and the last handle with it, on a thread that the engine is using.
        if self.pool.current_thread_index().is_none() && thread::current().id() != thread.thread().id() {
            let _ = thread.join();
        }
    }
}
