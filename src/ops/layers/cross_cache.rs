//! One layer's cross-attention keys and values, for each of the sequences that are being decoded.

use candle_core::{CpuStorage, CustomOp1, DType, InplaceOp2, Layout, Result, Shape, Storage, Tensor, bail};

use super::attention::{Packer, attend_packed};
use super::{Backend, KvCache, Reads, Writes, views};
use crate::simd::{Head, Isa, OperandBuffer, RowsMut};

pub(crate) struct CrossCache {
    heads: usize,
    /// The most positions that a slot holds.
    capacity: usize,
    store: Store,
}

enum Store {
    Packed(Packer, Vec<Vec<Head>>),
    Dense(KvCache),
}

/// Which slot each query of a step reads. It is made once and serves every layer.
pub(crate) struct CrossReads {
    /// Consecutive queries that share a slot, as (count, slot).
    runs: Vec<(usize, usize)>,
    dense: Option<Reads>,
}

impl CrossReads {
    /// `queries` gives each query's slot and the positions stored there.
    pub(crate) fn new(backend: &Backend, capacity: usize, queries: &[(usize, usize)]) -> Result<Self> {
        let runs = queries.chunk_by(|a, b| a == b).map(|run| (run.len(), run[0].0)).collect();
        let spans = queries.iter().map(|&(slot, positions)| slot * capacity..slot * capacity + positions);
        let dense = match backend {
            Backend::Packed { .. } => None,
            Backend::Dense { device, .. } => Some(Reads::consecutive(spans, device)?),
        };
        Ok(Self { runs, dense })
    }
}

impl CrossCache {
    pub(crate) fn new(backend: &Backend, width: usize, heads: usize, capacity: usize) -> Result<Self> {
        let store = match *backend {
            Backend::Packed { isa, weights } => Store::Packed(Packer::new(isa, weights, heads), Vec::new()),
            Backend::Dense { .. } => Store::Dense(KvCache::new(backend, width, heads)?),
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
            Store::Dense(cache) => {
                let first = slot * self.capacity;
                let targets = (first..first + key_bias.len()).map(|entry| entry as u32).collect();
                cache.write(pairs, &Writes::new(targets, pairs.device())?)?;
                cache.set_key_bias(first, key_bias)
            }
        }
    }

    pub(crate) fn attend(&self, output: &Tensor, queries: &Tensor, reads: &CrossReads) -> Result<()> {
        match (&self.store, &reads.dense) {
            (Store::Packed(packer, slots), _) => {
                let runs = reads.runs.iter().map(|&(count, slot)| Ok((count, stored(slots, slot)?)));
                output.inplace_op2(
                    queries,
                    &PackedAttention { isa: packer.isa, runs: runs.collect::<Result<_>>()? },
                )
            }
            (Store::Dense(cache), Some(reads)) => cache.attend(output, queries, reads),
            (Store::Dense(_), None) => bail!("the reads were planned for another backend"),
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
            Store::Dense(cache) => {
                let keys = cache.keys()?.narrow(0, slot * self.capacity, positions)?.narrow(
                    1,
                    head * width,
                    width,
                )?;
                let [queries, keys] = [queries, keys].map(|part| part.contiguous()?.to_dtype(DType::F32));
                queries?.matmul(&keys?.t()?)? / (width as f64).sqrt()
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
