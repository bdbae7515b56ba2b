//! The launches of `kernels/kv_cache.cu`.

use std::ops::Range;

use candle_core::{DType, Device, Result, Tensor, bail};

use super::{PIECE, Strided, by_pieces, launch};
use crate::ops::custom::unfilled;
use crate::ops::launch::{Address, Gpu, WARP};
use crate::ops::layers::kv_cache::{KvAttention, Writing};

const THREADS: usize = 128;
/// Enough blocks to fill a large GPU. With fewer queries and heads than this, their entries are split.
const WANTED_BLOCKS: usize = 512;
/// Up to this many entries take less time than a second launch would.
const SPLIT_CELLS: usize = 256;

/// A step's reads on the device, with what a launch has to know of them.
pub(crate) struct ResidentReads {
    /// Each query's start and end, and then the list.
    words: Tensor,
    is_listed: bool,
    longest: usize,
    /// The entries that a cache must have.
    needed: usize,
}

impl ResidentReads {
    pub(crate) fn new(spans: &[Range<usize>], list: Option<&[u32]>, device: &Device) -> Result<Self> {
        let end = spans.iter().map(|span| span.end).max().unwrap_or(0);
        if spans.iter().any(Range::is_empty) || end > list.map_or(i32::MAX as usize, <[u32]>::len) {
            bail!("a query reads no entries, or reads past its list");
        }
        let edges = spans.iter().flat_map(|span| [span.start as u32, span.end as u32]);
        Ok(Self {
            words: Tensor::from_iter(edges.chain(list.into_iter().flatten().copied()), device)?,
            is_listed: list.is_some(),
            longest: spans.iter().map(Range::len).max().unwrap_or(0),
            needed: list.and_then(|list| list.iter().max()).map_or(end, |&entry| entry as usize + 1),
        })
    }
}

#[repr(C)]
struct WriteParams {
    cache: Strided,
    pairs: Strided,
    entries: Address,
    rows: u32,
    width: u32,
}

pub(in crate::ops::layers) fn write(
    gpu: &impl Gpu,
    op: &Writing,
    [pairs, cache]: [Address; 2],
) -> Result<()> {
    let ((held, width), dtype) = (op.cache.dims2()?, op.cache.dtype());
    let rows = op.writes.resident.elem_count();
    let params = WriteParams {
        cache: Strided::new(cache, op.cache, [held, width], dtype)?,
        pairs: Strided::new(pairs, op.pairs, [rows, width], dtype)?,
        entries: gpu.input(&op.writes.resident)?,
        rows: rows as u32,
        width: width as u32,
    };
    // SAFETY: `WriteParams` mirrors the kernel's, the shapes are checked, and the cache has grown to hold the entries.
    unsafe { gpu.submit(by_pieces(["kv_cache", "write"], dtype, rows * width, params)?) }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Params {
    output: Strided,
    queries: Strided,
    cache: Strided,
    key_bias: Address,
    reads: Address,
    shares: Address,
    rows: u32,
    heads: u32,
    head_width: u32,
    splits: u32,
    listed: u32,
    scale: f32,
}

pub(in crate::ops::layers) fn attend(
    gpu: &impl Gpu,
    op: &KvAttention,
    [queries, output]: [Address; 2],
) -> Result<()> {
    let (reads, cache, heads) = (&op.reads.resident, &op.cache.pairs, op.cache.heads);
    let (rows, held, width, dtype) = (op.reads.spans.len(), cache.dim(0)?, cache.dim(1)? / 2, cache.dtype());
    let head_width = width / heads;
    if !width.is_multiple_of(heads * PIECE) || head_width > WARP * PIECE {
        bail!("{heads} heads of {width} values are not each a multiple of {PIECE}, up to {}", WARP * PIECE);
    }
    if reads.needed > held {
        bail!("a query reads entry {} of a cache of {held}", reads.needed - 1);
    }
    let splits = WANTED_BLOCKS.div_ceil(rows.max(1) * heads).min(reads.longest.div_ceil(SPLIT_CELLS));
    let shares = (splits > 1)
        .then(|| unfilled((rows, heads, splits, head_width + 2), DType::F32, cache.device()))
        .transpose()?;
    let params = Params {
        output: Strided::new(output, op.output, [rows, width], dtype)?,
        queries: Strided::new(queries, op.queries, [rows, width], dtype)?,
        cache: Strided::input(gpu, cache, [held, 2 * width], dtype)?,
        key_bias: gpu.input(&op.cache.key_bias)?,
        reads: gpu.input(&reads.words)?,
        shares: shares.as_ref().map_or(Ok(Address::NULL), |shares| gpu.output(shares))?,
        rows: rows as u32,
        heads: heads as u32,
        head_width: head_width as u32,
        splits: splits as u32,
        listed: reads.is_listed.into(),
        scale: 1.0 / (head_width as f32).sqrt(),
    };
    let submit = |name, splits, threads| {
        // SAFETY: `Params` mirrors the kernel's, and the shapes, spans and entries are checked.
        unsafe { gpu.submit(launch(["kv_cache", name], dtype, [rows, heads, splits], threads, params)) }
    };
    submit("attend", splits, THREADS)?;
    if splits > 1 {
        submit("merge", 1, head_width.next_multiple_of(WARP))?;
    }
    Ok(())
}
