//! Token embeddings, and the projection back onto the vocabulary.

use candle_core::{CpuStorage, Device, InplaceOp2, Layout, Result, Tensor, bail};
use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::linear::{PackedLinear, SLAB, map_slabs};
use super::{Backend, Norm, WeightSource, views};
use crate::simd::{Finish, Isa, Kernel, LANES, Matrix, Rows, Storage, Vector};

/// How many of each row's best logits an `Int8` projection computes again from unquantised values.
const RESCORED: usize = 16;

/// An `[ids, width]` table that serves as embeddings, as the projection, or as both.
pub(crate) enum Vocabulary {
    Packed { isa: Isa, slabs: Vec<Matrix>, table: Table },
    Dense(Tensor),
}

/// The table's rows in order, slab by slab, for look-up.
pub(crate) struct Table {
    slabs: Vec<TableSlab>,
    width: usize,
}

enum TableSlab {
    F16(Vec<f16>),
    F32(Vec<f32>),
}

impl TableSlab {
    fn new(isa: Isa, storage: Storage, rows: Rows) -> Self {
        let values = (0..rows.count()).map(|index| rows.row(index));
        if !storage.narrows(isa, rows) {
            return Self::F32(values.flatten().copied().collect());
        }
        let mut narrow = vec![f16::ZERO; rows.count() * rows.width()];
        narrow
            .chunks_mut(rows.width())
            .zip(values)
            .for_each(|(target, row)| target.convert_from_f32_slice(row));
        Self::F16(narrow)
    }
}

impl Table {
    fn read(&self, id: usize, target: &mut [f32]) -> Option<()> {
        let span = id % SLAB * self.width..(id % SLAB + 1) * self.width;
        match self.slabs.get(id / SLAB)? {
            TableSlab::F16(values) => values.get(span)?.convert_to_f32_slice(target),
            TableSlab::F32(values) => target.copy_from_slice(values.get(span)?),
        }
        Some(())
    }
}

impl Vocabulary {
    pub(crate) fn load(backend: &Backend, source: &dyn WeightSource) -> Result<Self> {
        let (ids, width) = source.shape();
        let &Backend::Packed { isa, weights } = backend else {
            return Ok(Self::Dense(backend.upload(source.read_all()?, &[ids, width])?));
        };
        let pack = |_, rows: Rows| {
            let zeros = &[0.0; SLAB][..rows.count()];
            (Matrix::pack(isa, weights, rows, zeros, f32::NEG_INFINITY), TableSlab::new(isa, weights, rows))
        };
        let (slabs, table) = map_slabs(source, pack)?.into_iter().unzip();
        Ok(Self::Packed { isa, slabs, table: Table { slabs: table, width } })
    }

    /// The width of the logits. Any columns past the last id hold −∞.
    pub(crate) fn padded_size(&self) -> usize {
        match self {
            Self::Packed { slabs, .. } => slabs.iter().map(Matrix::outputs).sum(),
            Self::Dense(table) => table.dims()[0],
        }
    }

    pub(crate) fn embed(&self, ids: &[u32]) -> Result<Tensor> {
        match self {
            Self::Packed { table, .. } => {
                let mut values = vec![0.0; ids.len() * table.width];
                for (&id, target) in ids.iter().zip(values.chunks_mut(table.width)) {
                    let Some(()) = table.read(id as usize, target) else {
                        bail!("token {id} has no embedding")
                    };
                }
                Tensor::from_vec(values, (ids.len(), table.width), &Device::Cpu)
            }
            // On a GPU, candle would trip an assertion that leaves the device unusable.
            Self::Dense(_) if ids.iter().any(|&id| id as usize >= self.padded_size()) => {
                bail!("a token has no embedding")
            }
            Self::Dense(table) => table.index_select(&Tensor::new(ids, table.device())?, 0),
        }
    }

    /// Writes the logits of `norm(states)`.
    pub(crate) fn project(&self, logits: &Tensor, states: &Tensor, norm: &Norm) -> Result<()> {
        match self {
            Self::Packed { isa, slabs, table } => {
                let linear = PackedLinear { isa: *isa, slabs, norm: Some(norm), finish: Finish::Store };
                logits.inplace_op2(states, &Projection { linear, table })
            }
            Self::Dense(table) => logits.slice_set(&norm.apply(states)?.matmul(&table.t()?)?, 0, 0),
        }
    }
}

struct Projection<'a> {
    linear: PackedLinear<'a>,
    table: &'a Table,
}

impl InplaceOp2 for Projection<'_> {
    fn name(&self) -> &'static str {
        "vocabulary-projection"
    }

    fn cpu_fwd(
        &self,
        logits: &mut CpuStorage,
        logits_layout: &Layout,
        states: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let states = views::rows(states, layout)?;
        let mut logits = views::rows_mut(logits, logits_layout, states.count(), self.linear.outputs())?;
        self.linear.with_operand(states, |states| {
            self.linear.by_columns(states, logits.reborrow());
            if self.linear.slabs.iter().any(Matrix::is_int8) {
                let rows: Vec<_> = (0..logits.count()).map(|_| logits.take_rows(1)).collect();
                rows.into_par_iter().enumerate().for_each(|(index, mut logits)| {
                    let (logits, state) = (logits.row(0), states.floats().row(index));
                    self.linear.isa.run(Rescore { logits, state, table: self.table });
                });
            }
        });
        Ok(())
    }
}

struct Rescore<'a> {
    logits: &'a mut [f32],
    state: &'a [f32],
    table: &'a Table,
}

impl Kernel for Rescore<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        // Ascending, so the first is the one to beat.
        let mut leaders = [(f32::NEG_INFINITY, usize::MAX); RESCORED];
        for (chunk, values) in self.logits.as_chunks().0.iter().enumerate() {
            let mut ahead = V::load(values).greater_mask(V::splat(leaders[0].0));
            while ahead != 0 {
                let lane = ahead.trailing_zeros() as usize;
                ahead &= ahead - 1;
                let place = leaders.partition_point(|leader| leader.0 < values[lane]);
                if place > 0 {
                    leaders.copy_within(1..place, 0);
                    leaders[place - 1] = (values[lane], chunk * LANES + lane);
                }
            }
        }
        let mut weights = vec![0.0; self.state.len()];
        for (_, id) in leaders {
            if self.table.read(id, &mut weights).is_some() {
                let mut sum = V::splat(0.0);
                for (weights, state) in weights.as_chunks().0.iter().zip(self.state.as_chunks().0) {
                    sum = V::load(weights).mul_add(V::load(state), sum);
                }
                self.logits[id] = sum.sum();
            }
        }
    }
}
