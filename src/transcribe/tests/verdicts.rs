//! Evidence and the verdict that it must get.

use crate::Options;
use crate::decode::Stop;
use crate::speech::VoiceActivity;
use crate::time::MelFrames;
use crate::transcribe::Task;
use crate::transcribe::coverage::Gap;
use crate::transcribe::evidence::{AlignmentScores, Evidence, Method, SpeechScores};
use crate::transcribe::policy::Policy;
use crate::transcribe::verdict::Change::*;
use crate::transcribe::verdict::Verdict::{self, *};
use crate::transcribe::verdict::{Attempts, Fault, Reason, decide, screen};
use crate::whisper::model::StartScores;

type Edit = fn(&mut Evidence);

/// Ten seconds of clear speech, after `edits`.
fn evidence(edits: &[Edit]) -> Evidence {
    let mut evidence = Evidence {
        method: Method { is_folded: true, ..Method::default() },
        length: MelFrames(1000),
        voice: Some(VoiceActivity { seconds: 8.0, peak: 0.95 }),
        scores: StartScores { no_speech: 0.02, language_share: Some(0.98), language: None },
        stop: Stop::Ended,
        avg_logprob: -0.25,
        avg_bonus: 0.0,
        compression_ratio: 1.4,
        text_tokens: 30,
        repeated_trigrams: 0,
        is_only_marks: false,
        alignment: None,
        speech: None,
    };
    edits.iter().for_each(|edit| edit(&mut evidence));
    evidence
}

const fn aligned(words: usize, share: f64, misaligned_at: Option<f64>) -> Option<AlignmentScores> {
    Some(AlignmentScores {
        words,
        missed: share,
        wide: share,
        spread: 0.1 + share,
        misaligned_at,
        has_gap: false,
    })
}

const UNFOLDED: Edit = |it| it.method.is_folded = false;
const BOOSTED: Edit = |it| it.method.is_boosted = true;
const SHORT: Edit = |it| it.length = MelFrames(700);
const NO_DETECTOR: Edit = |it| it.voice = None;
const FAINT: Edit = |it| it.voice = Some(VoiceActivity { seconds: 1.0, peak: 0.6 });
const UNSURE: Edit = |it| (it.scores.no_speech, it.scores.language_share) = (0.4, Some(0.4));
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
const BLURRED: Edit = |it| it.alignment = aligned(1, 0.2, None);
const SKIPS: Edit = |it| it.alignment = aligned(20, 0.1, Some(6.0));

const PROMPTED: Edit = |it| it.method.is_prompted = true;
const EMPTY: Edit = |it| it.text_tokens = 0;
const MAY_HAVE_GAP: Edit = |it| it.alignment.as_mut().unwrap().has_gap = true;

const fn detected(log_odds: f32) -> Option<SpeechScores> {
    Some(SpeechScores { log_odds, passage_log_odds: log_odds, share: 1.0, gap: None })
}

const NOT_HEARD: Edit = |it| it.speech = detected(-3.0);
const HALF_HEARD: Edit = |it| it.speech = detected(5.0);
const HEARD: Edit = |it| it.speech = detected(10.0);
const AMID_TALK: Edit = |it| it.speech.as_mut().unwrap().passage_log_odds = 13.0;
const IN_PART: Edit = |it| it.speech.as_mut().unwrap().share = 0.2;
const GAP: Edit = |it| it.speech.as_mut().unwrap().gap = Some(Gap { start: 5.0, end: 9.0, excess: 3.0 });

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
fn with_the_neural_detector_the_evidence_is_added_up() {
    const NO_OPINION: Edit = |it| it.scores.no_speech = 0.0;
    check(
        &policy(|_| {}).with_neural_detector(512),
        &[],
        &[
            ("clear speech costs nothing more", &[], Accept),
            ("halting speech is aligned", &[HALTING], NeedAlignment),
            ("which is enough if it is attended to", &[HALTING, ON_WORDS], Accept),
            ("but not if it is also in no clear language", &[HALTING, UNSURE, ON_WORDS], NeedDetector),
            ("a few words are aligned", &[SPARSE], NeedAlignment),
            ("and then listened to", &[SPARSE, FEW_WORDS], NeedDetector),
            ("one clear word", &[SPARSE, FEW_WORDS, HALF_HEARD], Accept),
            ("one word in no clear language", &[SPARSE, UNSURE, HALTING, FEW_WORDS, HEARD], Accept),
            ("a likely word on noise", &[SPARSE, FEW_WORDS, NOT_HEARD], Drop(Reason::Noise)),
            ("a sneeze", &[SPARSE, UNSURE, UNLIKELY, BLURRED, HALF_HEARD], Drop(Reason::Noise)),
            (
                "the same, by a model with no no-speech probability",
                &[SPARSE, UNSURE, NO_OPINION, UNLIKELY, BLURRED, HALF_HEARD],
                Drop(Reason::Noise),
            ),
            ("a close call", &[SPARSE, UNSURE, UNLIKELY, FEW_WORDS, HALF_HEARD], Drop(Reason::NotUnderstood)),
            (
                "the same amid talk",
                &[SPARSE, UNSURE, UNLIKELY, UNFOLDED, FEW_WORDS, HALF_HEARD, AMID_TALK],
                Retry(Reheat, Fault::Unlikely),
            ),
            ("a prompt echoed on noise", &[PROMPTED, UNSURE, STRAY, NOT_HEARD], Drop(Reason::StrayAttention)),
            ("notes", &[MARKS, FEW_WORDS, NOT_HEARD], Drop(Reason::OnlyMarks)),
        ],
    );
    check(
        &policy(|options| options.no_speech_threshold = None).with_neural_detector(512),
        &[],
        &[("nothing is dropped with no threshold", &[SPARSE, UNSURE, FEW_WORDS, NOT_HEARD], Accept)],
    );
}

#[test]
fn tiny_keeps_a_faint_word_that_base_would_be_surer_of() {
    let faint = evidence(&[SPARSE, UNSURE, HALTING, FEW_WORDS, |it| it.speech = detected(4.6)]);
    let verdicts = [384, 512].map(|width| decide(&faint, &[], &policy(|_| {}).with_neural_detector(width)));
    assert_eq!(verdicts, [Accept, Drop(Reason::NotUnderstood)]);
}

#[test]
fn speech_with_no_text_is_decoded_every_other_way_and_then_reported() {
    let (policy, disputed) = (policy(|_| {}).with_neural_detector(512), Fault::Disputed(Reason::NoSpeech));
    check(
        &policy,
        &[],
        &[
            ("a word in a long noise", &[EMPTY, FEW_WORDS, HALF_HEARD, IN_PART], Focus),
            ("prompted", &[EMPTY, FEW_WORDS, HALF_HEARD, PROMPTED], Retry(Unprompt, disputed)),
            ("folded", &[EMPTY, FEW_WORDS, HALF_HEARD], Retry(Unfold, disputed)),
            ("long", &[EMPTY, FEW_WORDS, HALF_HEARD, UNFOLDED], SPLIT_IN_HALF),
            (
                "nothing is left",
                &[EMPTY, FEW_WORDS, HALF_HEARD, UNFOLDED, SHORT],
                Drop(Reason::NotUnderstood),
            ),
            ("nobody spoke", &[EMPTY, FEW_WORDS, NOT_HEARD], Drop(Reason::NoSpeech)),
            ("prompted text is always aligned", &[PROMPTED], NeedAlignment),
            ("a voice with no words", &[PROMPTED, ON_WORDS, MAY_HAVE_GAP], NeedDetector),
            ("that was no speech", &[PROMPTED, ON_WORDS, MAY_HAVE_GAP, HEARD], Accept),
            (
                "that the prompt has said",
                &[PROMPTED, ON_WORDS, HEARD, GAP],
                Retry(Unprompt, Fault::Incomplete),
            ),
            ("that folding may have hidden", &[ON_WORDS, HEARD, GAP], Retry(Unfold, Fault::Incomplete)),
            (
                "that was skipped",
                &[ON_WORDS, HEARD, GAP, UNFOLDED],
                Split { near: Some(5.0), keeps_start: true },
            ),
        ],
    );
    check(
        &policy,
        &[(evidence(&[UNLIKELY, ON_WORDS, HEARD]), Unfold, Fault::Unlikely)],
        &[(
            "a worse attempt does not drop a window that had text",
            &[UNFOLDED, EMPTY, FEW_WORDS, HEARD],
            Retry(Reheat, disputed),
        )],
    );
}

#[test]
fn only_a_large_model_is_spared_the_windows_that_the_detectors_reject() {
    let [base, turbo] = [512, 1280].map(|width| policy(|_| {}).with_neural_detector(width));
    assert!(turbo.screens_first && !base.screens_first);
    assert_eq!([-3.0, 5.0].map(|log_odds| screen(log_odds, &turbo)), [Err(Reason::Noise), Ok(())]);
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
            ("only its boosted phrases are", &[UNLIKELY, BOOSTED, |it| it.avg_bonus = 0.5], Accept),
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
        &[failed(&[LOOPS]); 4],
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
fn heat_is_given_up_when_it_has_twice_failed_to_beat_unlikely_text() {
    const WORSE: Edit = |it| it.avg_logprob = -1.6;
    let verdict = |options: Options, earlier: &[&[Edit]], last: Edit| {
        let tried: Vec<_> = earlier.iter().map(|edits| (evidence(edits), Reheat, Fault::Unlikely)).collect();
        decide(&evidence(&[UNFOLDED, SHORT, ON_WORDS, last]), &tried, &Policy::new(&options, false))
    };
    let goes_on =
        |earlier: &[&[Edit]], last| matches!(verdict(Options::default(), earlier, last), Retry(Reheat, _));
    assert_eq!(verdict(Options::default(), &[&[UNLIKELY], &[WORSE]], WORSE), AcceptEarlier(0));
    assert!(goes_on(&[&[UNLIKELY]], WORSE), "once may be chance");
    assert!(goes_on(&[&[WORSE], &[UNLIKELY]], WORSE), "it helped");
    assert!(goes_on(&[&[WORSE], &[WORSE]], UNLIKELY), "it is helping");
    assert!(goes_on(&[&[LOOPS], &[LOOPS]], LOOPS), "a loop may need more");
    assert_eq!(verdict(Options::exact(), &[&[UNLIKELY], &[WORSE]], WORSE), Retry(Reheat, Fault::Unlikely));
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
