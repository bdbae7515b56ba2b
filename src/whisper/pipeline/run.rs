//! Keeps the batch full: takes passages from the reader, steps the decoder, and settles windows as they end.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::language;
use super::ledger::Ledger;
use super::plan::Plan;
use super::reader::{self, Message, Passage};
use super::walk::Walk;
use crate::decode::{Batch, Completion, DecodeError};
use crate::ops::{Sampler, SamplerConfig};
use crate::whisper::checkpoint::WINDOW_FRAMES;
use crate::whisper::model::{Session, Whisper};
use crate::whisper::{Event, Options};
use crate::{Audio, Error};

/// How often cancellation is looked for while a pipe is silent.
const POLL: Duration = Duration::from_millis(50);
/// The first windows are decoded once encoding has taken this long, so that text appears before the batch is full.
const FIRST_BATCH: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Stage {
    Audio,
    Encoder,
    Language,
    Decoder,
    Segments,
}

const STAGE_NAMES: [&str; 5] =
    ["waiting for audio", "encoder", "language detection", "decoder", "checks and words"];

#[derive(Default)]
struct Profile([Duration; STAGE_NAMES.len()]);

impl Profile {
    fn time<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0[stage as usize] += start.elapsed();
        result
    }
}

pub(crate) struct Run {
    plan: Arc<Plan>,
    pool: Arc<ThreadPool>,
    inputs: usize,
    messages: Receiver<Message>,
    /// The input that the reader's messages are about.
    reading: usize,
    /// A passage that has no slot yet. No further message is taken until it has.
    waiting: Option<Passage>,
    /// For each slot, the walk in it and the input that it belongs to.
    walks: Vec<Option<(usize, Walk)>>,
    ledger: Ledger,
    session: Session,
    batch: Batch,
    language_sampler: Sampler,
    profile: Profile,
    has_settled: bool,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.plan.abandoned.cancel();
    }
}

impl Run {
    pub(crate) fn start(
        model: &Arc<Whisper>,
        pool: &Arc<ThreadPool>,
        inputs: Vec<Audio>,
        options: &Options,
    ) -> Result<Self, Error> {
        let plan = Arc::new(Plan::new(model, options)?);
        let rows = plan.batch_size * options.rows();
        let (vocabulary, device) = (model.config.sizes.vocab_size, model.backend.device());
        Ok(Self {
            pool: Arc::clone(pool),
            inputs: inputs.len(),
            reading: 0,
            waiting: None,
            walks: (0..plan.batch_size).map(|_| None).collect(),
            ledger: Ledger::default(),
            session: Session::new(Arc::clone(model), plan.batch_size, rows)?,
            // A sampler sizes itself by the pool that it is made in, and outside one it would start rayon's global pool.
            batch: pool.install(|| Batch::new(rows, vocabulary, plan.max_length(), device))?,
            language_sampler: pool.install(|| Sampler::new(&SamplerConfig::new(1, vocabulary, 1), device))?,
            profile: Profile::default(),
            has_settled: false,
            messages: reader::spawn(Arc::clone(&plan), inputs)?,
            plan,
        })
    }

    pub(crate) fn profile(&self) -> Vec<(&'static str, Duration)> {
        STAGE_NAMES.into_iter().zip(self.profile.0).collect()
    }

    /// Works until there is something to report. `None` is the end.
    pub(crate) fn next_event(&mut self) -> Result<Option<Event>, Error> {
        while self.ledger.finished < self.inputs {
            self.plan.check_wanted()?;
            if let Some(event) = self.ledger.next_event(&self.plan) {
                return Ok(Some(event));
            }
            if self.batch.is_empty() && self.waiting.is_none() {
                self.wait_for_audio()?;
            } else {
                Arc::clone(&self.pool).install(|| self.decode_a_window())?;
            }
        }
        Ok(None)
    }

    fn wait_for_audio(&mut self) -> Result<(), Error> {
        match self.profile.time(Stage::Audio, || self.messages.recv_timeout(POLL)) {
            Ok(message) => self.note(message),
            Err(RecvTimeoutError::Timeout) => {}
            Err(cause) => {
                return Err(Error::System {
                    action: "hear from the audio thread",
                    cause: std::io::Error::other(cause),
                });
            }
        }
        Ok(())
    }

    fn note(&mut self, message: Message) {
        match message {
            Message::Opened { length } => {
                let is_history = !self.plan.options.carry_initial_prompt;
                self.reading = self
                    .ledger
                    .open(length, self.plan.initial_prompt.iter().copied().filter(|_| is_history).collect());
            }
            Message::Passage(passage) => self.waiting = Some(passage),
            Message::Quiet(time) => self.ledger.recording(self.reading).add_quiet(time),
            Message::Closed(result) => self.ledger.recording(self.reading).close(result),
        }
    }

    /// Steps the batch, filling free slots on the way, until a window ends.
    fn decode_a_window(&mut self) -> Result<(), Error> {
        loop {
            self.plan.check_wanted()?;
            let is_overdue = !self.has_settled && self.profile.0[Stage::Encoder as usize] > FIRST_BATCH;
            if (!is_overdue || self.batch.is_empty()) && self.admit_one()? {
                continue;
            }
            let ended = self.profile.time(Stage::Decoder, || self.batch.step(&mut self.session))?;
            if self.batch.is_empty() || !ended.is_empty() {
                return ended.into_iter().try_for_each(|(slot, completion)| self.settle(slot, completion));
            }
        }
    }

    /// Starts on the next passage if it has come and there is room for it.
    fn admit_one(&mut self) -> Result<bool, Error> {
        while self.waiting.is_none()
            && let Ok(message) = self.messages.try_recv()
        {
            self.note(message);
        }
        let (Some(slot), true) = (self.walks.iter().position(Option::is_none), self.waiting.is_some()) else {
            return Ok(false);
        };
        let recording = self.ledger.recording(self.reading);
        let needs_earlier_text = self.plan.options.condition_on_previous_text && recording.is_busy();
        let Some(passage) = self.waiting.take_if(|_| !needs_earlier_text) else { return Ok(false) };
        if recording.failure.is_none() {
            let number = recording.add_passage(passage.offset);
            let mut walk = Walk::new(passage, slot, number, std::mem::take(&mut recording.history));
            self.choose_language(self.reading, &mut walk)?;
            self.attempt_next(self.reading, walk)?;
        }
        Ok(true)
    }

    fn choose_language(&mut self, input: usize, walk: &mut Walk) -> Result<(), Error> {
        let (plan, evidence) = (&*self.plan, &mut self.ledger.recording(input).evidence);
        let per_window = plan.options.language_per_window;
        walk.language = plan.language.or(evidence.language());
        if plan.detection.is_none() || (evidence.is_enough() && !per_window) {
            return Ok(());
        }
        // With no speech detector it is the recording's first 30 s, padded with silence, as in openai-whisper.
        let frames =
            if per_window || plan.options.detect_speech { walk.window() } else { Some(0..WINDOW_FRAMES) };
        let Some(frames) = frames else { return Ok(()) };
        self.profile.time(Stage::Encoder, || walk.encode(plan, &mut self.session, frames.clone()))?;
        let detect = || language::detect(plan, &mut self.session, &mut self.language_sampler, walk.slot);
        let probabilities = self.profile.time(Stage::Language, detect)?;
        evidence.add(&probabilities, self.session.hearing(walk.slot), walk.passage.voice(frames));
        walk.language = if per_window { language::likeliest(&probabilities) } else { evidence.language() };
        Ok(())
    }

    /// Puts the walk's next attempt into the batch or, if it has none, closes its entry.
    fn attempt_next(&mut self, input: usize, mut walk: Walk) -> Result<(), Error> {
        let recording = self.ledger.recording(input);
        recording.entry(walk.number).reached = walk.reached();
        let Some(window) = walk.window().filter(|_| recording.failure.is_none()) else {
            recording.entry(walk.number).is_done = true;
            if self.plan.options.condition_on_previous_text {
                recording.history = walk.history;
            }
            return Ok(());
        };
        self.profile.time(Stage::Encoder, || walk.encode(&self.plan, &mut self.session, window.clone()))?;
        let slot = walk.slot;
        self.batch.add(slot, walk.request(&self.plan, &window))?;
        self.walks[slot] = Some((input, walk));
        Ok(())
    }

    fn settle(&mut self, slot: usize, completion: Result<Completion, DecodeError>) -> Result<(), Error> {
        let Some((input, mut walk)) = self.walks[slot].take() else { return Ok(()) };
        self.has_settled = true;
        let (plan, recording) = (&*self.plan, self.ledger.recording(input));
        match completion {
            Ok(completion) => {
                let settle = || walk.settle(plan, &mut self.session, completion);
                if let Some(segments) = self.profile.time(Stage::Segments, settle)? {
                    recording.entry(walk.number).segments.extend(segments);
                    if plan.options.language_per_window && !plan.options.detect_speech {
                        self.choose_language(input, &mut walk)?;
                    }
                }
            }
            Err(error) => recording.failure = recording.failure.take().or(Some(error.into())),
        }
        self.attempt_next(input, walk)
    }
}
