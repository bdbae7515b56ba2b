//! What is known of one attempt at a window, as plain numbers.

use std::collections::HashSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;

use super::coverage::Gap;
use super::policy::Policy;
use crate::Word;
use crate::decode::Stop;
use crate::speech::VoiceActivity;
use crate::time::{MelFrames, Seconds};
use crate::whisper::model::StartScores;

/// How a window was decoded.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Method {
    pub(super) temperature: f32,
    pub(super) is_folded: bool,
    pub(super) is_boosted: bool,
    pub(super) is_prompted: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    pub(super) method: Method,
    pub(super) length: MelFrames,
    /// `None` if speech detection is off.
    pub(super) voice: Option<VoiceActivity>,
    pub(super) scores: StartScores,
    pub(super) stop: Stop,
    pub(super) avg_logprob: f32,
    /// How much of that is forgiven, since the user expects the boosted phrases that cost it.
    pub(super) avg_bonus: f32,
    pub(super) compression_ratio: f32,
    pub(super) text_tokens: usize,
    /// How many of its runs of three text tokens have come before.
    pub(super) repeated_trigrams: usize,
    /// It has text, but only marks, such as the dots and notes that the model writes for music.
    pub(super) is_only_marks: bool,
    /// It costs a pass through the decoder, so it is `None` until the verdict asks for it.
    pub(super) alignment: Option<AlignmentScores>,
    /// The same holds for this, which runs the neural detector.
    pub(super) speech: Option<SpeechScores>,
}

/// What the two detectors agree on.
#[derive(Clone, Copy, Debug)]
pub(super) struct SpeechScores {
    /// That there is speech at some moment.
    pub(super) log_odds: f32,
    /// The same, for the whole passage that the window is in.
    pub(super) passage_log_odds: f32,
    /// The share of the window that lies round speech.
    pub(super) share: f64,
    pub(super) gap: Option<Gap>,
}

/// How well the text lines up with the audio.
#[derive(Clone, Copy, Debug)]
pub(super) struct AlignmentScores {
    pub(super) words: usize,
    /// The shares of the words whose attention is centred far from them, and of those on which it is wide.
    pub(super) missed: f64,
    pub(super) wide: f64,
    /// The median width of the attention on a word.
    pub(super) spread: Seconds,
    /// When the first phrase was skipped or doubled.
    pub(super) misaligned_at: Option<Seconds>,
    /// The first detector hears a voice that no word accounts for.
    pub(super) has_gap: bool,
}

impl AlignmentScores {
    pub(super) fn of(
        words: &[Word],
        misaligned_at: Option<Seconds>,
        gap: Option<Gap>,
        policy: &Policy,
    ) -> Self {
        let share = |holds: &dyn Fn(&Word) -> bool| {
            words.iter().filter(|word| holds(word)).count() as f64 / words.len().max(1) as f64
        };
        let distance = |word: &Word| (word.attention_center - (word.start + word.end) / 2.0).abs();
        let mut spreads: Vec<Seconds> = words.iter().map(|word| word.attention_spread).collect();
        spreads.sort_by(f64::total_cmp);
        Self {
            words: words.len(),
            spread: spreads.get(spreads.len() / 2).copied().unwrap_or_default(),
            missed: share(&|word| distance(word) > policy.near_attention),
            wide: share(&|word| word.attention_spread > policy.narrow_attention),
            misaligned_at,
            has_gap: gap.is_some(),
        }
    }
}

pub(super) fn compression_ratio(text: &str) -> f32 {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    compressed.map_or(0.0, |compressed| text.len() as f32 / compressed.len() as f32)
}

pub(super) fn repeated_trigrams(text: &[u32]) -> usize {
    let mut seen = HashSet::new();
    text.windows(3).filter(|&run| !seen.insert(run)).count()
}
