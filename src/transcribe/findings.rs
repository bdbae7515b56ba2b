//! Holds one attempt's evidence against the policy's thresholds, for the verdict to act on.

use super::evidence::Evidence;
use super::policy::Policy;
use super::verdict::{Fault, Reason};
use crate::decode::Stop;
use crate::speech::log_odds;

/// Where the model was listening while it wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attention {
    OnWords,
    Stray,
    Unknown,
}

pub(super) struct Findings {
    pub(super) attention: Attention,
    pub(super) is_repetitive: bool,
    pub(super) speech: Speech,
    pub(super) hangs_on_alignment: bool,
    /// The first detector hears a voice that no word accounts for.
    pub(super) may_have_gap: bool,
    /// Why it is worth decoding again.
    pub(super) fault: Option<Fault>,
}

/// Whether the text was spoken.
pub(super) struct Speech {
    pub(super) is_doubted: bool,
    pub(super) is_sure: bool,
    /// It is in such doubt that boosts may be its cause.
    pub(super) is_suspect: bool,
    /// Why it is taken to be made up.
    pub(super) denial: Option<Reason>,
    /// The detectors hear speech all the same.
    pub(super) is_disputed: bool,
    /// That, or the denial is a close call.
    pub(super) may_be_lost: bool,
}

impl Findings {
    pub(super) fn of(evidence: &Evidence, policy: &Policy) -> Self {
        let attention = match evidence.alignment.filter(|it| it.words >= policy.fewest_words) {
            Some(it) if it.missed <= policy.few_words && it.wide < policy.most_words => Attention::OnWords,
            Some(it) if it.missed >= policy.most_words && it.wide >= policy.most_words => Attention::Stray,
            _ => Attention::Unknown,
        };
        let compresses = policy.most_compression.is_some_and(|most| evidence.compression_ratio > most);
        let is_repetitive = evidence.stop == Stop::GivenUp || (compresses && attention != Attention::OnWords);
        let speech = match policy.has_neural_detector {
            true => Speech::by_log_odds(evidence, attention, policy),
            false => Speech::by_model(evidence, attention, is_repetitive, policy),
        };
        let is_unlikely =
            policy.least_logprob.is_some_and(|least| evidence.avg_logprob + evidence.avg_bonus < least);
        let fault =
            if is_unlikely { Some(Fault::Unlikely) } else { is_repetitive.then_some(Fault::Repetitive) };
        let is_in_question =
            (policy.checks_repeats && is_repetitive) || (evidence.voice.is_some() && speech.is_doubted);
        // The model skips what its prompt has said already, and the rest reads well.
        let is_weighed = policy.has_neural_detector && (speech.is_doubted || evidence.method.is_prompted);
        Self {
            attention,
            is_repetitive,
            hangs_on_alignment: is_weighed || (is_in_question && evidence.stop == Stop::Ended),
            may_have_gap: policy.checks_order && evidence.alignment.is_some_and(|it| it.has_gap),
            fault: fault.filter(|_| speech.denial.is_none()),
            speech,
        }
    }
}

/// How far all the evidence favours text that was spoken over text that was made up. Above 0, it is kept.
pub(super) fn spoken_log_odds(evidence: &Evidence, policy: &Policy) -> Option<f32> {
    // A doubtful sound is likelier to be speech if somebody is talking just before or after it.
    let detectors = evidence.speech.map(|it| it.log_odds.midpoint(it.passage_log_odds))?;
    Some(detectors + model_log_odds(evidence, policy)?)
}

/// The part of that which is not the detectors'.
fn model_log_odds(evidence: &Evidence, policy: &Policy) -> Option<f32> {
    let spread = evidence.alignment?.spread.max(policy.least_spread) as f32;
    let share = evidence.scores.language_share.unwrap_or(policy.usual_language_share);
    let language = log_odds(share.max(policy.least_language_share));
    // A loop looks likely, since the model copies itself.
    let is_loop = evidence.stop == Stop::GivenUp;
    let logprob = if is_loop { evidence.avg_logprob.min(policy.loop_logprob) } else { evidence.avg_logprob };
    let text = policy.logprob_weight * logprob + policy.spread_weight * spread.ln();
    Some(language + text - policy.spoken_text)
}

impl Speech {
    /// With the neural detector.
    fn by_log_odds(evidence: &Evidence, attention: Attention, policy: &Policy) -> Self {
        let &Evidence { voice, scores, text_tokens, stop, .. } = evidence;
        let (fewest, rate) = policy.ample_text;
        let is_ample = stop == Stop::Ended
            && text_tokens >= fewest
            && voice.is_some_and(|voice| text_tokens as f64 >= rate * voice.seconds);
        let is_fluent = evidence.avg_logprob >= policy.fluent
            && scores
                .language_share
                .map_or(scores.no_speech < policy.some_no_speech, |it| it > policy.sure_language);
        let without_neural =
            voice.zip(model_log_odds(evidence, policy)).map(|(it, model)| log_odds(it.peak) + model);
        let is_plain =
            is_ample && (is_fluent || (attention == Attention::OnWords && without_neural > Some(0.0)));
        let lack = [(evidence.is_only_marks, Reason::OnlyMarks), (text_tokens == 0, Reason::NoSpeech)];
        let lack = lack.into_iter().find(|sign| sign.0).map(|sign| sign.1);
        let odds = spoken_log_odds(evidence, policy);
        let denial = match attention {
            _ if lack.is_some() => lack,
            _ if is_plain => None,
            Attention::Stray => Some(Reason::StrayAttention),
            _ => odds.filter(|&odds| odds < 0.0).map(|_| Reason::Noise),
        };
        // Text that looks made up is evidence against the detectors. No text at all is not.
        let enough = if lack.is_some() { policy.some_speech } else { policy.sure_speech };
        let is_disputed = evidence.speech.is_some_and(|speech| speech.log_odds > enough);
        Self {
            is_doubted: !is_plain,
            is_sure: denial.is_none(),
            is_suspect: denial.is_some() && is_disputed,
            denial,
            is_disputed,
            may_be_lost: is_disputed || (denial == Some(Reason::Noise) && odds > Some(-policy.close_call)),
        }
    }

    /// Without it, by openai-whisper's no-speech rule and, if there is one, the first detector.
    fn by_model(evidence: &Evidence, attention: Attention, is_repetitive: bool, policy: &Policy) -> Self {
        let &Evidence { voice, scores, avg_logprob, is_only_marks, .. } = evidence;
        let is_sure_of_language = scores.language_share > Some(policy.sure_language);
        let is_sure = is_sure_of_language || attention == Attention::OnWords;
        let has_clear_voice = voice.is_some_and(|voice| voice.peak > policy.clear_voice);
        let is_halting = avg_logprob < policy.fluent;

        // The model says outright that there is no speech, or is unsure of what the detector let through.
        let denies_speech = policy.most_no_speech.is_some_and(|most| scores.no_speech > most)
            && !(voice.is_some() && is_sure);
        let is_unsure = scores.no_speech > policy.some_no_speech
            && scores.language_share.map_or(is_halting, |share| share < policy.unsure_language)
            && (is_halting || !policy.is_language_named);
        let doubts_detector = voice.is_some()
            && policy.most_no_speech.is_some()
            && (is_unsure || (is_only_marks && !is_sure_of_language));

        // Doubt alone drops nothing. One of these must bear it out.
        let is_sparse =
            voice.is_some_and(|it| (evidence.text_tokens as f64) < policy.slowest_speech * it.seconds);
        let signs_of_noise = [
            (attention == Attention::Stray, Reason::StrayAttention),
            (!has_clear_voice, Reason::FaintVoice),
            (is_only_marks, Reason::OnlyMarks),
            (is_sparse, Reason::SparseText),
            (is_repetitive, Reason::Repetitive),
            (denies_speech && is_halting, Reason::NoSpeech),
        ];
        let is_in_doubt = doubts_detector && attention != Attention::OnWords;
        let noise = signs_of_noise.into_iter().find(|sign| is_in_doubt && sign.0).map(|sign| sign.1);
        let is_silence = denies_speech && policy.least_logprob.is_none_or(|least| avg_logprob <= least);
        Self {
            is_doubted: denies_speech || doubts_detector,
            is_sure,
            is_suspect: denies_speech || doubts_detector,
            denial: is_silence.then_some(Reason::NoSpeech).or(noise),
            is_disputed: has_clear_voice,
            may_be_lost: false,
        }
    }
}
