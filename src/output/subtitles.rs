//! The syntax of SubRip and WebVTT.

use unicode_segmentation::UnicodeSegmentation;

use super::cues::{Cue, Joint};
use super::one_line;

/// Invisible. It spoils the markup that players act on but that has no escape: SubRip tags, `{\i1}`, `\N`.
const WORD_JOINER: char = '\u{2060}';

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subtitles {
    Srt,
    Vtt,
}

impl Subtitles {
    /// Appends the file's `number`th cue, counted from 1.
    pub fn render(self, number: usize, cue: &Cue, out: &mut String) {
        if self == Self::Srt {
            *out += &format!("{number}\n");
        }
        *out += &format!("{} --> {}", self.timestamp(cue.start), self.timestamp(cue.end));
        for (index, piece) in cue.pieces.iter().enumerate() {
            *out += match piece.joint {
                Joint::None => "",
                Joint::Space => " ",
                Joint::Line | Joint::Cue => "\n",
            };
            if let Some(name) = cue.speaker.filter(|_| index == 0) {
                let (open, close) = if self == Self::Vtt { ("<v ", ">") } else { ("", ": ") };
                *out += open;
                one_line(name).chars().for_each(|character| self.push_escaped(character, out));
                *out += close;
            }
            let (open, close) = if cue.underlined == Some(index) { ("<u>", "</u>") } else { ("", "") };
            *out += open;
            for character in piece.glyphs.iter().flat_map(|glyph| glyph.text.chars()) {
                self.push_escaped(character, out);
            }
            *out += close;
        }
        *out += "\n\n";
    }

    /// The characters that a speaker's name takes on screen. WebVTT has it in a tag.
    pub fn label_width(self, speaker: Option<&str>) -> usize {
        speaker
            .filter(|_| self == Self::Srt)
            .map_or(0, |name| one_line(name).graphemes(true).count() + ": ".len())
    }

    fn timestamp(self, ms: u64) -> String {
        let (hours, minutes, seconds, ms) = (ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000);
        match self {
            Self::Srt => format!("{hours:02}:{minutes:02}:{seconds:02},{ms:03}"),
            Self::Vtt if hours > 0 => format!("{hours:02}:{minutes:02}:{seconds:02}.{ms:03}"),
            Self::Vtt => format!("{minutes:02}:{seconds:02}.{ms:03}"),
        }
    }

    fn push_escaped(self, character: char, out: &mut String) {
        match (self, character) {
            (Self::Vtt, '&') => *out += "&amp;",
            (Self::Vtt, '<') => *out += "&lt;",
            (Self::Vtt, '>') => *out += "&gt;",
            (Self::Srt, '<') | (_, '{' | '\\') => out.extend([character, WORD_JOINER]),
            (Self::Srt, '>') => {
                // An arrow would make this a line of times.
                while out.ends_with("--") {
                    out.pop();
                }
                out.push('>');
            }
            _ => out.push(character),
        }
    }
}
