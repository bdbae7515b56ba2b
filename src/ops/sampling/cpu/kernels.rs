//! The vector loops. Each treats a NaN as −∞.

use super::blocks::BLOCK;
use super::rank::Rank;
use crate::simd::{Element, Kernel, LANES, Vector, math};

const LOWEST: f32 = f32::NEG_INFINITY;

/// Bins of the mass histogram for each unit of log-weight. The last bin takes all that lie further down.
const BINS_PER_UNIT: f32 = 64.0;
pub(super) const BINS: usize = 2048;

/// The weight of a logit x is exp((x − peak) · scale).
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub peak: f32,
    pub scale: f32,
}

impl Weight {
    pub fn of(self, logit: f32) -> f64 {
        f64::from(((logit - self.peak) * self.scale).max(LOWEST).exp())
    }

    #[inline(always)]
    fn logs<V: Vector>(self, logits: V) -> V {
        logits.sub(V::splat(self.peak)).mul(V::splat(self.scale))
    }
}

#[inline(always)]
fn maximum<V: Vector, T: Element>(values: &[T]) -> f32 {
    let (vectors, tail) = values.as_chunks::<LANES>();
    let (pairs, odd) = vectors.as_chunks::<2>();
    let (mut first, mut second) = (V::splat(LOWEST), V::splat(LOWEST));
    for [one, other] in pairs {
        first = T::load::<V>(one).max(first);
        second = T::load::<V>(other).max(second);
    }
    for vector in odd {
        first = T::load::<V>(vector).max(first);
    }
    if !tail.is_empty() {
        second = T::load_or::<V>(tail, LOWEST).max(second);
    }
    first.max(second).max_lane()
}

/// Writes the maximum of each block of the values.
pub(super) struct BlockMaxima<'a, T>(pub &'a [T], pub &'a mut [f32]);

impl<T: Element> Kernel for BlockMaxima<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (blocks, tail) = self.0.as_chunks::<BLOCK>();
        for (block, bound) in blocks.iter().zip(&mut *self.1) {
            *bound = maximum::<V, T>(block);
        }
        if !tail.is_empty() {
            self.1[blocks.len()] = maximum::<V, T>(tail);
        }
    }
}

/// The position and value of the first of the largest values, unless all are −∞.
pub(super) struct FirstMaximum<'a>(pub &'a [f32]);

impl Kernel for FirstMaximum<'_> {
    type Output = Option<(usize, f32)>;

    #[inline(always)]
    fn run<V: Vector>(self) -> Self::Output {
        let largest = maximum::<V, f32>(self.0);
        let just_below = V::splat(largest.next_down());
        for (index, lanes) in self.0.chunks(LANES).enumerate() {
            let found = V::load_or(lanes, LOWEST).greater_mask(just_below);
            if found != 0 {
                return Some((index * LANES + found.trailing_zeros() as usize, largest));
            }
        }
        None
    }
}

/// Copies the values as `f32`, to a slice of the same length.
pub(super) struct Widen<'a, T>(pub &'a [T], pub &'a mut [f32]);

impl<T: Element> Kernel for Widen<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let ((sources, source_tail), (targets, target_tail)) = (self.0.as_chunks(), self.1.as_chunks_mut());
        for (source, target) in sources.iter().zip(targets) {
            T::load::<V>(source).store(target);
        }
        for (source, target) in source_tail.iter().zip(target_tail) {
            *target = source.widen();
        }
    }
}

/// The sum of the logits' weights.
pub(super) struct Mass<'a, T>(pub &'a [T], pub Weight);

impl<T: Element> Kernel for Mass<'_, T> {
    type Output = f32;

    #[inline(always)]
    fn run<V: Vector>(self) -> f32 {
        let (vectors, tail) = self.0.as_chunks();
        let mut sum = V::splat(0.0);
        for vector in vectors {
            sum = sum.add(math::exp(self.1.logs(T::load::<V>(vector))));
        }
        if !tail.is_empty() {
            sum = sum.add(math::exp(self.1.logs(T::load_or::<V>(tail, LOWEST))));
        }
        sum.sum()
    }
}

/// Adds each logit's weight to its bin. The logits are padded to whole vectors.
pub(super) struct Histogram<'a>(pub &'a [f32], pub Weight, pub &'a mut [f64; BINS]);

impl Kernel for Histogram<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        for lanes in self.0.as_chunks().0 {
            let logs = self.1.logs(V::load(lanes));
            for (bin, weight) in bins(logs).to_array().into_iter().zip(math::exp(logs).to_array()) {
                self.2[bin.to_bits() as usize % BINS] += f64::from(weight);
            }
        }
    }
}

/// Floats from here up are whole numbers, and count in their low bits.
const WHOLE: f32 = 8_388_608.0;

/// `WHOLE` plus the bin of each log-weight.
#[inline(always)]
fn bins<V: Vector>(logs: V) -> V {
    let last = V::splat((1.0 - BINS as f32) / BINS_PER_UNIT);
    logs.max(last).mul_add(V::splat(-BINS_PER_UNIT), V::splat(WHOLE))
}

/// Which logits to collect.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    Above(f32),
    InBin(Weight, usize),
}

/// Appends the tokens that pass the filter. The logits are padded to whole vectors.
pub(super) struct Collect<'a> {
    pub logits: &'a [f32],
    pub first_id: usize,
    pub filter: Filter,
    pub found: &'a mut Vec<Rank>,
}

impl Kernel for Collect<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        for (index, lanes) in self.logits.as_chunks().0.iter().enumerate() {
            let logits = V::load(lanes);
            let mut passed = match self.filter {
                Filter::Above(floor) => logits.greater_mask(V::splat(floor)),
                Filter::InBin(weight, bin) => {
                    let distance = bins(weight.logs(logits)).sub(V::splat(WHOLE + bin as f32)).abs();
                    V::splat(0.5).greater_mask(distance) & logits.greater_mask(V::splat(LOWEST))
                }
            };
            while passed != 0 {
                let lane = passed.trailing_zeros() as usize;
                self.found.push(Rank::new(self.first_id + index * LANES + lane, lanes[lane]));
                passed &= passed - 1;
            }
        }
    }
}
