//! Converts mono samples to another rate, without delay and to the right length.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler as _, WindowFunction};

/// The least length of the filter, in samples at the lower of the two rates.
const FILTER_LEN: usize = 512;

#[derive(Default)]
pub(super) struct Resampler {
    /// `None` passes samples through untouched.
    filter: Option<Fft<f32>>,
    waiting: Vec<f32>,
    /// Output samples still to drop, for the filter's delay.
    delay: usize,
    frames_in: u64,
    frames_out: u64,
}

impl Resampler {
    pub fn new(rate: u32, target: u32) -> Self {
        let (rate, target) = (rate as usize, target as usize);
        if rate == target {
            return Self::default();
        }
        // The delay is half a step, so an even step on both sides makes it a whole number of samples.
        let unit = 2 * rate / greatest_common_divisor(rate, target);
        let step = (FILTER_LEN * rate / rate.min(target)).next_multiple_of(unit);
        let filter =
            Fft::new_custom(rate, target, step, 1, 1, WindowFunction::BlackmanHarris2, FixedSync::Both)
                .expect("the rates and the step are not zero");
        Self { delay: filter.output_delay(), filter: Some(filter), ..Self::default() }
    }

    pub fn push(&mut self, samples: &[f32], out: &mut Vec<f32>) {
        let Some(filter) = &mut self.filter else { return out.extend_from_slice(samples) };
        self.frames_in += samples.len() as u64;
        self.waiting.extend_from_slice(samples);
        let (step_in, step_out) = (filter.input_frames_next(), filter.output_frames_next());
        let (steps, start) = (self.waiting.len() / step_in, out.len());
        out.resize(start + steps * step_out, 0.0);
        for (from, to) in self.waiting.chunks_exact(step_in).zip(out[start..].chunks_exact_mut(step_out)) {
            let from = InterleavedSlice::new(from, 1, step_in).expect("it is one step long");
            let mut to = InterleavedSlice::new_mut(to, 1, step_out).expect("it is one step long");
            filter.process_into_buffer(&from, &mut to, None).expect("both have the filter's own sizes");
        }
        self.waiting.drain(..steps * step_in);
        let dropped = self.delay.min(steps * step_out);
        out.drain(start..start + dropped);
        self.delay -= dropped;
        self.frames_out += (out.len() - start) as u64;
    }

    /// Appends what the filter still holds. Later samples start afresh, and keep their times.
    pub fn flush(&mut self, out: &mut Vec<f32>) {
        let Some(filter) = &self.filter else { return };
        let (step_in, step_out) = (filter.input_frames_next(), filter.output_frames_next());
        let (frames_in, frames_out) =
            (self.frames_in, (self.frames_in * step_out as u64).div_ceil(step_in as u64));
        let end = out.len() + (frames_out - self.frames_out) as usize;
        self.push(&vec![0.0; 2 * step_in], out);
        out.truncate(end);
        self.waiting.clear();
        (self.frames_in, self.frames_out) = (frames_in, frames_out);
        if let Some(filter) = &mut self.filter {
            filter.reset();
            self.delay = filter.output_delay();
        }
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
