//! Which encoder positions to compute.
//!
//! Whisper needs its padding, but neighbouring padding positions are nearly alike. So one of each run is kept,
//! and the log of the run's length is added to its score wherever it is attended to.

use crate::time::{EncoderFrames, MelFrames, Unit};
use crate::whisper::WINDOW;
use crate::whisper::checkpoint::{FRAMES_PER_POSITION, WINDOW_FRAMES};

const ALL: usize = WINDOW_FRAMES / FRAMES_PER_POSITION;
/// Padding positions after the audio that are kept one by one.
const MARGIN: usize = 25;
/// At 16, folding moves word probabilities about as much as int8 does.
const RUN: usize = 8;

pub(crate) struct Positions {
    pub(super) indices: Vec<u32>,
    pub(super) log_weights: Vec<f32>,
}

impl Positions {
    pub(crate) fn all() -> Self {
        Self::folded(WINDOW)
    }

    /// The positions of `frames` of audio, then the folded padding.
    pub(crate) fn folded(frames: MelFrames) -> Self {
        let whole = ALL.min(frames.to_covering::<EncoderFrames>().0 + MARGIN);
        let runs = (0..whole)
            .map(|start| (start, 1))
            .chain((whole..ALL).step_by(RUN).map(|start| (start, RUN.min(ALL - start))));
        let (indices, log_weights) =
            runs.map(|(start, length)| ((start + length / 2) as u32, (length as f32).ln())).unzip();
        Self { indices, log_weights }
    }

    pub(crate) fn is_folded(&self) -> bool {
        self.indices.len() < ALL
    }
}
