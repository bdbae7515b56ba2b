//! Compares a fork with the sequence that it left.
//!
//! The two may have spent different numbers of tokens on the same sound, and the one that is further on has paid for
//! more of it. So they are compared where they meet, by writing the same tokens again.

use std::ops::Range;

use super::{Branch, Hypothesis};

/// A phrase that replaces only part of a word makes the next tokens unlikely, so it is judged with this many of them.
const TOKENS_AFTER: usize = 2;
/// Two that have not met this many tokens after the phrase are compared where they stand.
const LONGEST_WAIT: usize = 6;

/// A boosted phrase in a sequence.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub(super) phrase: usize,
    pub(super) last_token: usize,
    pub(super) bonus: f32,
}

impl Hypothesis {
    pub(super) fn mentions_in(&self, tokens: Range<usize>) -> Vec<Mention> {
        self.mentions.iter().copied().filter(|mention| tokens.contains(&mention.last_token)).collect()
    }
}

/// How far a fork is ahead, or `None` if it is too soon to say. Its first `phrase_end` tokens end with its phrase.
pub(super) fn lead((fork, fork_stop): &Branch, (settled, stop): &Branch, phrase_end: usize) -> Option<f32> {
    let (own, other, parted) = (&fork.tokens, &settled.tokens, fork.shared_with(settled));
    let meeting = |own_end: usize| {
        let ends = (parted + TOKENS_AFTER..=other.len())
            .filter(|&end| other[..end].ends_with(&own[own_end - TOKENS_AFTER..own_end]));
        Some([own_end, ends.min_by_key(|end| end.abs_diff(own_end))?])
    };
    let is_due = fork_stop.and(*stop).is_some() || own.len().max(other.len()) >= phrase_end + LONGEST_WAIT;
    let (ends, log_odds) = match (phrase_end.max(parted) + TOKENS_AFTER..=own.len()).find_map(meeting) {
        Some(ends) => {
            let sum = |of: &Hypothesis, end: usize| of.token_log_probs[parted..end].iter().sum::<f32>();
            (ends, sum(fork, ends[0]) - sum(settled, ends[1]))
        }
        None if is_due => ([own.len(), other.len()], fork.log_prob - settled.log_prob),
        None => return None,
    };
    let (own, other) = (fork.mentions_in(parted..ends[0]), settled.mentions_in(parted..ends[1]));
    Some(log_odds + unshared_bonus(&own, &other) - unshared_bonus(&other, &own))
}

/// Between two ways to the same phrase the model alone chooses, or a strong boost would pay for skipping a word.
fn unshared_bonus(own: &[Mention], other: &[Mention]) -> f32 {
    own.iter().filter(|own| other.iter().all(|other| other.phrase != own.phrase)).map(|own| own.bonus).sum()
}
