//! Where text may be broken, and how much a reader would mind at each place.

use icu_segmenter::{LineSegmenter, WordSegmenter};

use super::Rules;
use crate::Segment;
use crate::output::cues::{Glyph, Joint, Piece, fitting_parts};

const FUNCTION_WORDS: &str = include_str!("../../../models/function-words.txt");
const SENTENCE_MARKS: &str = ".!?…。！？؟।";
const CLAUSE_MARKS: &str = ",;:—–、，；：،";
const CLOSING_QUOTES: &str = "\"'’”»)]」』）";
const CHINESE_PARTICLES: &str = "的了着过吗呢吧啊们得地著過嗎們";

// The cost of a break.
const SENTENCE: f32 = 0.0;
const CLAUSE: f32 = 1.5;
const PHRASE: f32 = 3.5;
const ANYWHERE: f32 = 6.0;
const STRANDING: f32 = 18.0;
const INSIDE_WORD: f32 = 30.0;
/// A pause of this many milliseconds or more makes a break this much cheaper.
const PAUSE: (u64, f32) = (600, 4.0);

/// Text that is never broken.
pub(super) struct Unit<'a> {
    pub piece: Piece<'a>,
    /// The width of a line that holds it, and what a speaker's name takes of a cue's first line.
    pub line_width: usize,
    pub label: usize,
    pub break_cost: f32,
    pub ends_sentence: bool,
    language: &'a str,
    is_cut: bool,
    starts_segment: bool,
}

fn is_kana(character: char) -> bool {
    matches!(character, '\u{3041}'..='\u{30ff}')
}

fn is_hiragana(character: char) -> bool {
    matches!(character, '\u{3041}'..='\u{309f}')
}

fn is_han(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Chinese, Japanese, Thai, Lao, Tibetan, Burmese and Khmer.
fn has_no_spaces(character: char) -> bool {
    is_kana(character)
        || is_han(character)
        || matches!(character, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
}

/// It goes by the script, since a translation keeps the language of its speech.
fn usual_width(segment: &Segment) -> usize {
    let count = |is_kind: fn(char) -> bool| segment.text.chars().filter(|&it| is_kind(it)).count();
    let square = count(|it| is_kana(it) || is_han(it) || matches!(it, '\u{ac00}'..='\u{d7a3}'));
    // A name in Han characters does not make an English sentence Chinese, unless Chinese is being spoken.
    let is_spoken = matches!(&*segment.language, "ja" | "ko" | "yue" | "zh");
    if square == 0 || (!is_spoken && 4 * square < count(char::is_alphabetic)) {
        42
    } else if segment.language == "ja" || count(is_kana) > 0 {
        13
    } else {
        16
    }
}

fn text_of(glyphs: &[Glyph]) -> String {
    glyphs.iter().map(|glyph| glyph.text).collect()
}

/// Cuts text that has no spaces where the dictionary ends a word, if a line may start there.
fn words<'a>(run: &'a [Glyph<'a>]) -> Vec<&'a [Glyph<'a>]> {
    let text = text_of(run);
    if !text.contains(has_no_spaces) {
        return vec![run];
    }
    let words: Vec<usize> = WordSegmenter::new_dictionary(Default::default()).segment_str(&text).collect();
    let lines: Vec<usize> = LineSegmenter::new_dictionary(Default::default()).segment_str(&text).collect();
    let mut offset = 0;
    let ends_word = |glyph: &Glyph| {
        offset += glyph.text.len();
        words.binary_search(&offset).is_ok() && lines.binary_search(&offset).is_ok()
    };
    run.split_inclusive(ends_word).collect()
}

/// One speaker's segments, each with its glyphs.
pub(super) fn units<'a>(
    segments: impl Iterator<Item = (&'a Segment, &'a Vec<Glyph<'a>>)>,
    rules: &Rules,
    label: usize,
) -> Vec<Unit<'a>> {
    let mut units = Vec::<Unit>::new();
    for (segment, glyphs) in segments {
        let line_width = rules.line_width.unwrap_or_else(|| usual_width(segment));
        // A name that would leave no room for the words runs over the limit instead.
        let label = if label <= line_width / 2 { label } else { 0 };
        let first = units.len();
        for word in glyphs.chunk_by(|_, next| !next.after_space).flat_map(words) {
            for (index, glyphs) in fitting_parts(word, line_width - label).enumerate() {
                let is_after_wide_mark = || {
                    units.last().is_some_and(|last| {
                        text_of(last.piece.glyphs).ends_with(['。', '、', '，', '！', '？'])
                    })
                };
                let joint =
                    if glyphs[0].after_space && !is_after_wide_mark() { Joint::Space } else { Joint::None };
                let (piece, language, is_cut) = (Piece { joint, glyphs }, &*segment.language, index > 0);
                units.push(Unit {
                    piece,
                    line_width,
                    label,
                    break_cost: SENTENCE,
                    ends_sentence: true,
                    language,
                    is_cut,
                    starts_segment: units.len() == first,
                });
            }
        }
    }
    for index in 1..units.len() {
        let (cost, pause) = (
            cost_between(&units[index - 1], &units[index]),
            units[index].piece.start().saturating_sub(units[index - 1].piece.end()),
        );
        units[index - 1].ends_sentence = cost == SENTENCE;
        units[index - 1].break_cost = (cost - PAUSE.1 * pause.min(PAUSE.0) as f32 / PAUSE.0 as f32).max(0.0);
    }
    units
}

fn cost_between(before: &Unit, after: &Unit) -> f32 {
    let (left, right) = (text_of(before.piece.glyphs), text_of(after.piece.glyphs));
    let last = left.trim_end_matches(|it| CLOSING_QUOTES.contains(it)).chars().next_back().unwrap_or(' ');
    let first = right.chars().next().unwrap_or(' ');
    let is = |text: &str, kind| is_function_word(before.language, kind, &text.to_lowercase());
    let is_title = last == '.'
        && left.starts_with(char::is_uppercase)
        && is(left.trim_end_matches('.'), "leans")
        && left != "I.";
    if after.is_cut {
        INSIDE_WORD
    } else if is_title
        || right.chars().all(|it| [SENTENCE_MARKS, CLAUSE_MARKS, "»%"].iter().any(|marks| marks.contains(it)))
    {
        STRANDING
    } else if SENTENCE_MARKS.contains(last) && !first.is_lowercase() {
        SENTENCE
    } else if SENTENCE_MARKS.contains(last) || CLAUSE_MARKS.contains(last) {
        CLAUSE
    } else if after.piece.joint == Joint::None {
        // A particle or an ending belongs to the word before it, and so the next phrase starts after one.
        let is_ending = |character| is_hiragana(character) || CHINESE_PARTICLES.contains(character);
        match (is_ending(last), is_ending(first)) {
            _ if last == 'を' => PHRASE,
            (_, true) => STRANDING,
            (true, false) => PHRASE,
            (false, false) => 1.5 * ANYWHERE,
        }
    } else if has_no_spaces(last) {
        CLAUSE
    } else if is(&left, "leans") || !left.contains(char::is_alphanumeric) {
        STRANDING
    } else if after.starts_segment && first.is_uppercase() && right != "I" {
        // In conversation the model often leaves the full stop out.
        CLAUSE
    } else if is(&right, "opens") {
        PHRASE
    } else {
        ANYWHERE
    }
}

/// English counts in every language, for translations.
fn is_function_word(language: &str, kind: &str, word: &str) -> bool {
    FUNCTION_WORDS.lines().map(|line| line.split(' ')).any(|mut entries| {
        entries.next().is_some_and(|code| code == language || code == "en")
            && entries.next() == Some(kind)
            && entries.any(|entry| entry == word)
    })
}
