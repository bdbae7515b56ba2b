//! One decoding of a window, and the checks that it must pass.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::grounding::Grounding;
use super::plan::Plan;
use super::rules::LoopGuard;
use super::speech::Voice;
use crate::decode::{Completion, Stop};
use crate::whisper::checkpoint::FRAMES_PER_POSITION;
use crate::whisper::model::Hearing;

/// The mean log-probability above which text is fluent.
const FLUENT: f32 = -0.6;
/// Even slow speech gives more text tokens than this in a second.
const SLOWEST_SPEECH: f64 = 1.0;

pub(super) struct Attempt {
    pub(super) tokens: Vec<u32>,
    pub(super) temperature: f32,
    pub(super) avg_logprob: f32,
    pub(super) compression_ratio: f32,
    pub(super) hearing: Hearing,
    pub(super) grounding: Grounding,
    voice: Option<Voice>,
    /// It has text, but only marks, such as the dots and notes that the model writes for music.
    is_wordless: bool,
    stop: Stop,
}

fn compression_ratio(text: &str) -> f32 {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    compressed.map_or(0.0, |compressed| text.len() as f32 / compressed.len() as f32)
}

impl Attempt {
    pub(super) fn new(
        plan: &Plan,
        completion: Completion,
        temperature: f32,
        hearing: Hearing,
        voice: Option<Voice>,
    ) -> Self {
        let Completion { mut tokens, log_prob, stop, .. } = completion;
        let avg_logprob = log_prob / (tokens.len() + 1) as f32;
        let text = plan.model.tokens.decode(&tokens);
        let compression_ratio = compression_ratio(text.trim());
        let is_wordless = !text.trim().is_empty() && !text.chars().any(char::is_alphanumeric);
        if stop == Stop::GivenUp {
            tokens.truncate(
                LoopGuard { end: plan.model.tokens.end }.length_before_repeats(&tokens).unwrap_or(usize::MAX),
            );
        }
        Self {
            tokens,
            temperature,
            avg_logprob,
            compression_ratio,
            hearing,
            grounding: Grounding::Unknown,
            voice,
            is_wordless,
            stop,
        }
    }

    /// Makes it the attempt at a window of only `frames`, which hold its first `text_tokens`.
    pub(super) fn close_after(&mut self, plan: &Plan, text_tokens: usize, frames: usize) {
        let tokens = &plan.model.tokens;
        let mut left = text_tokens;
        self.tokens.retain(|&id| {
            let is_kept = left > 0;
            left -= usize::from(is_kept && id < tokens.end);
            is_kept
        });
        if plan.options.timestamps {
            // Timestamps have the highest ids, and may not run backwards.
            let close = tokens.first_timestamp() + (frames / FRAMES_PER_POSITION) as u32;
            self.tokens.push(self.tokens.iter().copied().fold(close, u32::max));
        }
    }

    /// Whether it was stopped before the model had finished.
    pub(super) fn was_cut_off(&self) -> bool {
        self.stop != Stop::Ended
    }

    /// Whether it would be dropped although the detector was sure of some speech.
    pub(super) fn drops_clear_voice(&self, plan: &Plan) -> bool {
        self.is_silence(plan) && self.voice.is_some_and(|voice| voice.is_clear)
    }

    fn is_unlikely(&self, plan: &Plan) -> bool {
        plan.options.logprob_threshold.is_some_and(|least| self.avg_logprob < least)
    }

    /// Speech can be repetitive too, as in counting or a recipe, so text that was heard is let off.
    pub(super) fn is_repetitive(&self, plan: &Plan) -> bool {
        let compresses =
            plan.options.compression_ratio_threshold.is_some_and(|most| self.compression_ratio > most);
        self.stop == Stop::GivenUp || (compresses && self.grounding != Grounding::Heard)
    }

    /// Whether its fate hangs on its grounding, which costs a pass through the decoder to find.
    pub(super) fn needs_grounding(&self, plan: &Plan) -> bool {
        let is_suspect = (plan.options.stop_loops && self.is_repetitive(plan))
            || (self.voice.is_some() && self.doubts_speech(plan));
        is_suspect && self.stop == Stop::Ended
    }

    pub(super) fn is_surely_speech(&self) -> bool {
        self.hearing.is_sure_of_language() || self.grounding == Grounding::Heard
    }

    fn hears_no_speech(&self, plan: &Plan) -> bool {
        let is_overruled = self.voice.is_some() && self.is_surely_speech();
        plan.options.no_speech_threshold.is_some_and(|most| self.hearing.no_speech > most) && !is_overruled
    }

    /// Whether the model is unsure that what the detector let through is speech.
    fn doubts_detector(&self, plan: &Plan) -> bool {
        let is_asked = self.voice.is_some() && plan.options.no_speech_threshold.is_some();
        // Close languages share their probability, so fluent text in one that the user named is trusted.
        let is_halting = self.avg_logprob < FLUENT;
        let is_doubtful = self.hearing.is_doubtful(is_halting) && (is_halting || plan.language.is_none());
        is_asked && (is_doubtful || (self.is_wordless && !self.hearing.is_sure_of_language()))
    }

    pub(super) fn doubts_speech(&self, plan: &Plan) -> bool {
        self.hears_no_speech(plan) || self.doubts_detector(plan)
    }

    /// Whether the model doubts the detector, and something else bears it out.
    fn is_noise(&self, plan: &Plan) -> bool {
        self.voice.filter(|_| self.doubts_detector(plan) && self.grounding != Grounding::Heard).is_some_and(
            |voice| {
                let text_tokens = self.tokens.iter().filter(|&&id| id < plan.model.tokens.end).count();
                let is_sparse = (text_tokens as f64) < SLOWEST_SPEECH * voice.seconds;
                self.grounding == Grounding::Invented
                    || !voice.is_clear
                    || is_sparse
                    || self.is_wordless
                    || self.is_repetitive(plan)
                    || (self.hears_no_speech(plan) && self.avg_logprob < FLUENT)
            },
        )
    }

    /// Whether its text should be dropped as made up.
    pub(super) fn is_silence(&self, plan: &Plan) -> bool {
        let is_doubtful = plan.options.logprob_threshold.is_none_or(|least| self.avg_logprob <= least);
        (self.hears_no_speech(plan) && is_doubtful) || self.is_noise(plan)
    }

    /// Whether the window should be decoded again.
    pub(super) fn fails(&self, plan: &Plan) -> bool {
        !self.is_noise(plan)
            && if self.is_unlikely(plan) { !self.hears_no_speech(plan) } else { self.is_repetitive(plan) }
    }

    /// Of two attempts that failed, whether this is the one to keep.
    pub(super) fn beats(&self, other: &Self, plan: &Plan) -> bool {
        let merit =
            |attempt: &Self| (!attempt.is_repetitive(plan), attempt.stop == Stop::Ended, attempt.avg_logprob);
        merit(self) > merit(other)
    }
}
