//! Makes phrases impossible, by banning whichever token would complete one.

use super::trie::{self, Tail, Trie};

/// Phrases are kept, and text is matched, with ASCII letters in lower case.
#[derive(Default)]
pub(super) struct Bans {
    trie: Trie,
    /// Tokens that hold a whole phrase.
    standing: Vec<u32>,
}

/// Whether a token that has `rest` after a phrase's last letter leaves the phrase as a word of its own.
fn ends_word(phrase: &str, rest: &[u8]) -> bool {
    let next = rest.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    phrase.ends_with(|last: char| trie::is_unspaced(last) || !last.is_alphanumeric())
        || !next.is_some_and(char::is_alphanumeric)
}

impl Bans {
    pub(super) fn new(phrases: &[String], tokens: &[&[u8]]) -> Self {
        let mut this = Self::default();
        if phrases.is_empty() {
            return this;
        }
        let mut sorted: Vec<(Vec<u8>, u32)> =
            tokens.iter().map(|token| token.to_ascii_lowercase()).zip(0..).collect();
        sorted.sort_unstable();
        for (index, phrase) in phrases.iter().enumerate() {
            let mut spellings = trie::capitalisations(phrase);
            spellings.extend([phrase.to_lowercase(), phrase.to_uppercase()]);
            spellings.iter_mut().for_each(|spelling| spelling.make_ascii_lowercase());
            spellings.sort();
            spellings.dedup();
            for (root, spelling) in spellings.iter().flat_map(|spelling| trie::starts(spelling)) {
                for (start, node) in
                    this.trie.insert(root, spelling.as_bytes(), index).into_iter().enumerate()
                {
                    let missing = &spelling.as_bytes()[start..];
                    let from = sorted.partition_point(|(token, _)| token.as_slice() < missing);
                    let completing = sorted[from..]
                        .iter()
                        .map_while(|(token, id)| Some((token.strip_prefix(missing)?, *id)));
                    let banned = completing.filter(|(rest, _)| ends_word(phrase, rest));
                    this.trie.nodes[node].next.extend(banned.map(|(_, id)| (id, f32::NEG_INFINITY)));
                }
            }
        }
        this.trie.settle();
        this.standing = sorted
            .iter()
            .filter(|(token, _)| this.holds_phrase(phrases, token))
            .map(|entry| entry.1)
            .collect();
        this
    }

    fn holds_phrase(&self, phrases: &[String], token: &[u8]) -> bool {
        // As if in the middle of a word: what holds only at a word's start is left to each step.
        let (mut nodes, mut tail) = (Vec::new(), Tail::default());
        tail.push(b'a');
        token.iter().enumerate().any(|(index, &byte)| {
            self.trie.advance(&mut nodes, &tail, byte);
            tail.push(byte);
            let mut ended = nodes.iter().filter_map(|&node| self.trie.nodes[node].phrase);
            ended.any(|phrase| ends_word(&phrases[phrase], &token[index + 1..]))
        })
    }

    pub(super) fn standing(&self) -> impl Iterator<Item = (u32, f32)> {
        self.standing.iter().map(|&id| (id, f32::NEG_INFINITY))
    }

    pub(super) fn add_step_bias(&self, nodes: &[usize], tail: &Tail, step_bias: &mut Vec<(u32, f32)>) {
        step_bias.extend(self.trie.matching(nodes, tail).flat_map(|node| &node.next));
    }

    pub(super) fn advance(&self, nodes: &mut Vec<usize>, mut tail: Tail, bytes: &[u8]) {
        for &byte in bytes {
            self.trie.advance(nodes, &tail, byte.to_ascii_lowercase());
            tail.push(byte);
        }
    }
}
