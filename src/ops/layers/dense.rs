//! The dense backend's steps: fused kernels on a GPU, and their twins from tensor ops on the CPU.

use candle_core::{D, Result, Tensor};

#[cfg(any(feature = "cuda", test))]
use super::cuda::{Epilogue, Fused, SelfAttention};
use super::{Backend, Finish};

/// `output = finish(product + bias)`.
pub(super) fn finish_product(output: &Tensor, product: &Tensor, bias: &Tensor, finish: Finish) -> Result<()> {
    #[cfg(any(feature = "cuda", test))]
    if let Some(result) = (Epilogue { output, product, bias, finish }).run_on(output.device()) {
        return result;
    }
    let sum = product.broadcast_add(bias)?;
    let result = match finish {
        Finish::Store => sum,
        Finish::Gelu => sum.gelu_erf()?,
        Finish::Add => (sum + output)?,
    };
    output.slice_set(&result, 0, 0)
}

pub(super) fn self_attention(
    backend: &Backend,
    output: &Tensor,
    projected: &Tensor,
    heads: usize,
    key_bias: &[f32],
) -> Result<()> {
    #[cfg(any(feature = "cuda", test))]
    if let Some(result) = (SelfAttention { output, projected, heads, key_bias }).run_on(output.device()) {
        return result;
    }
    let (rows, width) = output.dims2()?;
    let part = |index: usize| {
        projected.narrow(1, index * width, width)?.reshape((rows, heads, ()))?.transpose(0, 1)?.contiguous()
    };
    let queries = (part(0)? / ((width / heads) as f64).sqrt())?;
    let scores =
        queries.matmul(&part(1)?.t()?)?.broadcast_add(&backend.upload(key_bias.to_vec(), &[rows])?)?;
    let mixed = candle_nn::ops::softmax_last_dim(&scores)?.matmul(&part(2)?)?;
    output.slice_set(&mixed.transpose(0, 1)?.flatten_from(D::Minus2)?.contiguous()?, 0, 0)
}
