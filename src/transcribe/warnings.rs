//! What a transcript warns of, each with its times.

use std::ops::Range;

use super::attempt::Attempt;
use super::window::Window;
use crate::Task;
use crate::time::Seconds;
use crate::whisper::checkpoint::Tokens;

/// A recording gives at most this many lines, and one that counts the rest.
const MAX_LINES: usize = 20;
/// Spans of one kind that are less than this apart share a line.
const SAME_SPAN: Seconds = 3.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Concern {
    LostSpeech,
    /// The indices of the language that was heard, and of the one that it was written in.
    OtherLanguage(usize, usize),
}

pub(super) type Warning = (Concern, Range<Seconds>);

/// What is wrong with an attempt that is kept all the same.
pub(super) fn of_accepted(window: &Window, attempt: &Attempt) -> impl Iterator<Item = Warning> + use<> {
    let (evidence, policy) = (&attempt.evidence, &window.settings.policy);
    let gap = evidence
        .speech
        .and_then(|it| it.gap)
        .filter(|gap| policy.checks_order && gap.excess > policy.lost_speech);
    let is_clear = window.settings.options.task == Task::Transcribe
        && evidence.scores.language_share > Some(policy.sure_language)
        && evidence.voice.is_some_and(|voice| voice.seconds > policy.other_language_seconds);
    let languages =
        evidence.scores.language.zip(window.language).filter(|(heard, used)| is_clear && heard != used);
    let other_language = languages.map(|(heard, used)| (Concern::OtherLanguage(heard, used), window.times()));
    gap.map(|gap| (Concern::LostSpeech, gap.start..gap.end)).into_iter().chain(other_language)
}

/// The lines for a recording's warnings, which are in the order of their times.
pub(super) fn lines(name: &str, warnings: Vec<Warning>, tokens: &Tokens) -> Vec<String> {
    let mut merged: Vec<Warning> = Vec::new();
    for (concern, times) in warnings {
        match merged.last_mut() {
            Some(last) if last.0 == concern && times.start < last.1.end + SAME_SPAN => last.1.end = times.end,
            _ => merged.push((concern, times)),
        }
    }
    let line = |(concern, Range { start, end }): &Warning| match *concern {
        Concern::LostSpeech => {
            format!(
                "{name}: there seems to be speech from {start:.1} to {end:.1} s that is not in the transcript"
            )
        }
        Concern::OtherLanguage(heard, used) => {
            let [heard, used] = [heard, used].map(|language| tokens.language_code(Some(language)));
            format!(
                "{name}: the speech from {start:.1} to {end:.1} s seems to be in the language {heard}, and was \
                 transcribed as {used}; detect the language per window to follow it"
            )
        }
    };
    let rest = merged.len().checked_sub(MAX_LINES).filter(|&rest| rest > 0);
    let rest =
        rest.map(|rest| format!("{name}: {rest} later spans may lack speech, or be in another language"));
    merged.iter().take(MAX_LINES).map(line).chain(rest).collect()
}
