//! Whisper checkpoints of any shape with seeded random weights, laid out as transformers saves them.

use std::collections::HashMap;
use std::path::Path;

use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

const TIMESTAMPS: usize = 1501;
const LANGUAGES: [&str; 4] = ["en", "de", "ja", "yue"];
const CONTROLS: [&str; 6] =
    ["translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"];

#[derive(Clone)]
pub struct Checkpoint {
    pub mel_bins: usize,
    pub width: usize,
    pub heads: usize,
    pub encoder_layers: usize,
    pub decoder_layers: usize,
    pub max_positions: usize,
    /// At least the 256 bytes. The rest are made-up words.
    pub text_tokens: usize,
    pub multilingual: bool,
    pub dtype: DType,
    pub shards: usize,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self {
            mel_bins: 80,
            width: 32,
            heads: 2,
            encoder_layers: 2,
            decoder_layers: 2,
            max_positions: 48,
            text_tokens: 300,
            multilingual: true,
            dtype: DType::F32,
            shards: 1,
        }
    }
}

impl Checkpoint {
    pub fn vocab_size(&self) -> usize {
        self.text_tokens + 2 + LANGUAGES.len() + CONTROLS.len() + TIMESTAMPS
    }

    pub fn save(&self, folder: &Path) {
        let write = |name: &str, value: Value| std::fs::write(folder.join(name), value.to_string()).unwrap();
        write("config.json", self.config());
        write(
            "generation_config.json",
            json!({"is_multilingual": self.multilingual, "suppress_tokens": [1, 2, 7]}),
        );
        write("tokenizer.json", self.tokenizer());
        let name = |shard: usize| match self.shards {
            1 => "model.safetensors".to_owned(),
            all => format!("model-{:05}-of-{all:05}.safetensors", shard + 1),
        };
        let (mut shards, mut places) = (vec![HashMap::new(); self.shards], HashMap::new());
        for (index, (key, tensor)) in self.tensors().into_iter().enumerate() {
            places.insert(key.clone(), name(index % self.shards));
            shards[index % self.shards].insert(key, tensor);
        }
        for (shard, tensors) in shards.iter().enumerate() {
            candle_core::safetensors::save(tensors, folder.join(name(shard))).unwrap();
        }
        if self.shards > 1 {
            write("model.safetensors.index.json", json!({"weight_map": places}));
        }
    }

    fn config(&self) -> Value {
        json!({
            "model_type": "whisper", "num_mel_bins": self.mel_bins, "d_model": self.width, "vocab_size": self.vocab_size(),
            "encoder_layers": self.encoder_layers, "encoder_attention_heads": self.heads, "encoder_ffn_dim": 4 * self.width,
            "decoder_layers": self.decoder_layers, "decoder_attention_heads": self.heads, "decoder_ffn_dim": 4 * self.width,
            "max_source_positions": 1500, "max_target_positions": self.max_positions, "suppress_tokens": null,
        })
    }

    fn tokenizer(&self) -> Value {
        let bytes = ('!'..='~').chain('¡'..='¬').chain('®'..='\u{143}').map(String::from);
        let word = |number: usize| {
            format!("Ġ{}", number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>())
        };
        let vocab: HashMap<String, usize> =
            bytes.chain((0..).map(word)).take(self.text_tokens).zip(0..).collect();
        let names = ["endoftext", "startoftranscript"].into_iter().chain(LANGUAGES).chain(CONTROLS);
        let added = |(name, id): (&str, usize)| {
            json!({
                "id": id, "content": format!("<|{name}|>"), "special": true,
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        };
        json!({
            "version": "1.0",
            "added_tokens": names.zip(self.text_tokens..).map(added).collect::<Vec<_>>(),
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        })
    }

    /// Every value has few enough bits to be the same in f32, f16 and bf16.
    fn tensors(&self) -> Vec<(String, Tensor)> {
        let (mut rng, mut tensors, width) = (StdRng::seed_from_u64(7), Vec::new(), self.width);
        let mut add = |name: String, shape: &[usize], middle: f32| {
            let inputs = if shape.len() > 1 { shape[1..].iter().product() } else { 64_usize };
            let step = 2.0 / 16.0 / inputs.isqrt().next_power_of_two() as f32;
            let values =
                (0..shape.iter().product()).map(|_: usize| middle + rng.random_range(-16..=16) as f32 * step);
            let tensor = Tensor::from_iter(values, &Device::Cpu).unwrap().reshape(shape).unwrap();
            tensors.push((format!("model.{name}"), tensor.to_dtype(self.dtype).unwrap()));
        };
        let mut layers = vec![
            ("encoder.conv1".to_owned(), vec![width, self.mel_bins, 3]),
            ("encoder.conv2".to_owned(), vec![width, width, 3]),
            ("encoder.embed_positions".to_owned(), vec![1500, width]),
            ("decoder.embed_positions".to_owned(), vec![self.max_positions, width]),
            ("decoder.embed_tokens".to_owned(), vec![self.vocab_size(), width]),
        ];
        let sides = [
            ("encoder", self.encoder_layers, &["self_attn"][..]),
            ("decoder", self.decoder_layers, &["self_attn", "encoder_attn"]),
        ];
        for (side, count, attentions) in sides {
            layers.push((format!("{side}.layer_norm"), vec![width]));
            for layer in (0..count).map(|index| format!("{side}.layers.{index}")) {
                for attention in attentions {
                    layers.extend(
                        ["q", "k", "v", "out"]
                            .map(|part| (format!("{layer}.{attention}.{part}_proj"), vec![width, width])),
                    );
                    layers.push((format!("{layer}.{attention}_layer_norm"), vec![width]));
                }
                layers.push((format!("{layer}.fc1"), vec![4 * width, width]));
                layers.push((format!("{layer}.fc2"), vec![width, 4 * width]));
                layers.push((format!("{layer}.final_layer_norm"), vec![width]));
            }
        }
        for (name, shape) in layers {
            add(format!("{name}.weight"), &shape, f32::from(shape.len() == 1));
            if !name.contains("embed") && !name.ends_with("k_proj") {
                add(format!("{name}.bias"), &shape[..1], 0.0);
            }
        }
        tensors
    }
}
