//! Finds where the model lost its place in speech that repeats itself, such as instructions or a count.
//!
//! There it tends to copy its own text instead of listening, and so skips a phrase or writes one twice. The text
//! reads well either way, but the alignment shows it: sound that no word accounts for, or words that take no time.
//! The window is cut just before it, and the rest is decoded afresh, with less to copy.

use std::collections::HashSet;
use std::ops::Range;

use super::attempt::Attempt;
use super::grounding::Grounding;
use super::pauses;
use super::plan::Plan;
use super::reader::Passage;
use crate::Word;
use crate::whisper::Task;

/// Text repeats itself if this share of its runs of three tokens have come before. In prose, few have.
const ECHO_SHARE: f64 = 0.15;
/// A word has swallowed others if it spans more seconds of sound than the first, plus the second for each token.
const LONGEST_WORD: (f64, f64) = (0.7, 0.2);
/// So many words cannot be said in so many seconds.
const TOO_FAST: (usize, f64) = (3, 0.1);
/// In mel frames. A shorter part is misheard for want of context.
const SHORTEST_PART: usize = 400;
/// Seconds before a stumble at which to look for a pause, since the alignment is unsure around it.
const LEAD: f64 = 1.5;

pub(super) struct Cut {
    pub(super) frame: usize,
    /// How many text tokens lie before it, if they can be kept. They were decoded with more context than a part has.
    pub(super) kept: Option<usize>,
}

/// A window that might have to be cut in two.
pub(super) struct Suspect<'a> {
    pub(super) plan: &'a Plan,
    pub(super) passage: &'a Passage,
    pub(super) window: &'a Range<usize>,
    pub(super) is_folded: bool,
}

impl Suspect<'_> {
    fn can_be_cut(&self) -> bool {
        let options = &self.plan.options;
        let may_retry = options.stop_loops && options.temperature_increment_on_fallback.is_some();
        may_retry && self.passage.activity.is_some() && self.window.len() > 2 * SHORTEST_PART
    }

    /// Whether the attempt is worth aligning. A translation's words need not keep to the order of the speech.
    pub(super) fn may_stumble(&self, attempt: &Attempt) -> bool {
        let is_text = |id: &u32| *id < self.plan.model.tokens.end;
        self.can_be_cut()
            && self.plan.options.task == Task::Transcribe
            && !attempt.was_cut_off()
            && repeats_itself(&attempt.tokens.iter().copied().filter(is_text).collect::<Vec<_>>())
    }

    /// Where to cut the window, if the attempt should not stand whole. `words` are its own, if it may stumble.
    pub(super) fn cut(&self, attempt: &Attempt, words: &[Word]) -> Option<Cut> {
        let Self { plan, passage, window, is_folded } = *self;
        if !self.can_be_cut() || attempt.is_silence(plan) || attempt.grounding == Grounding::Invented {
            return None;
        }
        let pauses = pauses::find(passage.activity.as_ref()?, passage.offset);
        let words = if self.may_stumble(attempt) { words } else { &[] };
        // A higher temperature gets out of repeats only by straying from what was said. Folding may be to blame
        // for a loop, so that is ruled out first.
        let is_stuck = attempt.is_repetitive(plan) && !(is_folded && attempt.was_cut_off());
        let middle = is_stuck.then(|| passage.time(window.start.midpoint(window.end)));
        let time = find(words, &pauses).map(|time| time - LEAD).or(middle)?;
        let frame = passage.pause_near(time, window.start + SHORTEST_PART..window.end - SHORTEST_PART)?;
        Some(Cut { frame, kept: tokens_to_keep(passage.time(frame), words, &pauses) })
    }
}

pub(super) fn repeats_itself(text: &[u32]) -> bool {
    let mut seen = HashSet::new();
    text.windows(3).filter(|&run| !seen.insert(run)).count() as f64 > ECHO_SHARE * text.len() as f64
}

/// The time of the first skipped or doubled phrase.
pub(super) fn find(words: &[Word], pauses: &[Range<f64>]) -> Option<f64> {
    (1..words.len()).find_map(|index| {
        let word = &words[index];
        let (start, end) = (words[index - 1].end, word.end);
        let quiet: f64 =
            pauses.iter().map(|pause| (pause.end.min(end) - pause.start.max(start)).max(0.0)).sum();
        let skips = end - start - quiet > LONGEST_WORD.0 + LONGEST_WORD.1 * word.tokens.len() as f64;
        let doubles =
            words.get(index + TOO_FAST.0 - 1).is_some_and(|last| last.end - word.start < TOO_FAST.1);
        (skips || doubles).then_some(start.midpoint(end))
    })
}

/// The number of tokens in the words before `time`, unless there are none or they hold a stumble.
pub(super) fn tokens_to_keep(time: f64, words: &[Word], pauses: &[Range<f64>]) -> Option<usize> {
    let count = words.iter().take_while(|word| word.start.midpoint(word.end) < time).count();
    // With the next word too, which would have swallowed a phrase that was skipped just before it.
    let is_clean = count > 0 && find(&words[..words.len().min(count + 1)], pauses).is_none();
    is_clean.then(|| words[..count].iter().map(|word| word.tokens.len()).sum())
}
