//! A residual stack with hyper-connections, whose parameters have DeepSeek-V4's shapes.
//!
//! `cargo run --release --example hyper_connections`

use anyhow::Result;
use candle_core::{D, DType, Device, Module, Tensor};
use candle_nn::{Init, Sequential, VarBuilder, VarMap, linear_no_bias, rms_norm};
use rushlight::ops::{HcOptions, hc_head, hc_post_mix, hc_pre_mix};

const STREAMS: usize = 4;
const WIDTH: usize = 4096;
const MIXES: usize = (2 + STREAMS) * STREAMS;
const LAYERS: usize = 4;
const TOKENS: usize = 6;

struct Connection {
    weight: Tensor,
    base: Tensor,
    scale: Tensor,
}

impl Connection {
    fn load(mixes: usize, scales: usize, vb: VarBuilder) -> Result<Self> {
        Ok(Self {
            weight: vb.get_with_hints(
                (mixes, STREAMS * WIDTH),
                "fn",
                Init::Randn { mean: 0.0, stdev: 0.01 },
            )?,
            base: vb.get_with_hints(mixes, "base", Init::Const(0.0))?,
            scale: vb.get_with_hints(scales, "scale", Init::Const(1.0))?,
        })
    }
}

struct Layer {
    connection: Connection,
    /// A small MLP, where the real model has attention or experts.
    sublayer: Sequential,
}

impl Layer {
    fn load(vb: VarBuilder) -> Result<Self> {
        let sublayer = candle_nn::seq()
            .add(rms_norm(WIDTH, 1e-6, vb.pp("norm"))?)
            .add(linear_no_bias(WIDTH, 128, vb.pp("up"))?)
            .add_fn(Tensor::silu)
            .add(linear_no_bias(128, WIDTH, vb.pp("down"))?);
        Ok(Self { connection: Connection::load(MIXES, 3, vb.pp("hc"))?, sublayer })
    }

    /// This takes the place of `x + sublayer(x)`.
    fn forward(&self, state: &Tensor, options: &HcOptions) -> Result<Tensor> {
        let Connection { weight, base, scale } = &self.connection;
        let pre = hc_pre_mix(state, weight, base, scale, options)?;
        Ok(hc_post_mix(state, &self.sublayer.forward(&pre.mixed)?, &pre.post, &pre.comb)?)
    }
}

fn main() -> Result<()> {
    let device = Device::cuda_if_available(0)?;
    // The weights are random. For a checkpoint, use `VarBuilder::from_mmaped_safetensors`.
    let vb = VarBuilder::from_varmap(&VarMap::new(), DType::F32, &device);
    let layers =
        (0..LAYERS).map(|index| Layer::load(vb.pp("layers").pp(index))).collect::<Result<Vec<_>>>()?;
    let head = Connection::load(STREAMS, 1, vb.pp("hc_head"))?;
    let options = HcOptions::default();

    // Every stream starts as the embedding. The ops read this broadcast view without a copy.
    let embeddings = Tensor::randn(0f32, 1.0, (1, TOKENS, 1, WIDTH), &device)?;
    let mut state = embeddings.broadcast_as((1, TOKENS, STREAMS, WIDTH))?;
    for (index, layer) in layers.iter().enumerate() {
        state = layer.forward(&state, &options)?;
        let sizes = state.sqr()?.mean(D::Minus1)?.mean((0, 1))?.sqrt()?.to_vec1::<f32>()?;
        println!("layer {index}: RMS of each stream {sizes:.3?}");
    }
    let hidden = hc_head(&state, &head.weight, &head.base, &head.scale, &options)?;
    println!("head: {:?} to {:?}", state.dims(), hidden.dims());
    Ok(())
}
