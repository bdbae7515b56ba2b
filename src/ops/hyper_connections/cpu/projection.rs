//! The product of the weights and the normalised state, which is most of the pre-mix's work.

use std::ops::Range;

use super::{EMPTY_PIECE, MOST_MIXES, MixInputs, PIECE_COLUMNS, Piece, TILE_TOKENS, ranges};
use crate::ops::reader::Lanes;
use crate::simd::{Kernel, Vector};

/// The weight rows that are multiplied at once. With two tokens, their sums fill AVX2's registers.
const TILE_ROWS: usize = 3;

/// Fills `mixes`, which start as zero, for one tile of tokens.
pub(super) struct Projection<'a> {
    pub(super) inputs: &'a MixInputs<'a>,
    pub(super) tokens: Range<usize>,
    pub(super) buffers: &'a mut [Piece; TILE_TOKENS],
    pub(super) mixes: &'a mut [[f32; MOST_MIXES]; TILE_TOKENS],
}

impl Kernel for Projection<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { inputs: MixInputs { op, state, source: weight, .. }, tokens, buffers, mixes } = self;
        let (n, width) = (op.state.streams, op.state.width);
        let mut squares = [0.0; TILE_TOKENS];
        let mut weight_buffers = [EMPTY_PIECE; TILE_ROWS];
        for stream in 0..n {
            for columns in ranges(0..width, PIECE_COLUMNS) {
                // Tokens often lie a power of two apart, where they would evict one another if read in place.
                let mut pieces = [&[][..]; TILE_TOKENS];
                for (index, (token, buffer)) in tokens.clone().zip(&mut *buffers).enumerate() {
                    let piece = state.copy_piece::<V>([token, stream], columns.clone(), buffer);
                    squares[index] += dots::<V, 1, 1>([piece], [piece])[0][0];
                    pieces[index] = piece;
                }
                let columns = stream * width + columns.start..stream * width + columns.end;
                for rows in ranges(0..op.rows, TILE_ROWS) {
                    let mut weights = [&[][..]; TILE_ROWS];
                    for (index, (piece, buffer)) in weights.iter_mut().zip(&mut weight_buffers).enumerate() {
                        let row = (rows.start + index).min(op.rows - 1);
                        *piece = weight.piece::<V>([0, row], columns.clone(), buffer);
                    }
                    for (pair, mixes) in pieces[..tokens.len()].chunks(2).zip(mixes.chunks_mut(2)) {
                        let sums = match *pair {
                            [first, second] => dots::<V, 2, TILE_ROWS>([first, second], weights),
                            _ => [dots::<V, 1, TILE_ROWS>([pair[0]], weights)[0]; 2],
                        };
                        for (mixes, sums) in mixes.iter_mut().zip(sums) {
                            mixes[rows.clone()].iter_mut().zip(sums).for_each(|(mix, sum)| *mix += sum);
                        }
                    }
                }
            }
        }
        for (mixes, squares) in mixes.iter_mut().zip(squares).take(tokens.len()) {
            let norm = (squares / (n * width) as f32 + op.options.norm_eps).sqrt();
            mixes[..op.rows].iter_mut().for_each(|mix| *mix /= norm);
        }
    }
}

/// The product of each of `left` with each of `right`, which are all one length.
#[inline(always)]
fn dots<V: Vector, const L: usize, const R: usize>(
    left: [&[Lanes]; L],
    right: [&[Lanes]; R],
) -> [[f32; R]; L] {
    let len = left[0].len();
    // This spares the loop its bounds checks.
    assert!(left.iter().chain(&right).all(|piece| piece.len() == len));
    let mut sums = [[V::splat(0.0); R]; L];
    for index in 0..len {
        for (sums, left) in sums.iter_mut().zip(&left) {
            for (sum, right) in sums.iter_mut().zip(&right) {
                *sum = V::load(&left[index]).mul_add(V::load(&right[index]), *sum);
            }
        }
    }
    let mut totals = [[0.0; R]; L];
    for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = sum.sum();
    }
    totals
}
