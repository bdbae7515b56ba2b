//! How to follow live audio.

use std::ops::RangeInclusive;

use crate::{Cancel, Error};

const SECONDS: RangeInclusive<f64> = 0.1..=10.0;

/// How to follow live audio. Start from [`LiveOptions::default`], and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveOptions {
    /// The seconds of audio between two passes through the model, from 0.1 to 10. More takes less CPU time, and
    /// gives the words later. A stream that has fallen behind takes longer steps by itself.
    pub step: f64,
    /// The seconds of silence that end an utterance, from 0.1 to 10.
    pub pause: f64,
    /// Keep a clone of it to end the audio from another thread, even during a read that never returns. The open
    /// utterance is finished, where [`Options::cancel`](crate::Options::cancel) would abandon it.
    pub end_audio: Option<Cancel>,
}

impl Default for LiveOptions {
    fn default() -> Self {
        Self { step: 0.4, pause: 0.8, end_audio: None }
    }
}

impl LiveOptions {
    /// Checks the ranges. Starting a live transcription does this too.
    pub fn validate(&self) -> Result<(), Error> {
        let (least, most) = SECONDS.into_inner();
        match [("step", self.step), ("pause", self.pause)].into_iter().find(|it| !SECONDS.contains(&it.1)) {
            Some((option, value)) => {
                Err(Error::option(option, format!("must be {least} to {most} s, not {value}")))
            }
            None => Ok(()),
        }
    }
}
