//! Phrases matched byte by byte against the text so far, whatever tokens it was spelt in.

/// The root of the spellings that may start anywhere: after their own space, or in a script without spaces.
pub(super) const ANYWHERE: usize = 0;
/// The root of those that start only where a word can: at the beginning, or after punctuation.
pub(super) const WORD_START: usize = 1;

#[derive(Default)]
pub(super) struct Node {
    children: Vec<(u8, usize)>,
    /// The bias that tokens get while this node matches the end of the text.
    pub(super) next: Vec<(u32, f32)>,
    /// The phrase that ends here.
    pub(super) phrase: Option<usize>,
}

pub(super) struct Trie {
    pub(super) nodes: Vec<Node>,
}

impl Default for Trie {
    fn default() -> Self {
        Self { nodes: vec![Node::default(), Node::default()] }
    }
}

impl Trie {
    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        self.nodes[node].children.iter().find(|child| child.0 == byte).map(|child| child.1)
    }

    /// Adds a spelling, and returns the node before each of its bytes.
    pub(super) fn insert(&mut self, root: usize, spelling: &[u8], phrase: usize) -> Vec<usize> {
        let (mut node, mut path) = (root, Vec::with_capacity(spelling.len()));
        for &byte in spelling {
            path.push(node);
            node = self.child(node, byte).unwrap_or_else(|| {
                let new = self.nodes.len();
                self.nodes[node].children.push((byte, new));
                self.nodes.push(Node::default());
                new
            });
        }
        self.nodes[node].phrase = Some(phrase);
        path
    }

    /// Sorts each node's biases by id, and keeps the strongest for each.
    pub(super) fn settle(&mut self) {
        for node in &mut self.nodes {
            node.next.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            node.next.dedup_by_key(|entry| entry.0);
        }
    }

    /// Moves the matches in `nodes` past `byte`, and starts new ones. `before` is the text's last few bytes.
    pub(super) fn advance(&self, nodes: &mut Vec<usize>, before: &Tail, byte: u8) {
        nodes.retain_mut(|node| self.child(*node, byte).map(|child| *node = child).is_some());
        nodes.extend(self.child(ANYWHERE, byte));
        nodes.extend(self.child(WORD_START, byte).filter(|_| before.is_word_start()));
    }

    /// The nodes whose biases hold now, other than [`ANYWHERE`]'s, which always do.
    pub(super) fn matching<'a>(
        &'a self,
        nodes: &'a [usize],
        tail: &Tail,
    ) -> impl Iterator<Item = &'a Node> + use<'a> {
        nodes.iter().copied().chain(tail.is_word_start().then_some(WORD_START)).map(|node| &self.nodes[node])
    }
}

/// The two ways in which `phrase` can start, each with its root.
pub(super) fn starts(phrase: &str) -> [(usize, String); 2] {
    let bare_root = if phrase.starts_with(is_unspaced) { ANYWHERE } else { WORD_START };
    [(ANYWHERE, format!(" {phrase}")), (bare_root, phrase.to_owned())]
}

/// `phrase` as given, and with its first letter in each case.
pub(super) fn capitalisations(phrase: &str) -> Vec<String> {
    let (first, rest) = phrase.split_at(phrase.chars().next().map_or(0, char::len_utf8));
    vec![phrase.to_owned(), first.to_uppercase() + rest, first.to_lowercase() + rest]
}

/// Thai, Lao, Tibetan, Burmese, Khmer, kana and Han characters.
pub(super) fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
}

/// The last four bytes of the text: enough for its last character.
#[derive(Clone, Copy, Default)]
pub(super) struct Tail([u8; 4]);

impl Tail {
    pub(super) fn push(&mut self, byte: u8) {
        self.0 = [self.0[1], self.0[2], self.0[3], byte];
    }

    fn last_char(&self) -> Option<char> {
        self.0.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty())?.valid().chars().next_back()
    }

    /// Whether a word could start here with no space of its own.
    fn is_word_start(&self) -> bool {
        // An apostrophe after a letter is inside a word.
        let inside = self.0[3] == b'\'' && self.0[2].is_ascii_alphabetic();
        self.last_char()
            .is_some_and(|last| last != ' ' && !inside && (!last.is_alphanumeric() || is_unspaced(last)))
    }
}
