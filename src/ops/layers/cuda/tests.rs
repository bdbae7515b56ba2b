use std::ops::Range;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::{Epilogue, Fused, SelfAttention};
use crate::ops::launch::emulator::{Emulator, Order, emulated};
use crate::ops::layers::dense::finish_product;
use crate::ops::layers::{Backend, Finish, KvCache, Reads, Writes, self_attention};
use crate::ops::testing::{FLOATS, ensure_close, on_every_device, random, values};

on_every_device!(
    attention_over_entries_matches_the_twin,
    attention_over_entries_survives_scores_past_the_range_of_f16,
    self_attention_matches_the_twin,
    the_epilogue_matches_the_twin,
);

/// The CPU's own layers take only `f32` activations.
fn dtypes(device: &Device) -> &'static [DType] {
    if device.is_cpu() && Emulator::active().is_none() { &[DType::F32] } else { &FLOATS }
}

/// A few roundings to `dtype`.
fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F32 => 2e-5,
        DType::F16 => 2e-3,
        _ => 2e-2,
    }
}

/// A CPU matrix's values as a view on `device` with NaN all round, and the whole that it lies in.
fn framed(matrix: &Tensor, device: &Device) -> Result<(Tensor, Tensor)> {
    let (rows, width) = matrix.dims2()?;
    let nan = Tensor::full(f32::NAN, (rows + 2, width + 24), &Device::Cpu)?.to_dtype(matrix.dtype())?;
    let whole = nan.slice_assign(&[1..1 + rows, 8..8 + width], matrix)?.to_device(device)?;
    Ok((whole.narrow(0, 1, rows)?.narrow(1, 8, width)?, whole))
}

/// One query's attention to `entries`, whose rows of `pairs` are each a key and a value.
fn attend_plainly(query: &[f64], pairs: &[f64], bias: &[f32], entries: &[usize], heads: usize) -> Vec<f64> {
    let (width, head_width) = (query.len(), query.len() / heads);
    let head = |first: usize| {
        let columns = first..first + head_width;
        let score = |&entry: &usize| {
            let product: f64 = columns.clone().map(|at| query[at] * pairs[2 * width * entry + at]).sum();
            product / (head_width as f64).sqrt() + f64::from(bias[entry])
        };
        let scores: Vec<f64> = entries.iter().map(score).collect();
        let top = scores.iter().copied().fold(f64::MIN, f64::max);
        let weights: Vec<f64> = scores.iter().map(|score| (score - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        columns.map(move |at| {
            let terms = entries
                .iter()
                .zip(&weights)
                .map(|(entry, weight)| weight * pairs[(2 * entry + 1) * width + at]);
            terms.sum::<f64>() / total
        })
    };
    (0..width).step_by(head_width).flat_map(head).collect()
}

/// Fills a cache in a shuffled order, so that it grows, and attends with a query for each of `lengths`.
fn check_entries(
    backend: &Backend,
    [heads, head_width]: [usize; 2],
    lengths: &[usize],
    size: f32,
) -> Result<()> {
    const CELLS: usize = 1600;
    let (device, dtype, width) = (backend.device(), backend.dtype(), heads * head_width);
    let rng = &mut StdRng::seed_from_u64(width as u64);
    let count = CELLS.min(lengths.iter().sum::<usize>() + 9);
    let pairs = random(rng, &[count, 2 * width], -size..size)?.to_dtype(dtype)?;
    let bias: Vec<f32> = (0..count).map(|_| rng.random_range(0.0..3.0)).collect();
    let mut order: Vec<u32> = (0..count as u32).collect();
    order.shuffle(rng);
    let mut cache = KvCache::new(backend, width, heads)?;
    let (early, late): (Vec<u32>, _) = order.iter().partition(|&&entry| entry < count as u32 / 4);
    for entries in [early, late] {
        let rows = pairs.index_select(&Tensor::new(&entries[..], &Device::Cpu)?, 0)?;
        cache.write(&framed(&rows, device)?.0, &Writes::new(entries, device)?)?;
    }
    cache.set_key_bias(0, &bias)?;

    let queries = random(rng, &[lengths.len(), width], -2.0 * size..2.0 * size)?.to_dtype(dtype)?;
    let span =
        |&length: &usize| Some(rng.random_range(0..=count - length)).map(|start| start..start + length);
    let spans: Vec<Range<usize>> = lengths.iter().filter_map(span).collect();
    let (pairs, query_values) = (values(&pairs)?, values(&queries)?);
    for is_listed in [false, true] {
        let reads = match is_listed {
            true => Reads::listed(spans.clone(), order.clone(), device)?,
            false => Reads::consecutive(spans.iter().cloned(), device)?,
        };
        let (output, whole) = framed(&(&queries * f64::NAN)?, device)?;
        cache.attend(&output, &framed(&queries, device)?.0, &reads)?;
        let plain = |(query, span): (&[f64], &Range<usize>)| {
            let entries: Vec<_> =
                span.clone().map(|at| if is_listed { order[at] as usize } else { at }).collect();
            attend_plainly(query, &pairs, &bias, &entries, heads)
        };
        let expected: Vec<f64> = query_values.chunks(width).zip(&spans).flat_map(plain).collect();
        let name = format!("{dtype:?}, {heads} heads of {head_width}, listed {is_listed}: output");
        ensure_close(&name, &output, &expected, tolerance(dtype))?;
        ensure_frame(&whole, &output)?;
    }
    Ok(())
}

fn ensure_frame(whole: &Tensor, view: &Tensor) -> Result<()> {
    let numbers = values(whole)?.iter().filter(|value| !value.is_nan()).count();
    ensure!(numbers == view.elem_count(), "{numbers} values were written, not {}", view.elem_count());
    Ok(())
}

fn attention_over_entries_matches_the_twin(device: &Device) -> Result<()> {
    for &dtype in dtypes(device) {
        let backend = Backend::Dense { device: device.clone(), dtype };
        for head_width in (16..=256).step_by(16) {
            check_entries(&backend, [1 + head_width / 16 % 2, head_width], &[1, 17, 66], 1.0)?;
        }
        // The longest query decides the splits, so the short ones leave some of theirs empty.
        check_entries(&backend, [2, 64], &[1500, 1, 5, 257], 1.0)?;
        check_entries(&backend, [1, 208], &[520, 2], 1.0)?;
        // Enough blocks that even a long query is not split.
        check_entries(&backend, [16, 16], &[&[300][..], &[2; 31]].concat(), 1.0)?;
    }
    Ok(())
}

fn attention_over_entries_survives_scores_past_the_range_of_f16(device: &Device) -> Result<()> {
    dtypes(device).iter().try_for_each(|&dtype| {
        check_entries(&Backend::Dense { device: device.clone(), dtype }, [1, 64], &[600, 3], 300.0)
    })
}

fn self_attention_matches_the_twin(device: &Device) -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(2);
    for &dtype in dtypes(device) {
        for [rows, heads, head_width] in [[1, 1, 16], [8, 3, 48], [37, 2, 64], [9, 1, 256], [267, 1, 16]] {
            let width = heads * head_width;
            let projected = random(rng, &[rows, 3 * width], -1.5..1.5)?.to_dtype(dtype)?;
            let key_bias: Vec<f32> = (0..rows).map(|_| rng.random_range(0.0..3.0)).collect();
            let output =
                &Tensor::full(f32::NAN, (rows, width), &Device::Cpu)?.to_dtype(dtype)?.to_device(device)?;
            let (view, _) = framed(&projected, device)?;
            match Emulator::active() {
                Some(gpu) if dtype == DType::BF16 => {
                    SelfAttention { output, projected: &view, heads, key_bias: &key_bias }.launch_with(
                        &gpu,
                        |a, b| {
                            let [left, right] = [a, b].map(|side| side.contiguous()?.to_dtype(DType::F32));
                            left?.matmul(&right?)?.to_dtype(a.dtype())
                        },
                    )?
                }
                _ => self_attention(
                    &Backend::Dense { device: device.clone(), dtype },
                    output,
                    &view,
                    heads,
                    &key_bias,
                )?,
            }

            let (queries, pairs) =
                (projected.narrow(1, 0, width)?, values(&projected.narrow(1, width, 2 * width)?)?);
            let all: Vec<usize> = (0..rows).collect();
            let plain = |query| attend_plainly(query, &pairs, &key_bias, &all, heads);
            let queries = values(&queries)?;
            let expected: Vec<f64> = queries.chunks(width).flat_map(plain).collect();
            ensure_close(
                &format!("{dtype:?}, {rows} rows: output"),
                output,
                &expected,
                2.0 * tolerance(dtype),
            )?;
        }
    }
    Ok(())
}

fn the_epilogue_matches_the_twin(device: &Device) -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(3);
    for &dtype in dtypes(device) {
        for ([rows, width], finish) in [[1, 16], [7, 48], [3, 5120]]
            .into_iter()
            .flat_map(|shape| [Finish::Store, Finish::Gelu, Finish::Add].map(|finish| (shape, finish)))
        {
            let mut make = |dims: &[usize]| random(rng, dims, -4.0..4.0)?.to_dtype(dtype);
            let (product, bias, before) = (make(&[rows, width])?, make(&[width])?, make(&[rows, width])?);
            let sum = product.to_dtype(DType::F64)?.broadcast_add(&bias.to_dtype(DType::F64)?)?;
            let expected = match finish {
                Finish::Store => sum,
                Finish::Gelu => sum.gelu_erf()?,
                Finish::Add => (sum + before.to_dtype(DType::F64)?)?,
            };
            // The first convolution writes below a row of padding.
            let whole = Tensor::cat(&[&(&before * f64::NAN)?, &before], 0)?.to_device(device)?;
            let output = whole.narrow(0, rows, rows)?;
            finish_product(&output, &product.to_device(device)?, &bias.to_device(device)?, finish)?;
            ensure_close(
                &format!("{dtype:?}, {finish:?}: output"),
                &output,
                &values(&expected)?,
                tolerance(dtype),
            )?;
            ensure_frame(&whole, &output)?;
        }
    }
    Ok(())
}

#[test]
fn operands_that_a_kernel_would_overrun_are_refused() -> Result<()> {
    emulated(Order::Forward, || {
        let (device, backend) = (&Device::Cpu, Backend::Dense { device: Device::Cpu, dtype: DType::F32 });
        let (cache, output) = (KvCache::new(&backend, 32, 2)?, &backend.zeros(1, 32)?);
        let attend = |queries: Tensor, entry| {
            cache.attend(
                output,
                &queries,
                &Reads::listed(std::iter::once(0..1).collect(), vec![entry], device)?,
            )
        };
        let bias = &Tensor::zeros(16, DType::F32, device)?;
        let epilogue = Epilogue { output, product: &backend.zeros(1, 32)?, bias, finish: Finish::Store };
        for (result, message) in [
            (attend(backend.zeros(1, 32)?, 512), "entry 512 of a cache of 512"),
            (attend(backend.zeros(2, 32)?, 0), "not [1, 32] of f32"),
            (attend(backend.zeros(1, 32)?.to_dtype(DType::F16)?, 0), "not [1, 32] of f32"),
            (attend(backend.zeros(1, 40)?.narrow(1, 1, 32)?, 0), "aligned pieces"),
            (Reads::listed(vec![0..1, 0..2], vec![0], device).map(drop), "past its list"),
            (Reads::consecutive([0..1, 4..4].into_iter(), device).map(drop), "no entries"),
            (epilogue.run_on(device).context("the emulator is on")?, "not [1, 32] of f32"),
        ] {
            let error = result.err().with_context(|| format!("expected {message:?}"))?.to_string();
            ensure!(error.contains(message), "{error:?} lacks {message:?}");
        }
        Ok(())
    })
}
