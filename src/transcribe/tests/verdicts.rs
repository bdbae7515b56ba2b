//! Evidence and the verdict that it must get.

use crate::Options;
use crate::decode::Stop;
use crate::speech::VoiceActivity;
use crate::time::MelFrames;
use crate::transcribe::Task;
use crate::transcribe::evidence::{AlignmentScores, Evidence, Method};
use crate::transcribe::policy::Policy;
use crate::transcribe::verdict::Change::*;
use crate::transcribe::verdict::Verdict::{self, *};
use crate::transcribe::verdict::{Attempts, Fault, Reason, decide};
use crate::whisper::model::StartScores;

type Edit = fn(&mut Evidence);

/// Ten seconds of clear speech, after `edits`.
fn evidence(edits: &[Edit]) -> Evidence {
    let mut evidence = Evidence {
        method: Method { temperature: 0.0, is_folded: true, is_boosted: false },
        length: MelFrames(1000),
        voice: Some(VoiceActivity { seconds: 8.0, peak: 0.95 }),
        scores: StartScores { no_speech: 0.02, language_share: Some(0.98) },
        stop: Stop::Ended,
        avg_logprob: -0.25,
        compression_ratio: 1.4,
        text_tokens: 30,
        repeated_trigrams: 0,
        is_only_marks: false,
        alignment: None,
    };
    edits.iter().for_each(|edit| edit(&mut evidence));
    evidence
}

const fn aligned(words: usize, share: f64, misaligned_at: Option<f64>) -> Option<AlignmentScores> {
    Some(AlignmentScores { words, missed: share, wide: share, misaligned_at })
}

const UNFOLDED: Edit = |it| it.method.is_folded = false;
const BOOSTED: Edit = |it| it.method.is_boosted = true;
const SHORT: Edit = |it| it.length = MelFrames(700);
const NO_DETECTOR: Edit = |it| it.voice = None;
const FAINT: Edit = |it| it.voice = Some(VoiceActivity { seconds: 1.0, peak: 0.6 });
const UNSURE: Edit = |it| it.scores = StartScores { no_speech: 0.4, language_share: Some(0.4) };
const DENIED: Edit = |it| it.scores.no_speech = 0.8;
const ENGLISH_ONLY: Edit = |it| it.scores.language_share = None;
const HALTING: Edit = |it| it.avg_logprob = -0.8;
const UNLIKELY: Edit = |it| it.avg_logprob = -1.3;
const SPARSE: Edit = |it| it.text_tokens = 3;
const MARKS: Edit = |it| (it.is_only_marks, it.scores.language_share) = (true, Some(0.8));
const COMPRESSES: Edit = |it| it.compression_ratio = 3.0;
const LOOPS: Edit = |it| it.stop = Stop::GivenUp;
const ECHOES: Edit = |it| it.repeated_trigrams = 12;
const ON_WORDS: Edit = |it| it.alignment = aligned(20, 0.1, None);
const STRAY: Edit = |it| it.alignment = aligned(20, 0.8, None);
const FEW_WORDS: Edit = |it| it.alignment = aligned(3, 0.0, None);
const SKIPS: Edit = |it| it.alignment = aligned(20, 0.1, Some(6.0));

const SPLIT_IN_HALF: Verdict = Split { near: None, keeps_start: false };

fn check(policy: &Policy, tried: &Attempts, table: &[(&str, &[Edit], Verdict)]) {
    for (case, edits, expected) in table {
        assert_eq!(decide(&evidence(edits), tried, policy), *expected, "{case}");
    }
}

fn policy(change: impl FnOnce(&mut Options)) -> Policy {
    let mut options = Options::default();
    change(&mut options);
    Policy::new(&options, options.language.is_some())
}

#[test]
fn speech_is_told_from_noise() {
    let disputed = |reason| Retry(Unfold, Fault::Disputed(reason));
    check(
        &policy(|_| {}),
        &[],
        &[
            ("clear speech", &[], Accept),
            ("a faint voice that the model is sure of", &[FAINT], Accept),
            ("a sure language overrules no-speech", &[DENIED, HALTING], Accept),
            ("doubt is worth an alignment", &[UNSURE], NeedAlignment),
            ("doubt alone", &[UNSURE, FEW_WORDS], Accept),
            ("attention on the words ends doubt", &[UNSURE, DENIED, FAINT, ON_WORDS], Accept),
            ("a cough", &[UNSURE, FAINT, FEW_WORDS], Drop(Reason::FaintVoice)),
            ("music", &[UNSURE, STRAY, UNFOLDED], Drop(Reason::StrayAttention)),
            ("a word for a long sound", &[UNSURE, SPARSE, FEW_WORDS, UNFOLDED], Drop(Reason::SparseText)),
            ("notes", &[MARKS, FEW_WORDS, UNFOLDED], Drop(Reason::OnlyMarks)),
            ("a loop on noise", &[UNSURE, LOOPS, UNFOLDED], Drop(Reason::Repetitive)),
            ("denied and halting", &[UNSURE, DENIED, HALTING, FEW_WORDS, UNFOLDED], Drop(Reason::NoSpeech)),
            ("folding may have hidden a clear voice", &[UNSURE, STRAY], disputed(Reason::StrayAttention)),
            ("English only, fluent", &[UNSURE, ENGLISH_ONLY, FAINT], Accept),
            (
                "English only, halting",
                &[UNSURE, ENGLISH_ONLY, FAINT, HALTING, FEW_WORDS],
                Drop(Reason::FaintVoice),
            ),
        ],
    );
    check(
        &policy(|options| options.language = Some("no".into())),
        &[],
        &[
            ("fluent in a named language", &[UNSURE, FAINT], Accept),
            ("halting in it", &[UNSURE, FAINT, HALTING, FEW_WORDS], Drop(Reason::FaintVoice)),
        ],
    );
    check(
        &policy(|options| options.no_speech_threshold = None),
        &[],
        &[("nothing is dropped with no threshold", &[UNSURE, DENIED, FAINT, STRAY], Accept)],
    );
}

#[test]
fn a_disputed_drop_stands_unless_the_unfolded_attempt_is_surely_speech() {
    let tried = [(evidence(&[UNSURE, STRAY]), Unfold, Fault::Disputed(Reason::StrayAttention))];
    check(
        &policy(|_| {}),
        &tried,
        &[
            ("it is always aligned", &[UNFOLDED], NeedAlignment),
            ("still unsure", &[UNFOLDED, UNSURE, FEW_WORDS], Drop(Reason::StrayAttention)),
            ("sure of the language", &[UNFOLDED, FEW_WORDS], Accept),
            ("attention on the words", &[UNFOLDED, UNSURE, ON_WORDS], Accept),
        ],
    );
}

#[test]
fn bad_text_is_retried_or_split() {
    check(
        &policy(|_| {}),
        &[],
        &[
            ("unlikely", &[UNLIKELY], Retry(Unfold, Fault::Unlikely)),
            ("unlikely, unfolded", &[UNLIKELY, UNFOLDED], Retry(Reheat, Fault::Unlikely)),
            ("repeats are worth an alignment", &[COMPRESSES], NeedAlignment),
            ("counting aloud", &[COMPRESSES, ON_WORDS], Accept),
            ("stuck", &[COMPRESSES, FEW_WORDS], SPLIT_IN_HALF),
            (
                "stuck, with no room to split",
                &[COMPRESSES, FEW_WORDS, SHORT],
                Retry(Unfold, Fault::Repetitive),
            ),
            ("made-up repeats", &[COMPRESSES, STRAY], Retry(Unfold, Fault::Repetitive)),
            ("a loop may come of folding", &[LOOPS], Retry(Unfold, Fault::Repetitive)),
            ("a loop, unfolded", &[LOOPS, UNFOLDED], SPLIT_IN_HALF),
            (
                "a loop, with no pauses known",
                &[LOOPS, UNFOLDED, NO_DETECTOR],
                Retry(Reheat, Fault::Repetitive),
            ),
            ("echoes are worth an alignment", &[ECHOES], NeedAlignment),
            ("echoes that were all said", &[ECHOES, ON_WORDS], Accept),
            ("a skipped phrase", &[ECHOES, SKIPS], Split { near: Some(4.5), keeps_start: true }),
            ("a long word in prose", &[SKIPS], Accept),
        ],
    );
    check(
        &policy(|options| options.task = Task::Translate),
        &[],
        &[("a translation has its own order", &[ECHOES, SKIPS], Accept)],
    );
}

#[test]
fn suspect_text_is_tried_without_boosts_before_all_else() {
    check(
        &policy(|_| {}),
        &[],
        &[
            ("clear speech", &[BOOSTED], Accept),
            ("doubt", &[BOOSTED, UNSURE, FEW_WORDS], Retry(Unboost, Fault::Suspect)),
            ("doubt that attention ends", &[BOOSTED, UNSURE, ON_WORDS], Accept),
            (
                "a loop that could be split",
                &[BOOSTED, LOOPS, UNFOLDED],
                Retry(UnboostAndUnfold, Fault::Suspect),
            ),
        ],
    );
}

#[test]
fn with_no_fallback_nothing_is_decoded_twice() {
    check(
        &policy(|options| options.temperature_increment_on_fallback = None),
        &[],
        &[
            ("boosted doubt", &[BOOSTED, UNSURE, FEW_WORDS], Accept),
            ("boosted noise", &[BOOSTED, UNSURE, STRAY], Drop(Reason::StrayAttention)),
            ("a boosted loop", &[BOOSTED, LOOPS], Accept),
            ("unlikely", &[UNLIKELY], Accept),
            ("a skipped phrase", &[ECHOES, SKIPS], Accept),
        ],
    );
}

#[test]
fn when_every_temperature_fails_the_best_attempt_is_kept() {
    let failed = |edits| (evidence(edits), Reheat, Fault::Unlikely);
    let tried =
        [failed(&[LOOPS]), failed(&[UNLIKELY]), failed(&[UNLIKELY]), failed(&[LOOPS]), failed(&[LOOPS])];
    check(
        &policy(|_| {}),
        &tried[..4],
        &[("one is left", &[UNFOLDED, UNLIKELY], Retry(Reheat, Fault::Unlikely))],
    );
    check(
        &policy(|_| {}),
        &tried,
        &[
            ("worse", &[UNFOLDED, SHORT, LOOPS], AcceptEarlier(1)),
            ("the same", &[UNFOLDED, UNLIKELY], AcceptEarlier(1)),
            ("better", &[UNFOLDED, |it| it.avg_logprob = -1.1], Accept),
        ],
    );
    check(
        &Policy::new(&Options::exact(), false),
        &tried,
        &[("the exact preset keeps the last", &[UNFOLDED, NO_DETECTOR, COMPRESSES], Accept)],
    );
}

#[test]
fn the_exact_preset_has_only_the_three_thresholds() {
    const PLAIN: Edit = |it| (it.voice, it.method.is_folded) = (None, false);
    check(
        &Policy::new(&Options::exact(), false),
        &[],
        &[
            ("doubt", &[PLAIN, UNSURE, MARKS, ECHOES], Accept),
            ("denied but likely", &[PLAIN, DENIED], Accept),
            ("denied and unlikely", &[PLAIN, DENIED, UNLIKELY, COMPRESSES], Drop(Reason::NoSpeech)),
            ("unlikely", &[PLAIN, UNLIKELY], Retry(Reheat, Fault::Unlikely)),
            ("repetitive", &[PLAIN, COMPRESSES], Retry(Reheat, Fault::Repetitive)),
        ],
    );
}
