//! Decides what becomes of an attempt at a window. It is the only place that does.

use super::evidence::Evidence;
use super::policy::Policy;
use crate::decode::Stop;
use crate::time::Seconds;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Accept,
    /// Every attempt failed, and the one with this index was the best.
    AcceptEarlier(usize),
    Drop(Reason),
    Retry(Change, Fault),
    /// End the window at a pause near this time or, with none, near its middle. If `keeps_start`, the text before
    /// that may stand, since it was decoded with more context than a part has.
    Split {
        near: Option<Seconds>,
        keeps_start: bool,
    },
    /// Align the text with the audio, and ask again.
    NeedAlignment,
}

/// Why audio is taken to hold no speech.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    NoVoice,
    NoSpeech,
    StrayAttention,
    FaintVoice,
    SparseText,
    OnlyMarks,
    Repetitive,
    OddWordsInSilence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    Unboost,
    Unfold,
    UnboostAndUnfold,
    Reheat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The text fails one of openai-whisper's two checks.
    Unlikely,
    Repetitive,
    /// Boosted words look likely to the checks, so they cannot tell.
    Suspect,
    /// It would be dropped, although the detector is sure of some speech.
    Disputed(Reason),
}

/// The earlier attempts at a window, and why each was not the last.
pub(super) type Attempts = [(Evidence, Change, Fault)];

pub(super) fn decide(evidence: &Evidence, tried: &Attempts, policy: &Policy) -> Verdict {
    let (found, method) = (Findings::of(evidence, policy), evidence.method);
    let (may_retry, has_ended) = (policy.reheats.is_some(), evidence.stop == Stop::Ended);
    let disputed = match tried.last() {
        Some(&(_, _, Fault::Disputed(reason))) => Some(reason),
        _ => None,
    };
    let can_split = policy.splits
        && evidence.voice.is_some()
        && evidence.length > policy.shortest_part + policy.shortest_part;
    let echoes = evidence.repeated_trigrams as f64 > policy.repeated_trigrams * evidence.text_tokens as f64;
    let may_be_misaligned = can_split && policy.checks_order && has_ended && echoes;

    let hangs_on_attention =
        (policy.checks_repeats && found.is_repetitive) || (evidence.voice.is_some() && found.doubts_speech);
    if evidence.alignment.is_none()
        && ((has_ended && hangs_on_attention) || disputed.is_some() || may_be_misaligned)
    {
        return Verdict::NeedAlignment;
    }
    let is_suspect = found.attention != Attention::OnWords && (found.doubts_speech || found.is_repetitive);
    if may_retry && method.is_boosted && is_suspect {
        // A loop is retried unfolded in any case, and one attempt serves for both.
        let change = if found.is_repetitive { Change::UnboostAndUnfold } else { Change::Unboost };
        return Verdict::Retry(change, Fault::Suspect);
    }
    if can_split && found.no_speech.is_none() && found.attention != Attention::Stray {
        let misaligned_at = evidence.alignment.filter(|_| may_be_misaligned).and_then(|it| it.misaligned_at);
        // A higher temperature gets out of repeats only by straying from what was said. Folding may be to blame
        // for a loop, so that is ruled out first.
        let is_stuck = found.is_repetitive && (has_ended || !method.is_folded);
        if misaligned_at.is_some() || is_stuck {
            let near = misaligned_at.map(|time| time - policy.split_lead);
            return Verdict::Split { near, keeps_start: may_be_misaligned };
        }
    }
    if let Some(reason) = disputed.filter(|_| !found.is_surely_speech) {
        return Verdict::Drop(reason);
    }
    let may_unfold = may_retry && method.is_folded;
    if let Some(reason) = found.no_speech.filter(|_| may_unfold && found.has_clear_voice) {
        return Verdict::Retry(Change::Unfold, Fault::Disputed(reason));
    }
    let reheats = tried.iter().filter(|earlier| earlier.1 == Change::Reheat).count();
    match found.fault {
        Some(fault) if may_unfold => Verdict::Retry(Change::Unfold, fault),
        Some(fault) if Some(reheats) < policy.reheats => Verdict::Retry(Change::Reheat, fault),
        Some(_) if policy.keeps_best => best_of_failures(evidence, tried, policy),
        _ => found.no_speech.map_or(Verdict::Accept, Verdict::Drop),
    }
}

fn best_of_failures(last: &Evidence, tried: &Attempts, policy: &Policy) -> Verdict {
    let merit =
        |of: &Evidence| (!Findings::of(of, policy).is_repetitive, of.stop == Stop::Ended, of.avg_logprob);
    let failures =
        tried.iter().enumerate().filter(|(_, it)| matches!(it.2, Fault::Unlikely | Fault::Repetitive));
    let (accept, best) = failures.map(|(index, earlier)| (Verdict::AcceptEarlier(index), &earlier.0)).rfold(
        (Verdict::Accept, last),
        |later, earlier| if merit(later.1) > merit(earlier.1) { later } else { earlier },
    );
    Findings::of(best, policy).no_speech.map_or(accept, Verdict::Drop)
}

/// Where the model was listening while it wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attention {
    OnWords,
    Stray,
    Unknown,
}

/// One attempt's evidence, held against the thresholds.
struct Findings {
    attention: Attention,
    is_surely_speech: bool,
    has_clear_voice: bool,
    doubts_speech: bool,
    is_repetitive: bool,
    /// Why its text is taken to be made up.
    no_speech: Option<Reason>,
    /// Why it is worth decoding again.
    fault: Option<Fault>,
}

impl Findings {
    fn of(evidence: &Evidence, policy: &Policy) -> Self {
        let &Evidence { voice, scores, avg_logprob, is_only_marks, .. } = evidence;
        let attention = match evidence.alignment.filter(|it| it.words >= policy.fewest_words) {
            Some(it) if it.missed <= policy.few_words && it.wide < policy.most_words => Attention::OnWords,
            Some(it) if it.missed >= policy.most_words && it.wide >= policy.most_words => Attention::Stray,
            _ => Attention::Unknown,
        };
        let is_sure_of_language = scores.language_share > Some(policy.sure_language);
        let is_surely_speech = is_sure_of_language || attention == Attention::OnWords;
        let has_clear_voice = voice.is_some_and(|voice| voice.peak > policy.clear_voice);
        let is_halting = avg_logprob < policy.fluent;
        let compresses = policy.most_compression.is_some_and(|most| evidence.compression_ratio > most);
        let is_repetitive = evidence.stop == Stop::GivenUp || (compresses && attention != Attention::OnWords);

        // The model says outright that there is no speech, or is unsure of what the detector let through.
        let denies_speech = policy.most_no_speech.is_some_and(|most| scores.no_speech > most)
            && !(voice.is_some() && is_surely_speech);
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
        let fault = match policy.least_logprob {
            _ if noise.is_some() => None,
            Some(least) if avg_logprob < least => (!denies_speech).then_some(Fault::Unlikely),
            _ => is_repetitive.then_some(Fault::Repetitive),
        };
        Self {
            attention,
            is_surely_speech,
            has_clear_voice,
            doubts_speech: denies_speech || doubts_detector,
            is_repetitive,
            no_speech: is_silence.then_some(Reason::NoSpeech).or(noise),
            fault,
        }
    }
}

impl Reason {
    /// Its name in the JSON, which must not change.
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::NoVoice => "no_voice",
            Self::NoSpeech => "no_speech",
            Self::StrayAttention => "stray_attention",
            Self::FaintVoice => "faint_voice",
            Self::SparseText => "sparse_text",
            Self::OnlyMarks => "only_marks",
            Self::Repetitive => "repetitive",
            Self::OddWordsInSilence => "odd_words_in_silence",
        }
    }
}
