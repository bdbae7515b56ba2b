//! Finds speech and pauses in samples. It knows nothing of Whisper.

mod agreement;
mod detector;
mod neural;
pub(crate) mod pauses;
mod segmenter;
#[cfg(test)]
mod tests;
mod tones;

pub(crate) use agreement::{Agreement, log_odds};
pub(crate) use detector::{Frame, VoiceActivity};
pub(crate) use neural::NeuralDetector;
pub(crate) use segmenter::{Segmenter, SpeechChunk};
