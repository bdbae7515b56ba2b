//! The flags that shape subtitles. The server takes them as fields too.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;

use super::{Switch, is_on};
use crate::command::values::Optional;
use crate::output::CueOptions;

#[derive(Args)]
pub struct CueFlags {
    /// Cut and time the cues by the broadcasters' rules
    #[arg(long, switch = (), help_heading = "Output")]
    subtitles: Option<bool>,
    /// The least time on screen [default: 0.834]
    #[arg(long, value_name = "SECONDS", value_parser = duration, requires = "subtitles", hide_short_help = true, help_heading = "Output")]
    min_cue_duration: Option<Duration>,
    /// The most time on screen [default: 7]
    #[arg(long, value_name = "SECONDS", value_parser = duration, requires = "subtitles", hide_short_help = true, help_heading = "Output")]
    max_cue_duration: Option<Duration>,
    /// The least time between two cues [default: 0.084]
    #[arg(long, value_name = "SECONDS", value_parser = duration, requires = "subtitles", hide_short_help = true, help_heading = "Output")]
    min_cue_gap: Option<Duration>,
    /// The reading speed, where the speech allows [default: 20]
    #[arg(long, value_name = "N", requires = "subtitles", hide_short_help = true, help_heading = "Output")]
    max_characters_per_second: Option<usize>,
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
        // `None` spelt out lifts the preset's limit too.
        let limit = |flag: Option<Optional<NonZeroUsize>>| {
            flag.map(|it| it.0.map_or(0, NonZeroUsize::get))
                .filter(|&limit| limit > 0 || is_on(self.subtitles))
        };
        CueOptions {
            max_line_width: limit(self.max_line_width),
            max_line_count: limit(self.max_line_count),
            max_words_per_line: limit(self.max_words_per_line),
            highlight_words: is_on(self.highlight_words),
            subtitles: is_on(self.subtitles),
            min_duration: self.min_cue_duration,
            max_duration: self.max_cue_duration,
            max_characters_per_second: self.max_characters_per_second,
            min_gap: self.min_cue_gap,
        }
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected seconds, from 0 up")
}
