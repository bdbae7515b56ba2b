//! Attention moments beside a scalar loop that walks one column at a time.

use std::hint::black_box;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use rushlight::ops::attention_moments;

use crate::Report;

const SIDE: usize = 64;
const TOKENS: usize = 77;

pub fn run(report: &mut Report) -> Result<()> {
    let attn = Tensor::rand(0f32, 1f32, (SIDE * SIDE, TOKENS), &Device::Cpu)?;
    let values = attn.flatten_all()?.to_vec1::<f32>()?;
    let ours = || Ok(attention_moments(&attn, SIDE, SIDE)?);
    let baseline = || Ok(column_by_column(black_box(&values), black_box(SIDE), black_box(TOKENS)));

    let centroids = ours()?.centroid.to_vec2::<f32>()?;
    let agree =
        centroids.iter().zip(baseline()?).all(|(a, b)| (a[0] - b[1]).abs() + (a[1] - b[2]).abs() < 1e-2);
    ensure!(agree, "the two sides disagree");
    report.compare("moments, 4096 by 77 / scalar column loop", 5.0, ours, baseline)
}

/// Each token's mass and centroid. It leaves out the variance, which the op also computes.
fn column_by_column(attn: &[f32], width: usize, tokens: usize) -> Vec<[f32; 3]> {
    let column = |token| {
        let (mut mass, mut y, mut x) = (0.0, 0.0, 0.0);
        for position in 0..attn.len() / tokens {
            let value = attn[position * tokens + token];
            mass += value;
            y += (position / width) as f32 * value;
            x += (position % width) as f32 * value;
        }
        [mass, y / mass, x / mass]
    };
    (0..tokens).map(column).collect()
}
