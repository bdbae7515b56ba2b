//! The matrix product, tile by tile, with the bias, GELU and residual applied as each tile is stored.

use std::array::from_fn;

use super::int8::{BLOCK, Block, WeightBlock};
use super::matrix::Panels;
use super::{Element, Isa, Kernel, LANES, Matrix, Operand, Rows, RowsMut, Vector, math};

/// The rows of a full tile. Callers that split rows should do so in multiples of this.
pub(crate) const TILE_ROWS: usize = 6;

/// Tiles no deeper than this, such as attention scores, are over before a prefetch could help.
const SHALLOW: usize = 128;
const BLOCKS_AHEAD: usize = 3;

/// What becomes of a product, once its bias is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finish {
    Store,
    Gelu,
    /// Added to what the output holds.
    Add,
}

impl Matrix {
    /// Multiplies each row of `input` into a row of `output`, which is [`Matrix::outputs`] wide.
    ///
    /// A row's result does not depend on the rows beside it.
    pub(crate) fn multiply(&self, isa: Isa, input: Operand, output: &mut RowsMut, finish: Finish) {
        let (rows, depth) = (input.floats, self.depth);
        assert!(rows.width() == depth && output.count() == rows.count() && output.width() == self.outputs());
        match &self.panels {
            Panels::F32(values) => {
                self.run(isa, Floats { rows, lines: values.get().as_chunks().0 }, output, finish)
            }
            Panels::F16(values) => {
                self.run(isa, Floats { rows, lines: values.get().as_chunks().0 }, output, finish)
            }
            Panels::Int8(values) => {
                let weights = values.get().as_chunks().0.as_chunks().0;
                self.run(
                    isa,
                    Bytes { blocks: input.blocks, weights, depth: depth.div_ceil(BLOCK) },
                    output,
                    finish,
                );
            }
        }
        if finish == Finish::Gelu {
            isa.run(Gelu(output));
        }
    }

    fn run<T: Tiles>(&self, isa: Isa, tiles: T, output: &mut RowsMut, finish: Finish) {
        isa.run(Multiply { matrix: self, tiles, output, add: finish == Finish::Add });
    }
}

/// The product of `R` rows with `P` panels, before the panels' scales.
trait Tiles {
    fn tile<V: Vector, const R: usize, const P: usize>(&self, row: usize, panel: usize) -> [[V; P]; R];
}

struct Floats<'a, T> {
    rows: Rows<'a>,
    lines: &'a [[T; LANES]],
}

impl<T: Element> Tiles for Floats<'_, T> {
    #[inline(always)]
    fn tile<V: Vector, const R: usize, const P: usize>(&self, row: usize, panel: usize) -> [[V; P]; R] {
        let depth = self.rows.width();
        let rows: [_; R] = slices(|r| self.rows.row(row + r), depth);
        let panels: [_; P] = slices(|p| &self.lines[(panel + p) * depth..], depth);
        let mut sums = [[V::splat(0.0); P]; R];
        for k in 0..depth {
            for p in 0..P {
                // SAFETY: `slices` cut every slice to `depth`.
                let weights: V = T::load(unsafe { panels[p].get_unchecked(k) });
                for r in 0..R {
                    // SAFETY: as above.
                    sums[r][p] = V::splat(unsafe { *rows[r].get_unchecked(k) }).mul_add(weights, sums[r][p]);
                }
            }
        }
        sums
    }
}

struct Bytes<'a> {
    blocks: &'a [Block],
    weights: &'a [WeightBlock],
    /// In blocks.
    depth: usize,
}

impl Tiles for Bytes<'_> {
    #[inline(always)]
    fn tile<V: Vector, const R: usize, const P: usize>(&self, row: usize, panel: usize) -> [[V; P]; R] {
        let depth = self.depth;
        let band = &self.blocks[row * depth..].as_chunks::<R>().0[..depth];
        let panels: [_; P] = slices(|p| &self.weights[(panel + p) * depth..], depth);
        let mut totals = [[V::splat(0.0); P]; R];
        for (k, blocks) in band.iter().enumerate() {
            // SAFETY: `slices` cut every panel to `depth`, the band's length.
            let lines: [_; P] = from_fn(|p| unsafe { panels[p].get_unchecked(k) });
            // The first band brings the weights in. With several rows to multiply, the CPU does not read ahead enough.
            if R > 2 && row == 0 {
                for p in 0..P {
                    if let Some(ahead) = self.weights.get((panel + p) * depth + k + BLOCKS_AHEAD) {
                        ahead.iter().for_each(V::prefetch);
                    }
                }
            }
            let sums = V::int_block(blocks, lines);
            for r in 0..R {
                for p in 0..P {
                    totals[r][p] = V::int_finish(sums[r][p]).mul_add(V::splat(blocks[r].scale), totals[r][p]);
                }
            }
        }
        totals
    }
}

#[inline(always)]
fn slices<'a, T, const N: usize>(start: impl Fn(usize) -> &'a [T], len: usize) -> [&'a [T]; N] {
    let mut slices: [&[T]; N] = [&[]; N];
    for (index, slice) in slices.iter_mut().enumerate() {
        *slice = &start(index)[..len];
    }
    slices
}

struct Multiply<'a, 'b, T> {
    matrix: &'a Matrix,
    tiles: T,
    output: &'a mut RowsMut<'b>,
    add: bool,
}

impl<T: Tiles> Kernel for Multiply<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(mut self) {
        // Few rows take wider tiles, to have enough sums in flight.
        for row in (0..self.output.count()).step_by(TILE_ROWS) {
            match self.output.count() - row {
                1 => self.band::<V, 1, 4>(row),
                2 => self.band::<V, 2, 2>(row),
                3 => self.band::<V, 3, 1>(row),
                4 => self.band::<V, 4, 1>(row),
                5 => self.band::<V, 5, 1>(row),
                _ if V::TILE_WIDTH > 1 => self.band::<V, TILE_ROWS, 2>(row),
                _ => self.band::<V, TILE_ROWS, 1>(row),
            }
        }
    }
}

impl<T: Tiles> Multiply<'_, '_, T> {
    #[inline(always)]
    fn band<V: Vector, const R: usize, const P: usize>(&mut self, row: usize) {
        let panels = self.matrix.scales.len();
        for group in 0..panels / P {
            self.store_tile::<V, R, P>(row, group * P);
        }
        for panel in panels / P * P..panels {
            self.store_tile::<V, R, 1>(row, panel);
        }
    }

    #[inline(always)]
    fn store_tile<V: Vector, const R: usize, const P: usize>(&mut self, row: usize, panel: usize) {
        let (scales, biases) = (&self.matrix.scales[panel..][..P], &self.matrix.biases[panel..][..P]);
        let mut targets = self.output.tile::<R, P>(row, panel);
        // A store that misses the cache would hold up the next tile's. A line can straddle two.
        if self.matrix.depth > SHALLOW {
            for line in targets.iter().flat_map(|lines| lines.iter()) {
                V::prefetch(&line[0]);
                V::prefetch(&line[LANES - 1]);
            }
        }
        let sums = self.tiles.tile::<V, R, P>(row, panel);
        for (sums, targets) in sums.iter().zip(&mut targets) {
            for p in 0..P {
                let value = sums[p].mul_add(V::load(&scales[p]), V::load(&biases[p]));
                let value = if self.add { value.add(V::load(&targets[p])) } else { value };
                value.store(&mut targets[p]);
            }
        }
    }
}

struct Gelu<'a, 'b>(&'a mut RowsMut<'b>);

impl Kernel for Gelu<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        for row in 0..self.0.count() {
            for values in self.0.row(row).as_chunks_mut().0 {
                math::gelu(V::load(values)).store(values);
            }
        }
    }
}
