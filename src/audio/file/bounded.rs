//! A file that may hold only so much audio.

use std::fs::File;

use super::{Block, Fault, Input, Source, Warnings};
use crate::Cancel;
use crate::audio::error::Label;
use crate::audio::{Pace, stopped};

/// Refuses a file of over `limit` seconds before any of it is used, unless its header understates its length.
pub(in crate::audio) fn open(
    file: &File,
    limit: f64,
    pace: Pace,
    stop: &Cancel,
) -> Result<Box<dyn Source>, Fault> {
    let from_start = || -> Result<Bounded, Fault> {
        let source = super::open(Input::from_file(file.try_clone()?)?.paced(pace), None)?;
        Ok(Bounded { source, seconds: 0.0, limit })
    };
    let mut bounded = from_start()?;
    match bounded.duration_hint() {
        Some(seconds) if seconds <= limit => return Ok(Box::new(bounded)),
        Some(_) if bounded.source.states_length() => return Err(Fault::TooLong(limit)),
        _ if !file.metadata()?.is_file() => return Ok(Box::new(bounded)),
        _ => {}
    }
    // Decoding it is the only way to know, and takes a small part of the time that the model would.
    let (mut block, mut unheard) = (Block::default(), Warnings::new(Label::new("", false)));
    while bounded.read(&mut block, &mut unheard)? {
        if stop.is_cancelled() {
            return Err(stopped().into());
        }
    }
    Ok(Box::new(from_start()?))
}

struct Bounded {
    source: Box<dyn Source>,
    seconds: f64,
    limit: f64,
}

impl Source for Bounded {
    fn read(&mut self, block: &mut Block, warnings: &mut Warnings) -> Result<bool, Fault> {
        if !self.source.read(block, warnings)? {
            return Ok(false);
        }
        let rate = f64::from(block.rate);
        self.seconds += block.frames() as f64 / rate;
        // Half a sample allows for the sum's rounding.
        if self.seconds > self.limit + 0.5 / rate { Err(Fault::TooLong(self.limit)) } else { Ok(true) }
    }

    fn duration_hint(&self) -> Option<f64> {
        self.source.duration_hint()
    }
}
