//! Decides what becomes of an attempt at a window. It is the only place that does.

use super::evidence::Evidence;
use super::findings::{Attention, Findings};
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
    /// Decode only the parts of the window that hold speech, each alone.
    Focus,
    /// Align the text with the audio, and ask again.
    NeedAlignment,
    /// Run the neural detector, and ask again.
    NeedDetector,
}

/// Why audio is taken to hold no speech.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    NoVoice,
    NoSpeech,
    Noise,
    /// There may well be speech, but no way of decoding it gave words to trust.
    NotUnderstood,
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
    Unprompt,
    Reheat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The text fails one of openai-whisper's two checks.
    Unlikely,
    Repetitive,
    /// There is speech that it has no words for.
    Incomplete,
    /// Boosted words look likely to the checks, so they cannot tell.
    Suspect,
    /// It would be dropped, although the detector is sure of some speech.
    Disputed(Reason),
}

/// The earlier attempts at a window, and why each was not the last.
pub(super) type Attempts = [(Evidence, Change, Fault)];

/// Whether a window is worth encoding, given the detectors' log-odds of speech in it.
pub(super) fn screen(log_odds: f32, policy: &Policy) -> Result<(), Reason> {
    if log_odds > policy.some_speech { Ok(()) } else { Err(Reason::Noise) }
}

pub(super) fn decide(evidence: &Evidence, tried: &Attempts, policy: &Policy) -> Verdict {
    let (found, method) = (Findings::of(evidence, policy), evidence.method);
    let (speech, can) = (&found.speech, Remedies::of(evidence, tried, policy));

    // The costly evidence, if the answer may hang on it.
    let disputed = tried.last().and_then(|last| last.2.disputed()).filter(|_| !policy.has_neural_detector);
    if evidence.alignment.is_none() && (found.hangs_on_alignment || disputed.is_some() || can.mend_order) {
        return Verdict::NeedAlignment;
    }
    if evidence.speech.is_none() && policy.has_neural_detector && (speech.is_doubted || found.may_have_gap) {
        return Verdict::NeedDetector;
    }

    if can.unboost && found.attention != Attention::OnWords && (speech.is_suspect || found.is_repetitive) {
        // A loop is retried unfolded in any case, and one attempt serves for both.
        let change = if found.is_repetitive { Change::UnboostAndUnfold } else { Change::Unboost };
        return Verdict::Retry(change, Fault::Suspect);
    }

    // Text that seems made up. If the detectors hear speech, every other way to decode it comes first.
    let has_earlier_text = policy.has_neural_detector && tried.iter().any(|earlier| earlier.2.keeps_text());
    if let Some(reason) = speech.denial.filter(|_| !has_earlier_text) {
        return match speech.is_disputed {
            _ if can.focus => Verdict::Focus,
            true if can.unprompt => Verdict::Retry(Change::Unprompt, Fault::Disputed(reason)),
            true if can.unfold => Verdict::Retry(Change::Unfold, Fault::Disputed(reason)),
            true if can.split && policy.has_neural_detector => {
                Verdict::Split { near: None, keeps_start: false }
            }
            _ if speech.may_be_lost => Verdict::Drop(Reason::NotUnderstood),
            _ => Verdict::Drop(disputed.unwrap_or(reason)),
        };
    }
    if let Some(reason) = disputed.filter(|_| !speech.is_sure) {
        return Verdict::Drop(reason);
    }

    // Text that was spoken, but with parts missing or doubled.
    let gap = evidence.speech.and_then(|it| it.gap).filter(|_| can.fill_gap);
    if gap.is_some() && (can.unprompt || can.unfold) {
        return Verdict::Retry(
            if can.unprompt { Change::Unprompt } else { Change::Unfold },
            Fault::Incomplete,
        );
    }
    let misaligned_at = evidence.alignment.filter(|_| can.mend_order).and_then(|it| it.misaligned_at);
    let near = misaligned_at.map(|time| time - policy.split_lead).or(gap.map(|gap| gap.start));
    // A higher temperature gets out of repeats only by straying from what was said. Folding may be to blame for a
    // loop, so that is ruled out first.
    let is_stuck = found.is_repetitive && (evidence.stop == Stop::Ended || !method.is_folded);
    if can.split && found.attention != Attention::Stray && (near.is_some() || is_stuck) {
        return Verdict::Split { near, keeps_start: can.mend_order || gap.is_some() };
    }

    // Text that is unlikely or repetitive.
    match found.fault.or(speech.denial.map(Fault::Disputed)) {
        Some(_) if can.focus => Verdict::Focus,
        Some(fault) if can.unfold => Verdict::Retry(Change::Unfold, fault),
        Some(fault) if can.reheat && !is_heat_vain(evidence, tried, policy) => {
            Verdict::Retry(Change::Reheat, fault)
        }
        Some(_) if policy.keeps_best => best_of_failures(evidence, tried, policy),
        _ => Verdict::Accept,
    }
}

/// What is left to try on a window.
struct Remedies {
    unboost: bool,
    unprompt: bool,
    unfold: bool,
    reheat: bool,
    split: bool,
    focus: bool,
    /// Its text repeats itself, and a skipped or doubled phrase in it could be split off.
    mend_order: bool,
    /// A gap in its text is the audio's doing, and not that of a loop or of a random draw.
    fill_gap: bool,
}

impl Remedies {
    fn of(evidence: &Evidence, tried: &Attempts, policy: &Policy) -> Self {
        let (method, may_retry) = (evidence.method, policy.reheats.is_some());
        let reheats = count_reheats(tried);
        let is_long = evidence.length > policy.shortest_part + policy.shortest_part;
        let split = policy.splits && evidence.voice.is_some() && is_long;
        let is_in_order = policy.checks_order && evidence.stop == Stop::Ended;
        let echoes =
            evidence.repeated_trigrams as f64 > policy.repeated_trigrams * evidence.text_tokens as f64;
        Self {
            unboost: may_retry && method.is_boosted,
            unprompt: may_retry && method.is_prompted,
            unfold: may_retry && method.is_folded,
            reheat: Some(reheats) < policy.reheats,
            split,
            focus: split && evidence.speech.is_some_and(|it| it.share > 0.0 && it.share < policy.focus_share),
            mend_order: split && is_in_order && echoes,
            fill_gap: is_in_order && reheats == 0,
        }
    }
}

/// Heat gets out of loops, but makes text less likely. So it is given up once it has failed to beat text that is only
/// unlikely.
fn is_heat_vain(last: &Evidence, tried: &Attempts, policy: &Policy) -> bool {
    let Verdict::AcceptEarlier(index) = best_of_failures(last, tried, policy) else { return false };
    let (best, found) = (&tried[index].0, Findings::of(&tried[index].0, policy));
    let is_only_unlikely = found.speech.denial.is_none() && !found.is_repetitive && best.stop == Stop::Ended;
    policy.keeps_best && is_only_unlikely && count_reheats(&tried[index..]) >= policy.vain_reheats
}

fn count_reheats(tried: &Attempts) -> usize {
    tried.iter().filter(|earlier| earlier.1 == Change::Reheat).count()
}

fn best_of_failures(last: &Evidence, tried: &Attempts, policy: &Policy) -> Verdict {
    let merit = |of: &Evidence| {
        let found = Findings::of(of, policy);
        (found.speech.denial.is_none(), !found.is_repetitive, of.stop == Stop::Ended, of.avg_logprob)
    };
    let failures = tried.iter().enumerate().filter(|(_, earlier)| earlier.2.keeps_text());
    let earlier = failures.map(|(index, earlier)| (Verdict::AcceptEarlier(index), merit(&earlier.0)));
    earlier
        .rfold(
            (Verdict::Accept, merit(last)),
            |later, earlier| if later.1 > earlier.1 { later } else { earlier },
        )
        .0
}

impl Fault {
    fn disputed(self) -> Option<Reason> {
        if let Self::Disputed(reason) = self { Some(reason) } else { None }
    }

    /// Whether text with this fault is better than none.
    fn keeps_text(self) -> bool {
        matches!(self, Self::Unlikely | Self::Repetitive | Self::Incomplete)
    }
}

impl Reason {
    /// Its name in the JSON, which must not change.
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::NoVoice => "no_voice",
            Self::NoSpeech => "no_speech",
            Self::Noise => "noise",
            Self::NotUnderstood => "not_understood",
            Self::StrayAttention => "stray_attention",
            Self::FaintVoice => "faint_voice",
            Self::SparseText => "sparse_text",
            Self::OnlyMarks => "only_marks",
            Self::Repetitive => "repetitive",
            Self::OddWordsInSilence => "odd_words_in_silence",
        }
    }
}
