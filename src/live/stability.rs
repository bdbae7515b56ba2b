//! Decides how many of a pass's words are final, while the speech goes on.
//!
//! A word is final when two passes in a row agree on it (LocalAgreement), and the model's attention for it lay
//! well before the end of the audio (AlignAtt). Either rule alone lets more wrong words through.

use super::policy::{DOUBT_LOOK_AHEAD, LAST_LOOK_AHEAD, LOOK_AHEAD, PATIENCE, WIDEST_SPREAD};
use crate::Word;
use crate::time::Seconds;
use crate::transcribe::DecodedWord;

/// The pass before gave the `earlier` words, and this one has `heard` the audio up to that time.
pub(super) fn count_final(earlier: &[DecodedWord], words: &[DecodedWord], heard: Seconds) -> usize {
    let agreed = earlier.iter().zip(words).take_while(|(a, b)| letters(&a.word).eq(letters(&b.word))).count();
    let age =
        |word: &Word| heard - word.end.max(word.attention_center + word.attention_spread.min(WIDEST_SPREAD));
    let is_heard_out = |&(index, DecodedWord { word, .. }): &(usize, &DecodedWord)| {
        let least = if index + 1 == words.len() { LAST_LOOK_AHEAD } else { LOOK_AHEAD };
        age(word) >= least + f64::from(1.0 - word.probability) * DOUBT_LOOK_AHEAD
    };
    let stable = words[..agreed].iter().enumerate().take_while(is_heard_out).count();
    stable.max(words.iter().take_while(|it| age(&it.word) >= PATIENCE).count())
}

/// Case and punctuation depend on what follows, so the later pass has the say in them.
fn letters(word: &Word) -> impl Iterator<Item = char> {
    word.word.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}
