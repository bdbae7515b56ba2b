//! Favours phrases: each token that starts or continues one gets a bonus.

use std::collections::HashMap;

use super::trie::{self, ANYWHERE, Tail, Trie};

/// How much of a phrase a token must reach for the full bonus, in bytes. A shorter start, which many
/// other words share, gets less.
const TELLING_BYTES: f32 = 6.0;
/// The share of the bonus that a phrase's first token gets. Any word could be mistaken for that token, while the
/// later ones are favoured only once the phrase has begun.
const OPENING_SHARE: f32 = 0.3;
/// Up to that share, a first token gets this times the square of how far it reaches.
const OPENING_GROWTH: f32 = 0.4;
/// For how many tokens a phrase that has just been said gets no help in starting again.
const COOL_DOWN: usize = 8;

/// A phrase to favour.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Boost {
    /// A name or term, of any number of words.
    pub phrase: String,
    /// What is added to the logits of its tokens, and in part to the first one's: above 0, and at most 50.
    pub strength: f32,
}

impl Boost {
    /// Enough to settle a doubt, and too little to overrule clear speech.
    pub const DEFAULT_STRENGTH: f32 = 6.0;
    pub(super) const MAX_STRENGTH: f32 = 50.0;

    /// A boost of the default strength.
    pub fn new(phrase: impl Into<String>) -> Self {
        Self::with_strength(phrase, Self::DEFAULT_STRENGTH)
    }

    /// A boost of the given strength.
    pub fn with_strength(phrase: impl Into<String>, strength: f32) -> Self {
        Self { phrase: phrase.into(), strength }
    }
}

#[derive(Default)]
pub(super) struct Boosts {
    trie: Trie,
    /// The tokens that start each phrase.
    openers: Vec<Vec<u32>>,
}

/// What the last token did to the phrases.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// It carried on a phrase that had been started.
    pub(super) continued: bool,
    pub(super) finished: bool,
}

/// One sequence's place in the phrases.
#[derive(Clone, Default)]
pub(super) struct BoostCursor {
    nodes: Vec<usize>,
    /// Phrases that were just said, each with the tokens since.
    cooling: Vec<(usize, usize)>,
    pub(super) progress: Progress,
}

fn find(biases: &[(u32, f32)], id: u32) -> f32 {
    biases.binary_search_by_key(&id, |entry| entry.0).map_or(0.0, |index| biases[index].1)
}

impl Boosts {
    pub(super) fn new(boosts: &[Boost], tokens: &[&[u8]]) -> Self {
        let mut this = Self::default();
        if boosts.is_empty() {
            return this;
        }
        let ids: HashMap<&[u8], u32> = tokens.iter().copied().zip(0..).collect();
        let longest = tokens.iter().map(|token| token.len()).max().unwrap_or(0);
        for (index, boost) in boosts.iter().enumerate() {
            let (mut spellings, mut openers) = (trie::capitalisations(&boost.phrase), Vec::new());
            spellings.sort();
            spellings.dedup();
            for (root, spelling) in spellings.iter().flat_map(|spelling| trie::starts(spelling)) {
                let (bytes, space) = (spelling.as_bytes(), usize::from(spelling.starts_with(' ')));
                let telling = TELLING_BYTES.min((bytes.len() - space) as f32);
                for (start, node) in this.trie.insert(root, bytes, index).into_iter().enumerate() {
                    for end in start.max(space) + 1..=bytes.len().min(start + longest) {
                        let Some(&id) = ids.get(&bytes[start..end]) else { continue };
                        let reach = ((end - space) as f32 / telling).min(1.0);
                        // Squared, since a long list has nearly every short token among its openers.
                        let share = if start <= space {
                            OPENING_SHARE.min(OPENING_GROWTH * reach * reach)
                        } else {
                            reach
                        };
                        this.trie.nodes[node].next.push((id, boost.strength * share));
                        openers.extend((start == 0).then_some(id));
                    }
                }
            }
            this.openers.push(openers);
        }
        this.trie.settle();
        this
    }

    /// The bonuses that hold whatever came before.
    pub(super) fn standing(&self) -> &[(u32, f32)] {
        &self.trie.nodes[ANYWHERE].next
    }

    /// The whole bonus of `id` as the next token.
    pub(super) fn bonus(&self, cursor: &BoostCursor, tail: &Tail, id: u32) -> f32 {
        let continuing =
            cursor.nodes.iter().map(|&node| find(&self.trie.nodes[node].next, id)).fold(0.0, f32::max);
        if cursor.cooling.iter().any(|&(phrase, _)| self.openers[phrase].contains(&id)) {
            return continuing;
        }
        let opening = self.trie.matching(&[], tail).map(|node| find(&node.next, id));
        opening.fold(continuing.max(find(self.standing(), id)), f32::max)
    }

    /// Adds what turns the standing bonuses into this step's.
    pub(super) fn add_step_bias(&self, cursor: &BoostCursor, tail: &Tail, step_bias: &mut Vec<(u32, f32)>) {
        let mut ids: Vec<u32> = self
            .trie
            .matching(&cursor.nodes, tail)
            .flat_map(|node| &node.next)
            .map(|entry| entry.0)
            .collect();
        ids.extend(cursor.cooling.iter().flat_map(|&(phrase, _)| &self.openers[phrase]));
        ids.sort_unstable();
        ids.dedup();
        step_bias
            .extend(ids.into_iter().map(|id| (id, self.bonus(cursor, tail, id) - find(self.standing(), id))));
    }

    pub(super) fn advance(&self, cursor: &mut BoostCursor, mut tail: Tail, id: u32, bytes: &[u8]) {
        let continued =
            bytes.is_empty() || cursor.nodes.iter().any(|&node| find(&self.trie.nodes[node].next, id) > 0.0);
        for &byte in bytes {
            self.trie.advance(&mut cursor.nodes, &tail, byte);
            tail.push(byte);
        }
        cursor.progress = Progress { continued, finished: false };
        if !bytes.is_empty() {
            cursor.cooling.iter_mut().for_each(|entry| entry.1 += 1);
            cursor.cooling.retain(|entry| entry.1 < COOL_DOWN);
            for phrase in cursor.nodes.iter().filter_map(|&node| self.trie.nodes[node].phrase) {
                cursor.cooling.push((phrase, 0));
                cursor.progress.finished = true;
            }
        }
    }
}
