//! One decoding of a window, and the checks that it must pass.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::plan::Plan;
use super::rules::LoopGuard;
use crate::decode::{Completion, Stop};

pub(super) struct Attempt {
    pub(super) tokens: Vec<u32>,
    pub(super) temperature: f32,
    pub(super) avg_logprob: f32,
    pub(super) compression_ratio: f32,
    pub(super) no_speech_prob: f32,
    pub(super) stop: Stop,
}

fn compression_ratio(text: &str) -> f32 {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    compressed.map_or(0.0, |compressed| text.len() as f32 / compressed.len() as f32)
}

impl Attempt {
    pub(super) fn new(plan: &Plan, completion: Completion, temperature: f32, no_speech_prob: f32) -> Self {
        let Completion { mut tokens, log_prob, stop } = completion;
        let avg_logprob = log_prob / (tokens.len() + 1) as f32;
        let compression_ratio = compression_ratio(plan.model.tokens.decode(&tokens).trim());
        if stop == Stop::GivenUp {
            tokens.truncate(
                LoopGuard { end: plan.model.tokens.end }.length_before_repeats(&tokens).unwrap_or(usize::MAX),
            );
        }
        Self { tokens, temperature, avg_logprob, compression_ratio, no_speech_prob, stop }
    }

    fn is_unlikely(&self, plan: &Plan) -> bool {
        plan.options.logprob_threshold.is_some_and(|least| self.avg_logprob < least)
    }

    pub(super) fn is_repetitive(&self, plan: &Plan) -> bool {
        self.stop == Stop::GivenUp
            || plan.options.compression_ratio_threshold.is_some_and(|most| self.compression_ratio > most)
    }

    pub(super) fn hears_no_speech(&self, plan: &Plan) -> bool {
        plan.options.no_speech_threshold.is_some_and(|most| self.no_speech_prob > most)
    }

    /// Whether its text should be dropped as made up.
    pub(super) fn is_silence(&self, plan: &Plan) -> bool {
        self.hears_no_speech(plan)
            && plan.options.logprob_threshold.is_none_or(|least| self.avg_logprob <= least)
    }

    /// Whether the window should be decoded again.
    pub(super) fn fails(&self, plan: &Plan) -> bool {
        if self.is_unlikely(plan) { !self.hears_no_speech(plan) } else { self.is_repetitive(plan) }
    }

    /// Of two attempts that failed, whether this is the one to keep.
    pub(super) fn beats(&self, other: &Self, plan: &Plan) -> bool {
        let merit =
            |attempt: &Self| (!attempt.is_repetitive(plan), attempt.stop == Stop::Ended, attempt.avg_logprob);
        merit(self) > merit(other)
    }
}
