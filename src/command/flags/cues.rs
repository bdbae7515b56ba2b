//! The flags that shape subtitles. The server takes them as fields too.

use std::num::NonZeroUsize;

use clap::Args;

use super::{Switch, is_on};
use crate::command::values::Optional;
use crate::output::CueOptions;

#[derive(Args)]
pub struct CueFlags {
    /// Characters in a subtitle line
    #[arg(long, value_name = "N", help_heading = "Output")]
    max_line_width: Option<Optional<NonZeroUsize>>,
    /// Lines in a subtitle cue
    #[arg(long, value_name = "N", help_heading = "Output")]
    max_line_count: Option<Optional<NonZeroUsize>>,
    /// Words in a subtitle line
    #[arg(long, value_name = "N", hide_short_help = true, help_heading = "Output")]
    max_words_per_line: Option<Optional<NonZeroUsize>>,
    /// Underline each word in the subtitles as it is spoken
    #[arg(long, hide_short_help = true, switch = (), help_heading = "Output")]
    highlight_words: Option<bool>,
}

impl CueFlags {
    pub fn options(&self) -> CueOptions {
        let limit = |flag: Option<Optional<NonZeroUsize>>| flag?.0.map(NonZeroUsize::get);
        let mut cues = CueOptions::default();
        (cues.max_line_width, cues.max_line_count) = (limit(self.max_line_width), limit(self.max_line_count));
        (cues.max_words_per_line, cues.highlight_words) =
            (limit(self.max_words_per_line), is_on(self.highlight_words));
        cues
    }
}
