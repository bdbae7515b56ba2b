//! The launches of `kernels/dense.cu`, and the matrix products between them.

use candle_core::{Result, Tensor, bail};

use super::{Fused, PIECE, PIECE_THREADS, Strided, by_pieces, launch};
use crate::ops::custom::unfilled;
use crate::ops::launch::{Address, Gpu, WARP};
use crate::simd::Finish;

/// `output = finish(product + bias)`.
pub(crate) struct Epilogue<'a> {
    pub(crate) output: &'a Tensor,
    pub(crate) product: &'a Tensor,
    pub(crate) bias: &'a Tensor,
    pub(crate) finish: Finish,
}

#[repr(C)]
struct EpilogueParams {
    output: Strided,
    product: Strided,
    bias: Strided,
    rows: u32,
    width: u32,
    finish: u32,
}

impl Fused for Epilogue<'_> {
    fn launch(self, gpu: &impl Gpu) -> Result<()> {
        let ((rows, width), dtype) = (self.product.dims2()?, self.product.dtype());
        let params = EpilogueParams {
            output: Strided::output(gpu, self.output, [rows, width], dtype)?,
            product: Strided::input(gpu, self.product, [rows, width], dtype)?,
            bias: Strided::input(gpu, &self.bias.reshape((1, ()))?, [1, width], dtype)?,
            rows: rows as u32,
            width: width as u32,
            finish: match self.finish {
                Finish::Store => 0,
                Finish::Gelu => 1,
                Finish::Add => 2,
            },
        };
        // SAFETY: `EpilogueParams` mirrors the kernel's, and the shapes are checked.
        unsafe { gpu.submit(by_pieces(["dense", "epilogue"], dtype, rows * width, params)?) }
    }
}

/// The arguments of [`self_attention`](crate::ops::layers::self_attention).
pub(crate) struct SelfAttention<'a> {
    pub(crate) output: &'a Tensor,
    pub(crate) projected: &'a Tensor,
    pub(crate) heads: usize,
    pub(crate) key_bias: &'a [f32],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct HeadParams {
    by_row: Strided,
    by_head: Strided,
    rows: u32,
    padded_rows: u32,
    heads: u32,
    head_width: u32,
    scaled_heads: u32,
    scale: f32,
}

#[repr(C)]
struct SoftmaxParams {
    scores: Strided,
    key_bias: Address,
    rows: u32,
    width: u32,
}

impl Fused for SelfAttention<'_> {
    fn launch(self, gpu: &impl Gpu) -> Result<()> {
        self.launch_with(gpu, Tensor::matmul)
    }
}

impl SelfAttention<'_> {
    /// The tests bring their own `multiply`, since candle has no `bf16` product on the CPU.
    pub(super) fn launch_with(
        self,
        gpu: &impl Gpu,
        multiply: fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let Self { output, projected, heads, key_bias } = self;
        let (rows, width, dtype, device) = (key_bias.len(), output.dim(1)?, output.dtype(), output.device());
        if !width.is_multiple_of(heads * PIECE) {
            bail!("{heads} heads of {width} values are not each a multiple of {PIECE}");
        }
        // Keys that get no attention fill the rows of scores out to whole pieces, which tensor cores need too.
        let (padded, head_width) = (rows.next_multiple_of(PIECE), width / heads);
        let key_bias = key_bias.iter().copied().chain([f32::NEG_INFINITY; PIECE]).take(padded);
        let key_bias = Tensor::from_iter(key_bias, device)?;

        let parts = unfilled((3 * heads, padded, head_width), dtype, device)?;
        let split = HeadParams {
            by_row: Strided::input(gpu, projected, [rows, 3 * width], dtype)?,
            by_head: Strided::output(gpu, &parts.flatten_to(1)?, [3 * heads * padded, head_width], dtype)?,
            rows: rows as u32,
            padded_rows: padded as u32,
            heads: 3 * heads as u32,
            head_width: head_width as u32,
            // The queries are scaled before the product, which could otherwise overflow `f16`.
            scaled_heads: heads as u32,
            scale: 1.0 / (head_width as f32).sqrt(),
        };
        // SAFETY: `HeadParams` mirrors the kernel's, and the shapes are checked.
        unsafe { gpu.submit(by_pieces(["dense", "split_heads"], dtype, parts.elem_count(), split)?) }?;

        let part = |index: usize| parts.narrow(0, index * heads, heads);
        let scores = multiply(&part(0)?, &part(1)?.t()?)?;
        let softmax = SoftmaxParams {
            scores: Strided::output(gpu, &scores.flatten_to(1)?, [heads * padded, padded], dtype)?,
            key_bias: gpu.input(&key_bias)?,
            rows: (heads * padded) as u32,
            width: padded as u32,
        };
        let grid = [(heads * padded).div_ceil(PIECE_THREADS / WARP), 1, 1];
        // SAFETY: `SoftmaxParams` mirrors the kernel's, and there is a bias for each column.
        unsafe { gpu.submit(launch(["dense", "softmax"], dtype, grid, PIECE_THREADS, softmax)) }?;

        let mixed = multiply(&scores, &part(2)?)?.flatten_to(1)?;
        let join = HeadParams {
            by_row: Strided::output(gpu, output, [rows, width], dtype)?,
            by_head: Strided::input(gpu, &mixed, [heads * padded, head_width], dtype)?,
            heads: heads as u32,
            ..split
        };
        // SAFETY: as for the split.
        unsafe { gpu.submit(by_pieces(["dense", "join_heads"], dtype, rows * width, join)?) }
    }
}
