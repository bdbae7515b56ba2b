//! Every threshold of live transcription, apart from the user's two.

use std::ops::RangeInclusive;

use crate::time::Seconds;

// What the model hears.
/// Kept before speech, for soft sounds that the detector misses.
pub(super) const LEAD: Seconds = 0.6;
/// The audio of final words that is kept. Twice as much costs 40% more and mends few words.
pub(super) const CONTEXT: RangeInclusive<Seconds> = 3.0..=7.0;
/// After this much silence, the next utterance is heard alone.
pub(super) const GAP: Seconds = 3.0;
/// A stream that has fallen behind takes no more than this into one pass.
pub(super) const LONGEST_WINDOW: Seconds = 25.0;

// When a word is final.
/// The audio that must follow a word that the model is sure of, and how much more one of no probability needs.
pub(super) const LOOK_AHEAD: Seconds = 0.4;
pub(super) const DOUBT_LOOK_AHEAD: Seconds = 1.0;
/// The last word's punctuation is only a guess until this much has followed it.
pub(super) const LAST_LOOK_AHEAD: Seconds = 1.0;
/// Attention that is wider than this says no more of where a word is.
pub(super) const WIDEST_SPREAD: Seconds = 1.0;
/// A word this old is final even if the passes disagree. Audio this old that gave no words will give none.
pub(super) const PATIENCE: Seconds = 2.5;

// When an utterance ends.
/// A hesitation is often taken for a word until the sentence goes on. So while a word is less likely than this, the
/// pause must be so many times as long, up to a limit.
pub(super) const HESITANT_WORD: f32 = 0.6;
pub(super) const HESITANT_PAUSES: f64 = 2.5;
pub(super) const LONGEST_HESITATION: Seconds = 2.0;
/// More voice than this after the last word is not just an "um" that the model leaves out.
pub(super) const MISSED_VOICE: Seconds = 1.5;
