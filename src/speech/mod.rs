//! Finds speech and pauses in samples. It knows nothing of Whisper.

mod detector;
pub(crate) mod pauses;
mod segmenter;
#[cfg(test)]
mod tests;

pub(crate) use detector::{Frame, VoiceActivity};
pub(crate) use segmenter::{Segmenter, SpeechChunk};
