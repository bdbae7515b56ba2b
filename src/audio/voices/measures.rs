//! The channels' powers and spectra, hop by hop.

use std::f32::consts::PI;
use std::io;
use std::sync::Arc;

use realfft::num_complex::Complex32;
use realfft::{RealFftPlanner, RealToComplex};

use super::spool::Spool;
use crate::Cancel;
use crate::audio::stopped;

/// 32 ms.
pub(super) const HOP: usize = 512;
pub(super) const FRAME: usize = 2 * HOP;
/// Power is averaged over this many hops on each side, which is longer than the gaps within a word.
const SMOOTHING: usize = 5;
/// A channel is speaking when it has this share of the power of its loudest moments.
const SPEAKING: f32 = 0.03;
/// The share of a source's speech during which the other channel is taken to hold nothing of its own.
const QUIETEST_SHARE: f64 = 0.05;

/// A channel's smoothed power in each hop.
pub(super) struct Power {
    pub(super) values: Vec<f32>,
    speaking: f32,
}

pub(super) struct Spectra<'a> {
    pub(super) spools: &'a [Spool],
    forward: Arc<dyn RealToComplex<f32>>,
    /// Applied twice, these add up to one where frames overlap.
    pub(super) window: Vec<f32>,
    stop: &'a Cancel,
}

impl<'a> Spectra<'a> {
    pub(super) fn new(spools: &'a [Spool], stop: &'a Cancel) -> Self {
        let window = (0..FRAME).map(|at| (PI * at as f32 / FRAME as f32).sin()).collect();
        Self { spools, forward: RealFftPlanner::new().plan_fft_forward(FRAME), window, stop }
    }

    /// A frame ends with its hop.
    pub(super) fn at(&self, channel: usize, hop: usize, delay: isize) -> io::Result<Vec<Complex32>> {
        let (mut samples, mut bins) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        self.spools[channel].read((hop as isize - 1 - delay) * HOP as isize, &mut samples)?;
        samples.iter_mut().zip(&self.window).for_each(|(sample, weight)| *sample *= weight);
        self.forward.process(&mut samples, &mut bins).map_err(io::Error::other)?;
        if self.stop.is_cancelled() { Err(stopped()) } else { Ok(bins) }
    }
}

impl Power {
    pub(super) fn of(spool: &Spool, hops: usize) -> io::Result<Self> {
        let mut samples = [0.0; HOP];
        let power = |hop: usize| {
            spool.read((hop * HOP) as isize, &mut samples).map(|()| samples.iter().map(|it| it * it).sum())
        };
        let powers: Vec<f32> = (0..hops).map(power).collect::<io::Result<_>>()?;
        let smoothed =
            |hop: usize| powers[hop.saturating_sub(SMOOTHING)..hops.min(hop + SMOOTHING + 1)].iter().sum();
        let values: Vec<f32> = (0..hops).map(smoothed).collect();
        Ok(Self { speaking: SPEAKING * quantile(values.clone(), 0.995).unwrap_or(0.0), values })
    }

    pub(super) fn at(&self, hop: usize, delay: isize) -> f32 {
        hop.checked_add_signed(-delay).and_then(|hop| self.values.get(hop)).copied().unwrap_or(0.0)
    }

    /// Its power over the source's, in each hop where that is speaking.
    pub(super) fn ratios<'a>(
        &'a self,
        source: &'a Self,
        delay: isize,
    ) -> impl Iterator<Item = (usize, f32)> + 'a {
        let speaking = (0..self.values.len()).filter(move |&hop| source.at(hop, delay) > source.speaking);
        speaking.map(move |hop| (hop, self.values[hop] / source.at(hop, delay)))
    }

    pub(super) fn coupling(&self, source: &Self, delay: isize) -> Option<f32> {
        quantile(self.ratios(source, delay).map(|it| it.1).collect(), QUIETEST_SHARE)
    }
}

fn quantile(mut values: Vec<f32>, share: f64) -> Option<f32> {
    let index = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(index, f32::total_cmp).1)
}
