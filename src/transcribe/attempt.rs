//! One decoding of a window, and the gathering of its evidence.

use std::ops::Range;

use super::coverage::{self, Gap};
use super::evidence::{self, AlignmentScores, Evidence, Method, SpeechScores};
use super::loops::LoopGuard;
use super::window::Window;
use super::words::{self, TokenTimes};
use super::{misalignment, segments};
use crate::decode::{Completion, Stop};
use crate::time::{MelFrames, Seconds, Span};
use crate::whisper::model::{Session, StartScores};
use crate::{Error, Word};

pub(super) struct Attempt {
    pub(super) tokens: Vec<u32>,
    pub(super) token_logprobs: Vec<f32>,
    pub(super) evidence: Evidence,
    /// The first token that it wrote for the audio beyond its window.
    pub(super) next_token: Option<u32>,
    /// Kept, since finding them costs a pass through the decoder.
    pub(super) token_times: Option<TokenTimes>,
}

impl Attempt {
    pub(super) fn new(window: &Window, method: Method, scores: StartScores, completion: Completion) -> Self {
        let Completion { mut tokens, log_prob, token_log_probs: mut token_logprobs, stop, bonus } =
            completion;
        let vocabulary = &window.settings.model.tokens;
        let [avg_logprob, avg_bonus] = [log_prob, bonus].map(|sum| sum / (tokens.len() + 1) as f32);
        let text = vocabulary.decode(&tokens);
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
            avg_bonus,
            compression_ratio: evidence::compression_ratio(text.trim()),
            text_tokens: text_ids.len(),
            repeated_trigrams: evidence::repeated_trigrams(&text_ids),
            is_only_marks: !text.trim().is_empty() && !text.chars().any(char::is_alphanumeric),
            alignment: None,
            speech: None,
        };
        Self { tokens, token_logprobs, evidence, next_token: None, token_times: None }
    }

    /// Its first `text_tokens`, as an attempt at a `window` that starts where its own does and holds just them.
    pub(super) fn shortened(self, window: &Window, text_tokens: usize) -> Self {
        let vocabulary = &window.settings.model.tokens;
        let text_ends = (1..).zip(&self.tokens).filter(|token| *token.1 < vocabulary.end);
        let length = text_ends.take(text_tokens).last().map_or(0, |token| token.0);
        let (mut tokens, mut token_log_probs) =
            (self.tokens[..length].to_vec(), self.token_logprobs[..length].to_vec());
        if window.settings.options.timestamps {
            let (own, last) = (self.tokens.get(length).copied(), vocabulary.timestamp(window.length()));
            let end = own.filter(|&id| id >= vocabulary.first_timestamp()).map_or(last, |own| own.min(last));
            // Timestamps have the highest ids, and may not run backwards.
            tokens.push(tokens.iter().copied().fold(end, u32::max));
            token_log_probs.push(0.0);
        }
        let log_prob = token_log_probs.iter().sum();
        let completion = Completion { tokens, log_prob, token_log_probs, stop: Stop::Ended, bonus: 0.0 };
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

    pub(super) fn spoken_words(
        &mut self,
        window: &Window,
        session: &mut Session,
    ) -> Result<Vec<Word>, Error> {
        let tokens = self.tokens.clone();
        Ok(words::find_spoken_words(window, self.token_times(window, session, tokens.len())?, &tokens))
    }

    pub(super) fn add_alignment_scores(
        &mut self,
        window: &Window,
        session: &mut Session,
    ) -> Result<(), Error> {
        let (words, passage) = (self.words(window, session)?, window.passage);
        let voice =
            |times: &Range<Seconds>| passage.voice(passage.frames_of(times)).map_or(0.0, |it| it.seconds);
        let (gap, policy) = (self.widest_gap(window, &words, voice), &window.settings.policy);
        let misaligned_at =
            misalignment::find(&self.spoken_words(window, session)?, passage.pauses(), policy);
        self.evidence.alignment = Some(AlignmentScores::of(&words, misaligned_at, gap, policy));
        Ok(())
    }

    pub(super) fn add_speech_scores(&mut self, window: &Window, session: &mut Session) -> Result<(), Error> {
        let (words, passage) = (self.words(window, session)?, window.passage);
        let detector =
            window.settings.detector.loaded.as_ref().ok_or_else(|| Error::broken("it has no detector"))?;
        let around_speech: usize =
            coverage::speech_in(window, detector).iter().map(|part| part.length().0).sum();
        self.evidence.speech = Some(SpeechScores {
            log_odds: passage.speech(detector, window.frames.clone()).peak_log_odds(),
            passage_log_odds: passage.speech(detector, MelFrames(0)..passage.length).peak_log_odds(),
            share: around_speech as f64 / window.length().0 as f64,
            gap: self.widest_gap(window, &words, |times| {
                passage.speech(detector, passage.frames_of(times)).seconds()
            }),
        });
        Ok(())
    }

    /// What lies after its last timestamp is no gap, since the next window starts there.
    fn widest_gap(
        &self,
        window: &Window,
        words: &[Word],
        speech: impl Fn(&Range<Seconds>) -> Seconds,
    ) -> Option<Gap> {
        let pieces =
            segments::divide(&self.tokens, window.settings.model.tokens.first_timestamp(), window.length());
        let written = pieces.spans.last().map_or(window.length(), |span| span.1.end.min(window.length()));
        let times = window.times().start..window.passage.time(window.frames.start + written);
        coverage::widest_gap(words, times, &window.settings.policy, speech)
    }
}
