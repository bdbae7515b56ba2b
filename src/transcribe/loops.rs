//! Notices a loop while it is being decoded.

use crate::decode::{Restrictions, Rule};

/// A loop is the same text at least this many times in a row, over at least this many tokens. People do repeat
/// themselves, but seldom so often and so exactly.
const LEAST_ROUNDS: usize = 4;
const LEAST_TOKENS: usize = 32;

/// Gives up on a sequence that is going round in a loop.
pub(super) struct LoopGuard {
    pub(super) end: u32,
}

impl LoopGuard {
    /// If `generated` ends in a loop, its length up to the end of the loop's first round, with the timestamp
    /// that closes that round.
    pub(super) fn length_before_repeats(&self, generated: &[u32]) -> Option<usize> {
        let (places, text): (Vec<usize>, Vec<u32>) =
            generated.iter().copied().enumerate().filter(|entry| entry.1 < self.end).unzip();
        (1..=text.len() / LEAST_ROUNDS).find_map(|period| {
            let repeated =
                text.iter().rev().zip(text.iter().rev().skip(period)).take_while(|(a, b)| a == b).count();
            (repeated + period >= LEAST_TOKENS.max(LEAST_ROUNDS * period))
                .then(|| (places[text.len() - repeated - 1] + 2).min(places[text.len() - repeated]))
        })
    }
}

impl Rule for LoopGuard {
    fn restrict(&self, _: &[u32], _: &mut Restrictions) {}

    fn gives_up(&self, generated: &[u32]) -> bool {
        self.length_before_repeats(generated).is_some()
    }
}
