//! One decoding of a window, and the gathering of its evidence.

use super::evidence::{self, AlignmentScores, Evidence, Method};
use super::loops::LoopGuard;
use super::window::Window;
use super::words::{self, TokenTimes};
use crate::decode::{Completion, Stop};
use crate::whisper::model::{Session, StartScores};
use crate::{Error, Word};

pub(super) struct Attempt {
    pub(super) tokens: Vec<u32>,
    pub(super) token_logprobs: Vec<f32>,
    pub(super) evidence: Evidence,
    /// Kept, since finding them costs a pass through the decoder.
    token_times: Option<TokenTimes>,
}

impl Attempt {
    pub(super) fn new(window: &Window, method: Method, scores: StartScores, completion: Completion) -> Self {
        let Completion { mut tokens, log_prob, token_log_probs: mut token_logprobs, stop } = completion;
        let vocabulary = &window.settings.model.tokens;
        let (avg_logprob, text) = (log_prob / (tokens.len() + 1) as f32, vocabulary.decode(&tokens));
        if let Some(limit) = window.settings.policy.loop_limit.filter(|_| stop == Stop::GivenUp) {
            let length = LoopGuard { end: vocabulary.end, limit }.length_before_repeats(&tokens);
            tokens.truncate(length.unwrap_or(usize::MAX));
            token_logprobs.truncate(tokens.len());
        }
        let text_ids: Vec<u32> = tokens.iter().copied().filter(|&id| id < vocabulary.end).collect();
        let evidence = Evidence {
            method,
            length: window.length(),
            voice: window.passage.voice(window.frames.clone()),
            scores,
            stop,
            avg_logprob,
            compression_ratio: evidence::compression_ratio(text.trim()),
            text_tokens: text_ids.len(),
            repeated_trigrams: evidence::repeated_trigrams(&text_ids),
            is_only_marks: !text.trim().is_empty() && !text.chars().any(char::is_alphanumeric),
            alignment: None,
        };
        Self { tokens, token_logprobs, evidence, token_times: None }
    }

    /// Its first `text_tokens`, as an attempt at a `window` that starts where its own does and holds just them.
    pub(super) fn shortened(self, window: &Window, text_tokens: usize) -> Self {
        let vocabulary = &window.settings.model.tokens;
        let text_ends = (1..).zip(&self.tokens).filter(|token| *token.1 < vocabulary.end);
        let length = text_ends.take(text_tokens).last().map_or(0, |token| token.0);
        let (mut tokens, mut token_log_probs) =
            (self.tokens[..length].to_vec(), self.token_logprobs[..length].to_vec());
        if window.settings.options.timestamps {
            // Timestamps have the highest ids, and may not run backwards.
            tokens.push(tokens.iter().copied().fold(vocabulary.timestamp(window.length()), u32::max));
            token_log_probs.push(0.0);
        }
        let completion =
            Completion { tokens, log_prob: token_log_probs.iter().sum(), token_log_probs, stop: Stop::Ended };
        Self {
            token_times: self.token_times,
            ..Self::new(window, self.evidence.method, self.evidence.scores, completion)
        }
    }

    /// The times of at least its first `count` tokens. Only the first call aligns, so later ones may not ask for more.
    pub(super) fn token_times(
        &mut self,
        window: &Window,
        session: &mut Session,
        count: usize,
    ) -> Result<&TokenTimes, Error> {
        let times = self
            .token_times
            .take()
            .map_or_else(|| words::align(window, session, &self.tokens[..count]), Ok)?;
        Ok(self.token_times.insert(times))
    }

    pub(super) fn words(&mut self, window: &Window, session: &mut Session) -> Result<Vec<Word>, Error> {
        let tokens = self.tokens.clone();
        Ok(words::find_words(window, self.token_times(window, session, tokens.len())?, &tokens))
    }

    pub(super) fn add_alignment_scores(
        &mut self,
        window: &Window,
        session: &mut Session,
    ) -> Result<(), Error> {
        let words = self.words(window, session)?;
        self.evidence.alignment =
            Some(AlignmentScores::of(&words, window.passage.pauses(), &window.settings.policy));
        Ok(())
    }
}
