//! Quantises rows to bytes, so that their products can be summed in 16 bits with no loss.
//!
//! A block is 32 values, stored with its two halves interleaved. AVX2 sums a block in two 16-bit lanes,
//! one for the values at even places and one for the odd. Scales are chosen for two bounds:
//!
//! - Two neighbouring activations add up to at most 128 in size, so their products with weights that are
//!   stored plus 128 cannot saturate.
//! - A lane's activations and weights have lengths whose product is under 2¹⁵, so by Cauchy-Schwarz the
//!   lane's sum fits.
//!
//! Weights have a scale per row and activations one per block, which keeps their outliers local. Either
//! is then about 1% off. All instruction sets use the same bytes and get the same sums.

use super::math::{ROUNDER, round};
use super::{LANES, Rows, Vector};

pub(super) const BLOCK: usize = 2 * LANES;
pub(super) const QUADS: usize = BLOCK / 4;

// Rounding sixteen values adds at most 2 to their length, and (160 + 2) × (200 + 2) < 2¹⁵.
pub(super) const ACTIVATION_LENGTH: f32 = 160.0;
const WEIGHT_LENGTH: f32 = 200.0;
/// Rounding adds at most 1 to it.
pub(super) const LARGEST_PAIR: f32 = 127.0;
pub(super) const SMALLEST_SCALE: f32 = 1e-18;

/// Thirty-two quantised activations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Block {
    pub(super) quads: [[i8; 4]; QUADS],
    pub(super) scale: f32,
    pub(super) offset: i32,
}

/// Thirty-two weights, each plus 128, for each of a panel's outputs: four of each output to a line.
pub(crate) type WeightBlock = [[u8; 4 * LANES]; QUADS];

/// The sums of one block of `R` rows with one block of `P` panels.
#[inline(always)]
pub(super) fn block_sums<V: Vector, const R: usize, const P: usize>(
    rows: &[Block; R],
    panels: [&WeightBlock; P],
) -> [[V::Int; P]; R] {
    let mut sums = [[V::int_start(0); P]; R];
    for r in 0..R {
        sums[r] = [V::int_start(rows[r].offset); P];
    }
    for quad in 0..QUADS {
        for (p, panel) in panels.iter().enumerate() {
            let weights = V::int_weights(&panel[quad]);
            for r in 0..R {
                sums[r][p] = V::int_dot(sums[r][p], weights, rows[r].quads[quad]);
            }
        }
    }
    sums
}

#[inline(always)]
fn halves<V: Vector>(values: &[f32]) -> (V, V) {
    if let [first, second, ..] = values.as_chunks().0 {
        return (V::load(first), V::load(second));
    }
    let (first, second) = values.split_at(values.len().min(LANES));
    (V::load_or(first, 0.0), V::load_or(second, 0.0))
}

#[inline(always)]
fn larger_lane_energy<V: Vector>(first: V, second: V) -> f32 {
    let [even, odd] = first.mul_add(first, second.mul(second)).sum_even_odd();
    if even > odd { even } else { odd }
}

/// Writes a row to every `step`-th block.
#[inline(always)]
pub(super) fn quantize_activations<V: Vector>(row: &[f32], blocks: &mut [Block], step: usize) {
    // Two passes, so that one block's reductions overlap with the next one's.
    for (index, values) in row.chunks(BLOCK).enumerate() {
        let block = &mut blocks[index * step];
        let (first, second) = halves::<V>(values);
        let by_pair =
            first.abs().add(second.abs()).max(V::splat(SMALLEST_SCALE)).max_lane() * (1.0 / LARGEST_PAIR);
        let by_length = larger_lane_energy(first, second).sqrt() * (1.0 / ACTIVATION_LENGTH);
        block.scale = if by_pair > by_length { by_pair } else { by_length };
    }
    for (index, values) in row.chunks(BLOCK).enumerate() {
        let block = &mut blocks[index * step];
        let (first, second) = halves::<V>(values);
        let inverse = V::splat(1.0 / block.scale);
        let (first, second) = (round(first.mul(inverse)), round(second.mul(inverse)));
        block.quads.as_flattened_mut().copy_from_slice(&first.interleave_bytes(second));
        let [even, odd] = first.add(second).sum_even_odd();
        block.offset = V::int_offset([small_integer(even), small_integer(odd)]);
    }
}

/// `as i32` for a whole number under 2²², without the cost of its saturation.
#[inline(always)]
fn small_integer(value: f32) -> i32 {
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

#[inline(always)]
fn weight_scale(largest: f32, lane_energy: f32) -> f32 {
    (largest / 127.0).max(lane_energy.sqrt() / WEIGHT_LENGTH)
}

/// Writes a row of weights into one `lane` of a panel, and returns its scale.
#[inline(always)]
pub(super) fn quantize_weights<V: Vector>(row: &[f32], panel: &mut [WeightBlock], lane: usize) -> f32 {
    let (mut largest, mut energy) = (V::splat(SMALLEST_SCALE), 0.0);
    for values in row.chunks(BLOCK) {
        let (first, second) = halves::<V>(values);
        largest = first.abs().max(second.abs()).max(largest);
        let own = larger_lane_energy(first, second);
        energy = if own > energy { own } else { energy };
    }
    let scale = weight_scale(largest.max_lane(), energy);
    let inverse = V::splat(1.0 / scale);
    for (values, block) in row.chunks(BLOCK).zip(panel) {
        let (first, second) = halves::<V>(values);
        let bytes = round(first.mul(inverse)).interleave_bytes(round(second.mul(inverse)));
        for (quad, line) in bytes.as_chunks::<4>().0.iter().zip(block) {
            let shifted = u32::from_ne_bytes(quad.map(i8::cast_unsigned)) ^ 0x8080_8080;
            line.as_chunks_mut().0[lane] = shifted.to_ne_bytes();
        }
    }
    scale
}

/// [`quantize_weights`] for a whole panel, whose weights are the first sixteen columns of `columns`.
#[inline(always)]
pub(super) fn quantize_weight_columns<V: Vector>(columns: Rows, panel: &mut [WeightBlock]) -> [f32; LANES] {
    let (mut largest, mut energy) = (V::splat(SMALLEST_SCALE), V::splat(0.0));
    for first in (0..columns.count()).step_by(BLOCK) {
        let (mut even, mut odd) = (V::splat(0.0), V::splat(0.0));
        for index in (first..first + BLOCK).step_by(2) {
            let (a, b) = (line::<V>(columns, index), line::<V>(columns, index + 1));
            (even, odd, largest) = (a.mul_add(a, even), b.mul_add(b, odd), a.abs().max(b.abs()).max(largest));
        }
        energy = even.max(odd).max(energy);
    }
    let (mut scales, energy) = (largest.to_array(), energy.to_array());
    for lane in 0..LANES {
        scales[lane] = weight_scale(scales[lane], energy[lane]);
    }
    let inverse = V::splat(1.0).div(V::load(&scales));
    for (index, bytes) in panel.as_flattened_mut().iter_mut().enumerate() {
        let (first, mut quads) = (index / QUADS * BLOCK + index % QUADS * 2, [0_u32; LANES]);
        for (place, offset) in [0, LANES, 1, LANES + 1].into_iter().enumerate() {
            let shifted =
                line::<V>(columns, first + offset).mul_add(inverse, V::splat(ROUNDER + 128.0)).to_array();
            for lane in 0..LANES {
                quads[lane] |= (shifted[lane].to_bits() & 0xff) << (8 * place);
            }
        }
        for (target, quad) in bytes.as_chunks_mut().0.iter_mut().zip(quads) {
            *target = quad.to_le_bytes();
        }
    }
    scales
}

/// The first sixteen values of a row, or zeros past the last one.
#[inline(always)]
fn line<V: Vector>(rows: Rows, index: usize) -> V {
    if index < rows.count() { V::load_or(rows.row(index), 0.0) } else { V::splat(0.0) }
}
