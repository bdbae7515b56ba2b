//! Draws the open segment on a terminal, with its tentative words dimmed, and draws it again as it changes.

use console::{measure_text_width, style};

use crate::LiveEvent;

/// Left free in each row, so that neither the cursor nor an echoed ^C makes the terminal start another.
const SPARE_COLUMNS: usize = 3;

pub struct Screen {
    is_styled: bool,
    settled: String,
    tentative: String,
    /// The rows above the cursor that were drawn last time.
    rows_above: usize,
}

impl Screen {
    pub fn new(is_styled: bool) -> Self {
        Self { is_styled, settled: String::new(), tentative: String::new(), rows_above: 0 }
    }

    /// What to write for an event, on a terminal of this many `columns`.
    pub fn update(&mut self, event: &LiveEvent, columns: usize) -> String {
        let plain = |text: &str| text.replace(char::is_control, " ");
        match event {
            LiveEvent::Tentative { text, .. } => self.tentative = plain(text),
            LiveEvent::Final { text, .. } => {
                self.settled += &plain(text);
                self.tentative.clear();
            }
            _ => {}
        }
        let mut drawn = self.erase() + &self.draw(columns.saturating_sub(SPARE_COLUMNS));
        if let LiveEvent::Segment { .. } = event {
            self.settled.clear();
            self.rows_above = 0;
            drawn.push('\n');
        }
        drawn
    }

    pub fn erase(&mut self) -> String {
        format!("\r{}\x1b[J", "\x1b[A".repeat(std::mem::take(&mut self.rows_above)))
    }

    /// It breaks the rows itself, since it must know how many there are.
    fn draw(&mut self, width: usize) -> String {
        let (mut drawn, mut column) = (String::new(), 0);
        for (text, is_dim) in [(&self.settled, false), (&self.tentative, self.is_styled)] {
            let mut part = String::new();
            for piece in pieces(text, width) {
                if column > 0 && column + measure_text_width(piece) > width {
                    part.push('\n');
                    (column, self.rows_above) = (0, self.rows_above + 1);
                }
                let piece = if column == 0 { piece.trim_start() } else { piece };
                column += measure_text_width(piece);
                part += piece;
            }
            drawn += &style(&part).dim().force_styling(is_dim && !part.is_empty()).to_string();
        }
        drawn
    }
}

/// Each word with the space before it or, if that is wider than a row, each of its characters.
fn pieces(text: &str, width: usize) -> impl Iterator<Item = &str> {
    let starts = || [0].into_iter().chain(text.match_indices(' ').map(|space| space.0));
    let words = starts().zip(starts().skip(1).chain([text.len()])).map(|(start, end)| &text[start..end]);
    words.flat_map(move |word| {
        let is_too_wide = measure_text_width(word) > width;
        word.split_inclusive(move |_| is_too_wide)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_fit_the_width_and_all_of_them_are_erased() {
        let mut screen = Screen::new(true);
        (screen.settled, screen.tentative) = (" The morning train".into(), " was 日本語の文章です".into());
        assert_eq!(screen.draw(12), "The morning\ntrain\x1b[2m was 日\n本語の文章で\nす\x1b[0m");
        assert_eq!([screen.erase(), screen.erase()], ["\r\x1b[A\x1b[A\x1b[A\x1b[J", "\r\x1b[J"]);
    }
}
