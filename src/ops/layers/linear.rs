//! A linear layer, with the normalisation before it and the GELU or residual after it fused in.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Tensor};
use rayon::prelude::*;

use super::{Backend, views};
use crate::simd::{
    Affine, Finish, Isa, Matrix, NORM_EPSILON, Operand, OperandBuffer, Rows, RowsMut, Storage, TILE_ROWS,
    at_least,
};

/// The outputs of one packed piece: the unit in which threads load weights and share a few rows' work.
pub(super) const SLAB: usize = 64;
/// The most rows that a thread takes at once, so that they stay in its cache while the weights stream by.
const BLOCK_ROWS: usize = 10 * TILE_ROWS;
/// Fewer rows do not pay for reading all the weights.
const FEWEST_ROWS: usize = 2 * TILE_ROWS;
/// The most slabs that a thread takes at once, so that none waits long for another.
const TASK_SLABS: usize = 8;

/// An `[outputs, depth]` matrix that is read piece by piece, so that it never has to be in memory as `f32`.
pub(crate) trait WeightSource: Sync {
    fn shape(&self) -> (usize, usize);
    /// Fills `target` with whole rows, from row `first` on.
    fn read(&self, first: usize, target: &mut [f32]) -> Result<()>;

    fn read_all(&self) -> Result<Vec<f32>> {
        let (outputs, depth) = self.shape();
        let mut values = vec![0.0; outputs * depth];
        values
            .par_chunks_mut(SLAB * depth)
            .enumerate()
            .try_for_each(|(slab, piece)| self.read(slab * SLAB, piece))?;
        Ok(values)
    }
}

/// Hands each slab of `source`, with the index of its first row, to `pack`.
pub(super) fn map_slabs<T: Send>(
    source: &dyn WeightSource,
    pack: impl Fn(usize, Rows) -> T + Sync,
) -> Result<Vec<T>> {
    thread_local!(static VALUES: Cell<Vec<f32>> = const { Cell::new(Vec::new()) });
    let (outputs, depth) = source.shape();
    let load = |first: usize| {
        let mut buffer = VALUES.take();
        let values = at_least(&mut buffer, SLAB.min(outputs - first) * depth);
        source.read(first, values)?;
        let packed = pack(first, Rows::dense(values, depth));
        VALUES.set(buffer);
        Ok(packed)
    };
    (0..outputs).into_par_iter().step_by(SLAB).map(load).collect()
}

/// A layer normalisation.
pub(crate) struct Norm {
    gain: Vec<f32>,
    shift: Vec<f32>,
    on_device: [Tensor; 2],
}

impl Norm {
    pub(crate) fn new(backend: &Backend, gain: Vec<f32>, shift: Vec<f32>) -> Result<Self> {
        let on_device =
            [backend.upload(gain.clone(), &[gain.len()])?, backend.upload(shift.clone(), &[shift.len()])?];
        Ok(Self { gain, shift, on_device })
    }

    pub(super) fn affine(&self) -> Affine<'_> {
        Affine { gain: &self.gain, shift: &self.shift }
    }

    /// The normalisation on its own, unfused.
    pub(crate) fn apply(&self, input: &Tensor) -> Result<Tensor> {
        let [gain, shift] = &self.on_device;
        candle_nn::ops::layer_norm(&input.contiguous()?, gain, shift, NORM_EPSILON)
    }
}

pub(crate) enum Linear {
    Packed { isa: Isa, slabs: Vec<Matrix> },
    Dense { weight: Tensor, bias: Tensor },
}

impl Linear {
    /// The number of outputs is a multiple of sixteen.
    pub(crate) fn load(backend: &Backend, source: &dyn WeightSource, bias: Vec<f32>) -> Result<Self> {
        let (outputs, depth) = source.shape();
        Ok(match *backend {
            Backend::Packed { isa, weights } => Self::pack(isa, weights, source, &bias)?,
            Backend::Dense { .. } => Self::Dense {
                weight: backend.upload(source.read_all()?, &[outputs, depth])?,
                bias: backend.upload(bias, &[outputs])?,
            },
        })
    }

    fn pack(isa: Isa, storage: Storage, source: &dyn WeightSource, bias: &[f32]) -> Result<Self> {
        let pack =
            |first: usize, rows: Rows| Matrix::pack(isa, storage, rows, &bias[first..][..rows.count()], 0.0);
        Ok(Self::Packed { isa, slabs: map_slabs(source, pack)? })
    }

    /// `output = finish(norm(input) · weightᵀ + bias)`.
    pub(crate) fn write(
        &self,
        output: &Tensor,
        input: &Tensor,
        norm: Option<&Norm>,
        finish: Finish,
    ) -> Result<()> {
        match self {
            Self::Packed { isa, slabs } => {
                output.inplace_op2(input, &PackedLinear { isa: *isa, slabs, norm, finish })
            }
            Self::Dense { weight, bias } => {
                let input = norm.map_or_else(|| input.contiguous(), |norm| norm.apply(input))?;
                super::dense::finish_product(output, &input.matmul(&weight.t()?)?, bias, finish)
            }
        }
    }
}

pub(super) struct PackedLinear<'a> {
    pub(super) isa: Isa,
    pub(super) slabs: &'a [Matrix],
    pub(super) norm: Option<&'a Norm>,
    pub(super) finish: Finish,
}

impl PackedLinear<'_> {
    pub(super) fn outputs(&self) -> usize {
        self.slabs.iter().map(Matrix::outputs).sum()
    }

    pub(super) fn with_operand<T>(&self, input: Rows, then: impl FnOnce(Operand) -> T) -> T {
        // Taken out and put back, since a thread that waits for others may pick up more work meanwhile.
        thread_local!(static BUFFER: Cell<OperandBuffer> = Cell::default());
        let mut buffer = BUFFER.take();
        let int8 = self.slabs.iter().any(Matrix::is_int8);
        let result = then(buffer.prepare(self.isa, input, self.norm.map(Norm::affine), int8));
        BUFFER.set(buffer);
        result
    }

    /// Shares the weights among the threads, so that each weight is read from memory once.
    pub(super) fn by_columns(&self, input: Operand, mut output: RowsMut) {
        let share = self.slabs.len().div_ceil(4 * rayon::current_num_threads()).min(TASK_SLABS);
        let tasks: Vec<_> =
            self.slabs.chunks(share).map(|slabs| (slabs, output.take_columns(share * SLAB))).collect();
        tasks.into_par_iter().with_max_len(1).for_each(|(slabs, output)| self.multiply(slabs, input, output));
    }

    /// Hands out blocks of rows that shrink towards the end, so that the threads finish together.
    fn by_rows(&self, input: Rows, output: RowsMut) {
        let (threads, left) = (rayon::current_num_threads(), Mutex::new(output));
        let next = || {
            let mut left = left.lock().unwrap_or_else(PoisonError::into_inner);
            let first = input.count() - left.count();
            let share = left.count().div_ceil(2 * threads).next_multiple_of(TILE_ROWS);
            let output = left.take_rows(share.clamp(FEWEST_ROWS, BLOCK_ROWS));
            (output.count() > 0).then(|| (input.rows(first..first + output.count()), output))
        };
        (0..threads).into_par_iter().with_max_len(1).for_each(|_| {
            while let Some((input, output)) = next() {
                self.with_operand(input, |input| self.multiply(self.slabs, input, output));
            }
        });
    }

    fn multiply(&self, slabs: &[Matrix], input: Operand, mut output: RowsMut) {
        for slab in slabs {
            slab.multiply(self.isa, input, &mut output.take_columns(SLAB), self.finish);
        }
    }
}

impl InplaceOp2 for PackedLinear<'_> {
    fn name(&self) -> &'static str {
        "packed-linear"
    }

    fn cpu_fwd(
        &self,
        output: &mut CpuStorage,
        output_layout: &Layout,
        input: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let input = views::rows(input, layout)?;
        let output = views::rows_mut(output, output_layout, input.count(), self.outputs())?;
        if input.count() > BLOCK_ROWS.max(3 * TILE_ROWS * rayon::current_num_threads()) {
            self.by_rows(input, output);
        } else {
            self.with_operand(input, |input| self.by_columns(input, output));
        }
        Ok(())
    }
}
