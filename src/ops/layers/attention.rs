//! Attention in which every query sees every key, with a bias for each key.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Tensor};
use rayon::prelude::*;

use super::{Backend, views};
use crate::simd::{Head, HeadBuffer, Isa, Rows, RowsMut, Storage, TILE_ROWS};

/// The queries of one head that a thread takes at once.
const TASK_ROWS: usize = 16 * TILE_ROWS;

/// Attention of `projected`, whose rows are a query, a key and a value side by side, to itself.
pub(crate) fn self_attention(
    backend: &Backend,
    output: &Tensor,
    projected: &Tensor,
    heads: usize,
    key_bias: &[f32],
) -> Result<()> {
    if let &Backend::Packed { isa, weights } = backend {
        return output.inplace_op2(
            projected,
            &PackedSelfAttention { packer: Packer::new(isa, weights, heads), key_bias },
        );
    }
    super::dense::self_attention(backend, output, projected, heads, key_bias)
}

fn with_buffer<T>(work: impl FnOnce(&mut HeadBuffer) -> T) -> T {
    thread_local!(static BUFFER: Cell<HeadBuffer> = Cell::default());
    let mut buffer = BUFFER.take();
    let result = work(&mut buffer);
    BUFFER.set(buffer);
    result
}

/// Packs keys and values head by head.
#[derive(Clone, Copy)]
pub(super) struct Packer {
    pub(super) isa: Isa,
    storage: Storage,
    heads: usize,
}

impl Packer {
    pub(super) fn new(isa: Isa, weights: Storage, heads: usize) -> Self {
        Self { isa, storage: if weights == Storage::Lossless { Storage::F32 } else { weights }, heads }
    }

    /// Each row of `pairs` is a key and a value side by side.
    pub(super) fn pack(self, pairs: Rows, key_bias: &[f32]) -> Vec<Head> {
        let width = pairs.width() / 2 / self.heads;
        let pack = |head: usize| {
            let parts = [head, self.heads + head].map(|part| pairs.columns(part * width..(part + 1) * width));
            with_buffer(|buffer| Head::pack(self.isa, self.storage, parts, key_bias, buffer))
        };
        (0..self.heads).into_par_iter().with_max_len(1).map(pack).collect()
    }
}

/// Lets each run of consecutive queries attend to its own heads.
pub(super) fn attend_packed(isa: Isa, runs: &[(usize, &[Head])], queries: Rows, mut output: RowsMut) {
    let (mut tasks, mut first) = (Vec::new(), 0);
    for &(count, heads) in runs {
        let (mut run, width) = (output.take_rows(count), queries.width() / heads.len());
        for (index, head) in heads.iter().enumerate() {
            let (queries, mut output) =
                (queries.columns(index * width..(index + 1) * width), run.take_columns(width));
            for start in (first..first + count).step_by(TASK_ROWS) {
                let output = output.take_rows(TASK_ROWS);
                tasks.push((head, queries.rows(start..start + output.count()), output));
            }
        }
        first += count;
    }
    tasks.into_par_iter().with_max_len(1).for_each(|(head, queries, output)| {
        with_buffer(|buffer| head.attend(isa, queries, output, buffer));
    });
}

struct PackedSelfAttention<'a> {
    packer: Packer,
    key_bias: &'a [f32],
}

impl InplaceOp2 for PackedSelfAttention<'_> {
    fn name(&self) -> &'static str {
        "packed-self-attention"
    }

    fn cpu_fwd(
        &self,
        output: &mut CpuStorage,
        output_layout: &Layout,
        input: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let projected = views::rows(input, layout)?;
        let (count, width) = (projected.count(), projected.width() / 3);
        let output = views::rows_mut(output, output_layout, count, width)?;
        let heads = self.packer.pack(projected.columns(width..3 * width), self.key_bias);
        attend_packed(self.packer.isa, &[(count, &heads)], projected.columns(0..width), output);
        Ok(())
    }
}
