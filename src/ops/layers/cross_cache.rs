//! One layer's cross-attention keys and values, for each of the sequences that are being decoded.

use candle_core::{CpuStorage, CustomOp1, DType, InplaceOp2, Layout, Result, Shape, Storage, Tensor, bail};

use super::attention::{Packer, attend_packed};
use super::{Backend, IndexBuffer, KvCache, Reads, views};
use crate::simd::{Head, Isa, OperandBuffer, RowsMut};

pub(crate) struct CrossCache {
    heads: usize,
    /// The most positions that a slot holds.
    capacity: usize,
    store: Store,
}

enum Store {
    Packed(Packer, Vec<Vec<Head>>),
    Dense(KvCache, IndexBuffer),
}

impl CrossCache {
    pub(crate) fn new(backend: &Backend, width: usize, heads: usize, capacity: usize) -> Result<Self> {
        let store = match *backend {
            Backend::Packed { isa, weights } => Store::Packed(Packer::new(isa, weights, heads), Vec::new()),
            Backend::Dense { .. } => {
                Store::Dense(KvCache::new(backend, width, heads)?, IndexBuffer::new(backend.device())?)
            }
        };
        Ok(Self { heads, capacity, store })
    }

    /// Replaces what a slot holds. Each row of `pairs` is a key and a value side by side.
    pub(crate) fn store(&mut self, slot: usize, pairs: &Tensor, key_bias: &[f32]) -> Result<()> {
        match &mut self.store {
            Store::Packed(packer, slots) => {
                let (storage, layout) = pairs.storage_and_layout();
                let Storage::Cpu(storage) = &*storage else { bail!("a packed cache lives on the CPU") };
                slots.resize_with(slots.len().max(slot + 1), Vec::new);
                // Freed first, so that the new heads can take their place.
                slots[slot].clear();
                slots[slot] = packer.pack(views::rows(storage, layout)?, key_bias);
                Ok(())
            }
            Store::Dense(cache, buffer) => {
                let first = slot * self.capacity;
                let targets = (first..first + key_bias.len()).map(|entry| entry as u32).collect();
                cache.write(pairs, &buffer.upload([targets])?[0])?;
                cache.set_key_bias(first, key_bias)
            }
        }
    }

    /// The edges that [`Reads`] needs for a query to attend to the `positions` that a slot holds.
    pub(crate) fn edges(capacity: usize, slot: usize, positions: usize) -> [u32; 2] {
        [slot * capacity, slot * capacity + positions].map(|entry| entry as u32)
    }

    pub(crate) fn attend(&self, output: &Tensor, queries: &Tensor, reads: &Reads) -> Result<()> {
        match &self.store {
            Store::Packed(packer, slots) => {
                let runs = reads.edges.values.as_chunks::<2>().0.chunk_by(|a, b| a == b);
                let runs =
                    runs.map(|run| Ok((run.len(), stored(slots, run[0][0] as usize / self.capacity)?)));
                output.inplace_op2(
                    queries,
                    &PackedAttention { isa: packer.isa, runs: runs.collect::<Result<_>>()? },
                )
            }
            Store::Dense(cache, _) => cache.attend(output, queries, reads),
        }
    }

    /// One head's `f32` scores for a slot's first `positions`, before the softmax and up to a constant per query.
    pub(crate) fn scores(
        &self,
        slot: usize,
        head: usize,
        queries: &Tensor,
        positions: usize,
    ) -> Result<Tensor> {
        let width = queries.dim(1)? / self.heads;
        let queries = queries.narrow(1, head * width, width)?;
        match &self.store {
            Store::Packed(packer, slots) => {
                let scores =
                    queries.apply_op1_no_bwd(&PackedScores(packer.isa, &stored(slots, slot)?[head]))?;
                scores.narrow(1, 0, positions)
            }
            Store::Dense(cache, _) => {
                let keys = cache.keys()?.narrow(0, slot * self.capacity, positions)?.narrow(
                    1,
                    head * width,
                    width,
                )?;
                let [queries, keys] = [queries, keys].map(|part| part.contiguous()?.to_dtype(DType::F32));
                let bias = cache.key_bias.narrow(0, slot * self.capacity, positions)?;
                (queries?.matmul(&keys?.t()?)? / (width as f64).sqrt())?.broadcast_add(&bias)
            }
        }
    }
}

fn stored(slots: &[Vec<Head>], slot: usize) -> Result<&[Head]> {
    match slots.get(slot) {
        Some(heads) if !heads.is_empty() => Ok(heads),
        _ => bail!("nothing has been encoded into slot {slot}"),
    }
}

struct PackedAttention<'a> {
    isa: Isa,
    runs: Vec<(usize, &'a [Head])>,
}

impl InplaceOp2 for PackedAttention<'_> {
    fn name(&self) -> &'static str {
        "packed-cross-attention"
    }

    fn cpu_fwd(
        &self,
        output: &mut CpuStorage,
        output_layout: &Layout,
        input: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let queries = views::rows(input, layout)?;
        let output = views::rows_mut(output, output_layout, queries.count(), queries.width())?;
        attend_packed(self.isa, &self.runs, queries, output);
        Ok(())
    }
}

struct PackedScores<'a>(Isa, &'a Head);

impl CustomOp1 for PackedScores<'_> {
    fn name(&self) -> &'static str {
        "packed-attention-scores"
    }

    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (queries, width) = (views::rows(input, layout)?, self.1.padded_positions());
        let mut scores = vec![0.0; queries.count() * width];
        self.1.score(self.0, queries, &mut RowsMut::dense(&mut scores, width), &mut OperandBuffer::default());
        Ok((CpuStorage::F32(scores), (queries.count(), width).into()))
    }
}
