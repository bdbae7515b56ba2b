//! Tells real text from invented text by where the model was listening.
//!
//! For a word that was spoken, attention is narrow and centred on the word. For one that is made up, or repeated
//! in a loop, it is wide and somewhere else.

use crate::Word;

/// Fewer words are too few to judge by.
const FEWEST_WORDS: usize = 5;
/// In seconds: how far from a word its attention may be centred, and how wide that usually is.
const NEAR: f64 = 1.0;
const NARROW: f64 = 0.6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grounding {
    Heard,
    Invented,
    Unknown,
}

impl Grounding {
    pub(super) fn of(words: &[Word]) -> Self {
        let share = |holds: fn(&Word) -> bool| {
            words.iter().filter(|word| holds(word)).count() as f64 / words.len() as f64
        };
        let astray = share(|word| (word.attention_center - (word.start + word.end) / 2.0).abs() > NEAR);
        let wide = share(|word| word.attention_spread > NARROW);
        match (astray, wide) {
            _ if words.len() < FEWEST_WORDS => Self::Unknown,
            (..=0.25, ..0.5) => Self::Heard,
            (0.5.., 0.5..) => Self::Invented,
            _ => Self::Unknown,
        }
    }
}
