//! One passage's way through the model: window by window, and attempt by attempt at each window.

use std::ops::Range;
use std::sync::Arc;

use super::attempt::Attempt;
use super::grounding::Grounding;
use super::hallucinations::{self, Surroundings};
use super::pauses;
use super::plan::Plan;
use super::reader::{Passage, spool_error};
use super::rules::FinishSegments;
use super::segments::{self, Split, rounded};
use super::stumble::{Cut, Suspect};
use super::trial::Trial;
use super::words::{self, Window};
use crate::decode::{Completion, Request};
use crate::ops::LogProbs;
use crate::whisper::checkpoint::{FRAMES_PER_POSITION, WINDOW_FRAMES};
use crate::whisper::mel::FRAMES_PER_SECOND;
use crate::whisper::model::{Positions, Session};
use crate::{Error, Segment};

/// Text from a hotter attempt is too doubtful to prompt the next window with.
const HOTTEST_PROMPT: f32 = 0.5;
/// Seconds of detected speech after a window's last segment that are worth another window: when the model
/// broke off in a segment, and when it said that there was no more.
const LEFT_AFTER_BREAK: f64 = 0.2;
const LEFT_AFTER_CLOSE: f64 = 1.5;
/// The fewest frames that a window advances by when times are corrected.
const LEAST_ADVANCE: usize = 50;

pub(super) struct Walk {
    pub(super) passage: Passage,
    pub(super) slot: usize,
    /// Its place among its recording's passages.
    pub(super) number: usize,
    pub(super) language: Option<usize>,
    /// The tokens that the next prompt is taken from.
    pub(super) history: Vec<u32>,
    seek: usize,
    last_speech: f64,
    last_end: f64,
    trial: Trial,
    /// The frames that the slot holds, and whether their padding is folded.
    encoded: Option<(Range<usize>, bool)>,
}

impl Walk {
    pub(super) fn new(passage: Passage, slot: usize, number: usize, history: Vec<u32>) -> Self {
        let (last_speech, last_end) = (passage.offset, passage.offset);
        Self {
            passage,
            slot,
            number,
            language: None,
            history,
            seek: 0,
            last_speech,
            last_end,
            trial: Trial::default(),
            encoded: None,
        }
    }

    /// The mel frames of the current window, or `None` when the passage is done.
    pub(super) fn window(&self) -> Option<Range<usize>> {
        let clip = self.passage.clips.iter().find(|clip| clip.end > self.seek.max(clip.start))?;
        let start = self.seek.max(clip.start);
        Some(start..clip.end.min(start + WINDOW_FRAMES))
    }

    /// The time up to which its segments are final.
    pub(super) fn reached(&self) -> f64 {
        self.passage.time(self.window().map_or(self.passage.mel.frames(), |window| window.start))
    }

    /// Puts `frames` into the slot, unless they are there already.
    pub(super) fn encode(
        &mut self,
        plan: &Plan,
        session: &mut Session,
        frames: Range<usize>,
    ) -> Result<(), Error> {
        let folds = plan.options.fold_padding && !self.trial.unfolded;
        let positions = if folds { Positions::folded(frames.len()) } else { Positions::all() };
        let wanted = Some((frames.clone(), positions.is_folded()));
        if self.encoded != wanted {
            session.encode(
                self.slot,
                &self.passage.mel.read(frames.start, frames.len()).map_err(spool_error)?,
                &positions,
            )?;
            self.encoded = wanted;
        }
        Ok(())
    }

    /// The next attempt at the current window.
    pub(super) fn request(&self, plan: &Plan, window: &Range<usize>) -> Request {
        let (prompt, temperature) = (plan.prompt(self.language, &self.history), self.trial.temperature(plan));
        let mut params = plan.options.sampling(temperature);
        // By the window's place in its recording, so that the batch has no say in the draws.
        params.seed = [self.number, self.seek, self.trial.failed]
            .iter()
            .fold(params.seed, |seed, &part| seed.wrapping_mul(1_000_003).wrapping_add(part as u64));
        // The last token is never fed back, so it needs no position.
        params.max_length =
            Some(plan.max_length().min(plan.model.config.sizes.max_target_positions + 1 - prompt.len()));
        (params.end_id, params.log_probs) = (Some(plan.model.tokens.end), LogProbs::Vocabulary);
        let mut rules = plan.rules.clone();
        if let Some(frame) = self.passage.last_frame_with_speech_left(LEFT_AFTER_BREAK, window.end) {
            let zero = plan.model.tokens.first_timestamp();
            let steps = frame.saturating_sub(window.start) / FRAMES_PER_POSITION;
            rules.push(Arc::new(FinishSegments {
                end: plan.model.tokens.end,
                before_speech_ends: zero..zero + steps as u32,
            }));
        }
        Request {
            prompt,
            params,
            search: plan.options.search(temperature),
            length_penalty: plan.options.length_penalty,
            steering: self.trial.steering(plan),
            rules,
        }
    }

    fn for_words(&self, window: &Range<usize>) -> Window {
        let Self { slot, language, last_speech, .. } = *self;
        Window { slot, language, start: self.passage.time(window.start), frames: window.len(), last_speech }
    }

    /// Takes in what the decoder made of the current window. Returns its segments, or none if it is to be tried again.
    pub(super) fn settle(
        &mut self,
        plan: &Plan,
        session: &mut Session,
        completion: Completion,
    ) -> Result<Option<Vec<Segment>>, Error> {
        let Some(window) = self.window() else { return Ok(None) };
        let (hearing, voice) = (session.hearing(self.slot), self.passage.voice(window.clone()));
        let mut attempt = Attempt::new(plan, completion, self.trial.temperature(plan), hearing, voice);
        let is_folded = self.encoded.as_ref().is_some_and(|&(_, is_folded)| is_folded);
        let (suspect, mut words) =
            (Suspect { plan, passage: &self.passage, window: &window, is_folded }, Vec::new());
        if attempt.needs_grounding(plan) || self.trial.is_second_opinion() || suspect.may_stumble(&attempt) {
            words = words::find_words(plan, session, &self.for_words(&window), &attempt.tokens)?;
            attempt.grounding = Grounding::of(&words);
        }
        if let Some(Cut { frame, kept }) = suspect.cut(&attempt, &words) {
            self.passage.cut_at(frame);
            self.trial = Trial::default();
            let Some(kept) = kept else { return Ok(None) };
            attempt.close_after(plan, kept, frame - window.start);
            return self.accept(plan, session, window.start..frame, &attempt).map(Some);
        }
        self.trial
            .judge(plan, attempt, is_folded)
            .map(|kept| self.accept(plan, session, window, &kept))
            .transpose()
    }

    /// Turns the kept attempt into segments, and moves on to the next window.
    fn accept(
        &mut self,
        plan: &Plan,
        session: &mut Session,
        window: Range<usize>,
        attempt: &Attempt,
    ) -> Result<Vec<Segment>, Error> {
        self.trial = Trial::default();
        if attempt.is_silence(plan) {
            self.seek = window.end;
            return Ok(Vec::new());
        }
        let options = &plan.options;
        let mut split = segments::split(&attempt.tokens, plan.model.tokens.first_timestamp(), window.len());
        if options.stop_loops && attempt.was_cut_off() && split.unfinished.is_none() {
            self.break_off(plan, session, &window, attempt, &mut split)?;
        }
        let mut segments = self.segments(plan, &window, attempt, &split);
        let mut next = self.resume_point(&window, &split);
        if options.word_timestamps {
            words::add_words(plan, session, &self.for_words(&window), &mut segments)?;
            next = self.resume_by_words(plan, &window, &split, &mut segments).unwrap_or(next);
        }
        if window.len() < WINDOW_FRAMES {
            // A timestamp in the padding must not carry over into the next clip.
            next = next.min(window.end);
        }
        self.seek =
            next.max(window.start + if options.correct_times { LEAST_ADVANCE.min(window.len()) } else { 1 });

        if options.correct_times {
            segments.retain(|segment| !segment.text.trim().is_empty());
            if let Some(activity) = self.passage.activity.as_ref().filter(|_| options.word_timestamps) {
                pauses::exclude(&mut segments, &pauses::find(activity, self.passage.offset));
            }
            segments::confine(
                &mut segments,
                self.last_end.max(self.passage.time(window.start))..self.passage.time(window.end),
            );
            self.last_end = segments.last().map_or(self.last_end, |segment| segment.end);
        } else {
            for segment in segments
                .iter_mut()
                .filter(|segment| segment.start == segment.end || segment.text.trim().is_empty())
            {
                (segment.text, segment.tokens, segment.words) =
                    (String::new(), Vec::new(), segment.words.as_ref().map(|_| Vec::new()));
            }
        }
        self.history.extend(segments.iter().flat_map(|segment| &segment.tokens));
        let is_usable = options.condition_on_previous_text && attempt.temperature <= HOTTEST_PROMPT;
        self.history
            .drain(..self.history.len().saturating_sub(if is_usable { plan.prompt_room() } else { 0 }));
        Ok(segments)
    }

    /// Has the next window start where text that was cut off ends. With no timestamp there, its last word tells.
    fn break_off(
        &self,
        plan: &Plan,
        session: &mut Session,
        window: &Range<usize>,
        attempt: &Attempt,
        split: &mut Split,
    ) -> Result<(), Error> {
        let Some((_, frames)) = split.pieces.last_mut() else { return Ok(()) };
        if !split.is_closed {
            let words = words::find_words(plan, session, &self.for_words(window), &attempt.tokens)?;
            let seconds = words.last().map(|word| word.end - self.passage.time(window.start));
            frames.end = seconds.map_or(frames.end, |seconds| (seconds * FRAMES_PER_SECOND) as usize);
        }
        split.unfinished = Some(frames.end);
        Ok(())
    }

    fn segments(&self, plan: &Plan, window: &Range<usize>, attempt: &Attempt, split: &Split) -> Vec<Segment> {
        let tokens = &plan.model.tokens;
        let segment = |(span, frames): &(Range<usize>, Range<usize>)| Segment {
            id: 0,
            seek: (self.passage.time(window.start) * FRAMES_PER_SECOND).round() as usize,
            start: rounded(self.passage.time(window.start + frames.start)),
            end: rounded(self.passage.time(window.start + frames.end)),
            text: tokens.decode(&attempt.tokens[span.clone()]),
            tokens: attempt.tokens[span.clone()].to_vec(),
            temperature: attempt.temperature,
            avg_logprob: attempt.avg_logprob,
            compression_ratio: attempt.compression_ratio,
            no_speech_prob: attempt.hearing.no_speech,
            language: tokens.language_code(self.language).to_owned(),
            words: None,
        };
        split.pieces.iter().map(segment).collect()
    }

    /// The frame at which the next window starts, going by the timestamps and the speech detector.
    fn resume_point(&self, window: &Range<usize>, split: &Split) -> usize {
        let written =
            window.start + split.unfinished.or(split.pieces.last().map(|piece| piece.1.end)).unwrap_or(0);
        let least = if split.unfinished.is_some() { LEFT_AFTER_BREAK } else { LEFT_AFTER_CLOSE };
        let goes_on = self
            .passage
            .voice(written..window.end)
            .map_or(split.unfinished.is_some(), |left| left.seconds >= least);
        if goes_on { written } else { window.end }
    }

    /// The same going by the words, where they have something to say. It drops segments that look invented.
    fn resume_by_words(
        &mut self,
        plan: &Plan,
        window: &Range<usize>,
        split: &Split,
        segments: &mut Vec<Segment>,
    ) -> Option<usize> {
        let passage = &self.passage;
        let frame = |time: f64| ((time - passage.offset) * FRAMES_PER_SECOND).round_ties_even() as usize;
        let last_word_end = |segments: &[Segment]| {
            let word = segments.iter().flat_map(|segment| segment.words.iter().flatten()).last();
            word.map(|word| word.end).or(segments.last().map(|segment| segment.end))
        };
        let around = Surroundings {
            window: passage.time(window.start)..passage.time(window.end),
            padded_end: passage.time(window.start + WINDOW_FRAMES),
            passage_end: passage.time(passage.mel.frames()),
            last_speech: self.last_speech,
        };
        // With a speech detector, asking for words must not change the windows, and so the text.
        let broke_off = !split.is_closed && passage.activity.is_none();
        let mut resume = last_word_end(segments).filter(|&end| broke_off && end > around.window.start);
        if let Some(threshold) = plan.options.hallucination_silence_threshold {
            resume =
                resume.map(|end| if around.padded_end - end > threshold { end } else { around.window.end });
            resume = hallucinations::drop_invented(segments, &around, threshold).or(resume);
        }
        self.last_speech = last_word_end(segments).unwrap_or(self.last_speech);
        resume.map(frame)
    }
}
