//! Whisper speech recognition, and the decoding ops under it, on candle.

mod audio;
pub mod ops;
mod simd;
mod transcript;

pub use audio::{Audio, AudioError};
pub use transcript::{Segment, Transcript, Word};
