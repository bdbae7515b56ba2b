//! Finds where the model lost its place in speech that repeats itself, such as instructions or a count.
//!
//! There it tends to copy its own text instead of listening, and so skips a phrase or writes one twice. The text
//! reads well either way, but the alignment shows it: sound that no word accounts for, or words that take no time.

use std::ops::Range;

use super::policy::Policy;
use crate::Word;
use crate::time::Seconds;

/// The time of the first skipped or doubled phrase.
pub(super) fn find(words: &[Word], pauses: &[Range<Seconds>], policy: &Policy) -> Option<Seconds> {
    let Policy { longest_word, skipped_sound, too_fast, .. } = *policy;
    let sound = |start: Seconds, end: Seconds| {
        let quiet = pauses.iter().map(|pause| (pause.end.min(end) - pause.start.max(start)).max(0.0));
        end - start - quiet.sum::<Seconds>()
    };
    (1..words.len()).find_map(|index| {
        let word = &words[index];
        let (start, end) = (words[index - 1].end, word.end);
        let skips = sound(start, word.start) > skipped_sound
            || sound(start, end) > longest_word.0 + longest_word.1 * word.tokens.len() as f64;
        let doubles =
            words.get(index + too_fast.0 - 1).is_some_and(|last| last.end - word.start < too_fast.1);
        (skips || doubles).then_some(start.midpoint(end))
    })
}

/// The number of tokens in the words that the model heard before a gap that starts at `time`, if there are any.
pub(super) fn tokens_before_gap(time: Seconds, words: &[Word]) -> Option<usize> {
    let heard = words.iter().take_while(|word| word.attention_center < time);
    Some(heard.map(|word| word.tokens.len()).sum()).filter(|&count| count > 0)
}

/// The number of tokens in the words before `time`, unless there are none or they hold such a phrase.
pub(super) fn tokens_to_keep(
    time: Seconds,
    words: &[Word],
    pauses: &[Range<Seconds>],
    policy: &Policy,
) -> Option<usize> {
    let count = words.iter().take_while(|word| word.start.midpoint(word.end) < time).count();
    // With the next word too, which would have swallowed a phrase that was skipped just before it.
    let is_clean = count > 0 && find(&words[..words.len().min(count + 1)], pauses, policy).is_none();
    is_clean.then(|| words[..count].iter().map(|word| word.tokens.len()).sum())
}
