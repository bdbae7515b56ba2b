//! Whisper speech recognition, and the decoding ops under it, on candle.

pub mod ops;
mod simd;
mod transcript;

pub use transcript::{Segment, Transcript, Word};
