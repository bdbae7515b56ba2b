//! Generates text with a language model from candle-transformers, through the decode loop that Whisper uses.
//! The requests share a batch, and each has its own k, p, seed and bias.
//!
//!     cargo run --release --example generate -- [QUESTION]

use anyhow::{Context, Error, Result};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use rushlight::decode::{Batch, Feed, Model, Request, Steering, SteeringOptions};
use tokenizers::Tokenizer;

const MAX_TOKENS: usize = 32;

/// candle's Llama takes one sequence at a time, so each row has a cache of its own.
struct Rows {
    llama: Llama,
    empty: Cache,
    caches: Vec<Cache>,
    device: Device,
}

impl Model for Rows {
    fn next_logits(&mut self, feeds: &[Feed]) -> candle_core::Result<Tensor> {
        let forward = |feed: &Feed| {
            if feed.position == 0 {
                self.caches[feed.row] = self.empty.clone();
            }
            let tokens = Tensor::new(feed.tokens, &self.device)?.unsqueeze(0)?;
            self.llama.forward(&tokens, feed.position, &mut self.caches[feed.row])
        };
        Tensor::cat(&feeds.iter().map(forward).collect::<candle_core::Result<Vec<_>>>()?, 0)
    }

    fn copy_rows(&mut self, copies: &[(usize, usize)]) -> candle_core::Result<()> {
        let before = self.caches.clone();
        copies.iter().for_each(|&(source, target)| self.caches[target] = before[source].clone());
        Ok(())
    }
}

fn main() -> Result<()> {
    let question = std::env::args().nth(1).unwrap_or("Describe the sea in one sentence.".into());
    let repo = hf_hub::HFClientSync::new()?.model("HuggingFaceTB", "SmolLM2-135M-Instruct");
    let fetch = |name: &str| repo.download_file().filename(name).send();
    let tokenizer = Tokenizer::from_file(fetch("tokenizer.json")?).map_err(Error::msg)?;
    let config =
        serde_json::from_slice::<LlamaConfig>(&std::fs::read(fetch("config.json")?)?)?.into_config(false);
    let device = Device::cuda_if_available(0)?;
    let weights = candle_core::safetensors::load(fetch("model.safetensors")?, &device)?;
    let llama = Llama::load(VarBuilder::from_tensors(weights, DType::F32, &device), &config)?;

    let chat = format!("<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n");
    let prompt = tokenizer.encode(chat, false).map_err(Error::msg)?.get_ids().to_vec();
    let id = |token: &str| tokenizer.token_to_id(token).with_context(|| format!("{token} is not a token"));
    // `Ġ` is how this tokenizer spells a space.
    let no_sea = vec![(id("Ġsea")?, f32::NEG_INFINITY), (id("Ġocean")?, f32::NEG_INFINITY)];
    let settings = [
        ("greedy", 0.0, 0, 1.0, 0, vec![]),
        ("greedy, never \"sea\" or \"ocean\"", 0.0, 0, 1.0, 0, no_sea),
        ("k 40, seed 1", 0.8, 40, 1.0, 1, vec![]),
        ("p 0.9, seed 2, favouring \"blue\"", 0.8, 0, 0.9, 2, vec![(id("Ġblue")?, 4.0)]),
    ];

    let mut batch = Batch::new(settings.len(), config.vocab_size, MAX_TOKENS, &device)?;
    for (tag, (_, temperature, top_k, top_p, seed, bias)) in settings.iter().cloned().enumerate() {
        let mut request = Request::new(prompt.clone(), MAX_TOKENS);
        let params = &mut request.params;
        (params.temperature, params.top_k, params.top_p, params.seed) = (temperature, top_k, top_p, seed);
        params.end_id = Some(id("<|im_end|>")?);
        let mut steering = SteeringOptions::default();
        steering.bias = bias;
        request.steering = Steering::new(&steering, &[])?;
        batch.add(tag, request)?;
    }

    let empty = Cache::new(true, DType::F32, &config, &device)?;
    let mut model = Rows { llama, caches: vec![empty.clone(); settings.len()], empty, device };
    while !batch.is_empty() {
        for (tag, completion) in batch.step(&mut model)? {
            let text = tokenizer.decode(&completion?.tokens, true).map_err(Error::msg)?;
            println!("{}:\n    {text}", settings[tag].0);
        }
    }
    Ok(())
}
