//! What the moments and hyper-connection ops allocate on the CPU. Their results are tested beside their code.

use allocation_counter::measure;
use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use rushlight::ops::{HcOptions, PreMix, attention_moments, hc_post_mix_into, hc_pre_mix_into};

/// The bytes that `work` allocates. Only one thread is counted, so it runs in a pool of one.
fn bytes_allocated(work: impl FnOnce() + Send) -> Result<u64> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| measure(work).bytes_total))
}

#[test]
fn a_hyper_connection_step_into_buffers_allocates_no_tensor() -> Result<()> {
    for (tokens, dtype) in [(1, DType::F32), (1, DType::F16), (20, DType::BF16)] {
        let ones = |dims: &[usize]| Tensor::ones(dims, dtype, &Device::Cpu);
        let state = ones(&[tokens, 1, 4096])?.broadcast_as((tokens, 4, 4096))?;
        let (weight, base, scale) = (ones(&[24, 4 * 4096])?, ones(&[24])?, ones(&[3])?);
        let (mut pre, mut next) = (PreMix::for_state(&state)?, ones(state.dims())?);
        let mut step = || {
            hc_pre_mix_into(&state, &weight, &base, &scale, &HcOptions::default(), &mut pre).unwrap();
            hc_post_mix_into(&state, &pre.mixed, &pre.post, &pre.comb, &mut next).unwrap();
        };
        // The first call of a process finds the CPU's instruction sets.
        step();
        // candle allocates a few words to check the layout of each tensor that is written in place.
        let bytes = bytes_allocated(step)?;
        assert!(bytes <= 4 * 64, "{bytes} bytes for {tokens} tokens of {dtype:?}");
    }
    Ok(())
}

#[test]
fn moments_read_a_transposed_view_without_a_copy() -> Result<()> {
    let maps = Tensor::ones((2, 6, 40, 1500), DType::F16, &Device::Cpu)?;
    let attn = maps.narrow(1, 1, 4)?.narrow(2, 3, 30)?.narrow(3, 0, 1200)?.t()?;
    let bytes = bytes_allocated(|| drop(attention_moments(&attn, 1, 1200).unwrap()))?;
    assert!((1..attn.elem_count() as u64 / 8).contains(&bytes), "{bytes} bytes");
    Ok(())
}
