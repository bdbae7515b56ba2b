//! Sampling beside candle's `LogitsProcessor`, and greedy sampling beside a bare vector maximum.
//!
//! Both baselines take one row at a time, so everything here runs on one thread.

use std::hint::black_box;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use candle_transformers::generation::{LogitsProcessor, Sampling};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rushlight::ops::{LogProbs, LogitBias, Row, Sampler, SamplerConfig, SamplingParams};

use crate::Report;

const SUPPRESSED: usize = 90;

pub fn run(report: &mut Report) -> Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| {
        [(51_865, 1), (51_865, 32), (128_256, 1), (128_256, 32)]
            .into_iter()
            .try_for_each(|(vocab, batch)| compare(report, vocab, batch))
    })
}

fn compare(report: &mut Report, vocab: usize, batch: usize) -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(0);
    // Nearly normal, with a deviation of 2. The nucleus at 0.9 then holds a quarter of the vocabulary.
    let values: Vec<f32> =
        (0..batch * vocab).map(|_| (0..12).map(|_| rng.random_range(-1.0..1.0f32)).sum()).collect();
    let logits = Tensor::from_vec(values, (batch, vocab), &Device::Cpu)?;
    let single_rows = (0..batch).map(|row| logits.get(row)).collect::<Result<Vec<_>, _>>()?;
    let bias =
        LogitBias::new((0..SUPPRESSED).map(|_| (rng.random_range(0..vocab as u32), f32::NEG_INFINITY)))?;
    let mut rows: Vec<Row> = (0..batch).map(Row::new).collect();
    rows.iter_mut().for_each(|row| row.bias = Some(&bias));
    let case = |name: &str| format!("sampling {batch} x {vocab}, {name}");

    // The baseline is spared the suppression, which it has no way to take.
    let candle = |sampling| {
        let (mut processor, rows) = (LogitsProcessor::from_sampling(0, sampling), &single_rows);
        move || Ok(rows.iter().map(|row| processor.sample(row)).collect::<Result<Vec<_>, _>>()?)
    };
    let mut params = SamplingParams::default();
    (params.temperature, params.top_k, params.top_p) = (1.0, 50, 0.9);
    let baseline = candle(Sampling::TopKThenTopP { k: 50, p: 0.9, temperature: 1.0 });
    report.compare(
        &case("k 50, p 0.9 / LogitsProcessor"),
        10.0,
        sampling(&logits, &rows, &params)?,
        baseline,
    )?;
    params.top_k = 0;
    let baseline = candle(Sampling::TopP { p: 0.9, temperature: 1.0 });
    report.compare(&case("p 0.9 / LogitsProcessor"), 5.0, sampling(&logits, &rows, &params)?, baseline)?;

    let (storage, _) = logits.storage_and_layout();
    let candle_core::Storage::Cpu(storage) = &*storage else { unreachable!() };
    let values = storage.as_slice::<f32>()?;
    ensure!(maximum(&values[..vocab]) == single_rows[0].max(0)?.to_scalar::<f32>()?, "the maximum is wrong");
    let bare = || Ok(black_box(values).chunks(vocab).map(maximum).sum::<f32>());
    let mut greedy = SamplingParams::default();
    report.compare(&case("greedy / vector maximum"), 1.0 / 1.5, sampling(&logits, &rows, &greedy)?, bare)?;

    let log_softmax = || Ok(candle_nn::ops::log_softmax(&logits, 1)?);
    let amounts = [f32::NEG_INFINITY, -1.0, 1.0].into_iter().cycle().take(5000);
    let large = LogitBias::new(amounts.map(|amount| (rng.random_range(0..vocab as u32), amount)))?;
    let mut steered = rows.clone();
    steered.iter_mut().for_each(|row| row.bias = Some(&large));
    report.compare(
        &case("greedy, 5000 biases / log_softmax"),
        1.0,
        sampling(&logits, &steered, &greedy)?,
        log_softmax,
    )?;

    // What Whisper asks for on every token.
    let timestamps = vocab as u32 - 1501;
    let banned = [timestamps - 1..timestamps, timestamps..timestamps + 400];
    rows.iter_mut().for_each(|row| (row.banned, row.group_start) = (&banned, Some(timestamps + 1450)));
    greedy.log_probs = LogProbs::Vocabulary;
    report.compare(
        &case("scored greedy, bans / log_softmax"),
        1.0,
        sampling(&logits, &rows, &greedy)?,
        log_softmax,
    )?;
    let mut sampler = Sampler::new(&SamplerConfig::new(batch, vocab, 1), &Device::Cpu)?;
    report.compare(
        &case("best 6, bans / log_softmax"),
        1.0,
        || Ok(sampler.top_k(&logits, &rows, 6)?),
        log_softmax,
    )
}

/// One call of a sampler whose requests never finish.
fn sampling<'a>(
    logits: &'a Tensor,
    rows: &'a [Row],
    params: &'a SamplingParams,
) -> Result<impl FnMut() -> Result<u32> + 'a> {
    const LENGTH: usize = 448;
    let mut sampler = Sampler::new(&SamplerConfig::new(rows.len(), logits.dim(1)?, LENGTH), &Device::Cpu)?;
    let mut calls = 0;
    Ok(move || {
        if calls % LENGTH == 0 {
            rows.iter().try_for_each(|row| sampler.start(row.slot, params))?;
        }
        calls += 1;
        Ok(sampler.sample(logits, rows)?[0].id)
    })
}

fn maximum(row: &[f32]) -> f32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(row: &[f32]) -> f32 {
            maximum_by_lanes(row)
        }
        // SAFETY: the CPU has the feature.
        return unsafe { with_avx2(row) };
    }
    maximum_by_lanes(row)
}

/// The compiler keeps the lanes in vector registers.
#[inline(always)]
fn maximum_by_lanes(row: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let (chunks, tail) = row.as_chunks::<32>();
    let mut lanes = [f32::NEG_INFINITY; 32];
    for chunk in chunks {
        for (lane, &value) in lanes.iter_mut().zip(chunk) {
            *lane = larger(*lane, value);
        }
    }
    lanes.into_iter().chain(tail.iter().copied()).fold(f32::NEG_INFINITY, larger)
}
