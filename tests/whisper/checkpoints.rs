//! Checkpoints of other shapes and types, and damaged ones.

use std::fs;
use std::path::Path;

use candle_core::DType;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rushlight::{Error, Options, Precision, Task, Transcript};
use serde_json::{Value, json};

use crate::checkpoint::Checkpoint;
use crate::common::*;

pub fn transcribe(folder: &Path) -> Result<Transcript, Error> {
    let mut options = Options::exact();
    (options.temperature_increment_on_fallback, options.word_timestamps) = (None, true);
    (options.initial_prompt, options.fold_padding, options.timestamps) = (Some("Hi".into()), true, false);
    // Towards text, the suppressed ids included.
    options.logit_bias = (0..256).map(|id| (id, if id < 8 { 9.0 } else { 3.0 })).collect();
    let samples: Vec<f32> = (0..SECOND).map(|index| (index as f32 * 0.1).sin()).collect();
    load(folder, Precision::Auto)?.transcribe(audio(&samples), &options)
}

pub fn edit(path: &Path, key: &str, value: Value) {
    let mut object: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    object[key] = value;
    fs::write(path, object.to_string()).unwrap();
}

#[test]
fn every_float_type_and_sharding_gives_the_same_transcript() {
    let expected = transcribe(saved(&Checkpoint::default()).path()).unwrap();
    assert!(!expected.text.is_empty());
    for (dtype, shards) in [(DType::F16, 1), (DType::BF16, 1), (DType::F32, 3)] {
        assert_eq!(
            transcribe(saved(&Checkpoint { dtype, shards, ..Checkpoint::default() }).path()).unwrap(),
            expected
        );
    }
}

#[test]
fn the_shapes_of_large_v3_and_turbo_work_with_their_own_ids() {
    for (encoder_layers, decoder_layers) in [(3, 3), (5, 1)] {
        let shape = Checkpoint {
            mel_bins: 128,
            width: 80,
            heads: 5,
            encoder_layers,
            decoder_layers,
            text_tokens: 411,
            ..Checkpoint::default()
        };
        let folder = saved(&shape);
        // A distilled checkpoint may still name its teacher's heads.
        edit(&folder.path().join("generation_config.json"), "alignment_heads", json!([[2, 4], [1, 0]]));
        let transcript = transcribe(folder.path()).unwrap();
        assert_eq!(transcript.language_probabilities.keys().collect::<Vec<_>>(), ["de", "en", "ja", "yue"]);
        let segment = &transcript.segments[0];
        assert!(
            !segment.tokens.is_empty() && segment.tokens.iter().all(|id| ![1, 2, 7, 411, 412].contains(id))
        );
        assert!(!segment.words.as_ref().unwrap().is_empty());
    }
}

#[test]
fn an_english_only_model_says_what_it_lacks() {
    let folder = saved(&Checkpoint { multilingual: false, ..Checkpoint::default() });
    let transcript = transcribe(folder.path()).unwrap();
    assert!(transcript.language == "en" && transcript.language_probabilities.is_empty());
    let model = load(folder.path(), Precision::Auto).unwrap();
    assert_eq!(model.languages(), ["en"]);
    for (language, task, is_refused) in
        [("English", Task::Transcribe, false), ("de", Task::Transcribe, true), ("en", Task::Translate, true)]
    {
        let mut options = Options::default();
        (options.language, options.task) = (Some(language.into()), task);
        let message = model.transcribe(audio(&[]), &options).err().map(|error| error.to_string());
        assert_eq!(message.is_some_and(|message| message.contains("English-only")), is_refused);
    }
}

#[test]
fn a_config_that_is_wrong_or_past_the_limits_is_named() {
    let cases = [
        ("model_type", json!("llama"), "llama"),
        ("d_model", json!(64), "has shape"),
        ("d_model", json!(1_u64 << 40), "d_model is 1099511627776"),
        ("encoder_layers", json!(3), "has no tensor encoder.layers.2"),
        ("decoder_layers", json!(1), "more than 1 decoder layers"),
        ("decoder_attention_heads", json!(3), "over 3 heads"),
        ("vocab_size", json!(1_000_000), "has shape [1813, 32]"),
        ("num_mel_bins", Value::Null, "num_mel_bins"),
        ("activation_function", json!("relu"), "gelu"),
        ("tie_word_embeddings", json!(false), "proj_out.weight"),
    ];
    for (key, value, expected) in cases {
        let folder = saved(&Checkpoint::default());
        edit(&folder.path().join("config.json"), key, value);
        let message = transcribe(folder.path()).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains('\n'), "{key}: {message}");
    }
}

#[test]
fn damaged_files_are_named() {
    type Damage = fn(Vec<u8>) -> Vec<u8>;
    let cases: [(&str, Damage, &str); 8] = [
        ("model.safetensors", |bytes| [&bytes[..bytes.len() - 300], &[0; 300]].concat(), "all zeros"),
        (
            "model.safetensors",
            |bytes| [&bytes[..200_000], &[0; 150_000], &bytes[350_000..]].concat(),
            "all zeros",
        ),
        (
            "model.safetensors",
            |bytes| [&bytes[..200_000], &[0xff; 8], &bytes[200_008..]].concat(),
            "not numbers",
        ),
        ("model.safetensors", |bytes| bytes[..bytes.len() - 1].into(), "cut short, at"),
        ("model.safetensors", |bytes| bytes[..100].into(), "inside its header"),
        ("model.safetensors", |_| b"<html>Please sign in</html>".into(), "not a safetensors file"),
        ("tokenizer.json", |bytes| bytes[..500].into(), "EOF"),
        (
            "tokenizer.json",
            |bytes| String::from_utf8(bytes).unwrap().replace("nospeech", "other").into(),
            "<|nospeech|>",
        ),
    ];
    for (name, damage, expected) in cases {
        let folder = saved(&Checkpoint { width: 128, ..Checkpoint::default() });
        let path = folder.path().join(name);
        fs::write(&path, damage(fs::read(&path).unwrap())).unwrap();
        let error = transcribe(folder.path()).unwrap_err();
        assert!(matches!(&error, Error::Checkpoint { path, .. } if path.ends_with(name)), "{error:?}");
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn settings_saved_on_windows_load_as_they_are() {
    let folder = saved(&Checkpoint::default());
    let expected = transcribe(folder.path()).unwrap();
    for name in ["config.json", "generation_config.json", "tokenizer.json"] {
        let path = folder.path().join(name);
        fs::write(&path, format!("\u{feff}{}\r\n", fs::read_to_string(&path).unwrap())).unwrap();
    }
    assert_eq!(transcribe(folder.path()).unwrap(), expected);
}

#[test]
fn seeded_corruptions_load_or_fail_in_one_line() {
    let (folder, mut rng, mut outcomes) = (saved(&Checkpoint::default()), StdRng::seed_from_u64(1), [0, 0]);
    for name in ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"] {
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        // Digits mostly leave the file readable, and so reach further in.
        let digits: Vec<usize> =
            (0..whole.len().min(9000)).filter(|&at| whole[at].is_ascii_digit()).collect();
        for case in 0..60 {
            let mut bytes = whole.clone();
            match case % 4 {
                0 => bytes[rng.random_range(0..whole.len())] = rng.random(),
                1 => bytes[rng.random_range(0..whole.len() - 8)..][..8].fill([0x7f, 0xff][case / 4 % 2]),
                _ => bytes[digits[rng.random_range(0..digits.len())]] = rng.random_range(b'0'..=b'9'),
            }
            fs::write(&path, bytes).unwrap();
            let error = transcribe(folder.path()).err().map(|error| error.to_string());
            assert!(
                error.as_ref().is_none_or(|message| !message.contains('\n')),
                "{name}, case {case}: {error:?}"
            );
            outcomes[usize::from(error.is_some())] += 1;
        }
        fs::write(&path, whole).unwrap();
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

#[test]
fn a_catalogued_model_refuses_what_it_was_not_trained_for() {
    let cache = tempfile::tempdir().unwrap();
    let cases = [
        ("openai--whisper-large-v3-turbo", "turbo", "--language=de", "--task=translate", "trained"),
        (
            "distil-whisper--distil-large-v3",
            "distil-whisper/distil-large-v3",
            "--language=en",
            "--language=de",
            "English-only",
        ),
    ];
    for (folder, model, known, unknown, cause) in cases {
        let (repo, commit) = (cache.path().join(format!("models--{folder}")), "a".repeat(40));
        let snapshot = repo.join("snapshots").join(&commit);
        [&snapshot, &repo.join("refs")].into_iter().for_each(|path| fs::create_dir_all(path).unwrap());
        fs::write(repo.join("refs/main"), commit).unwrap();
        Checkpoint::default().save(&snapshot);
        let with = |flag| {
            run(rushlight(&["--offline", "--no-fallback", "-m", model, flag, SAMPLE, "--model-dir"])
                .arg(cache.path()))
        };
        let (status, _, notes) = with(unknown);
        assert!(status == 2 && notes.contains(cause), "{notes}");
        let (status, _, notes) = with(known);
        assert!(
            status == 0 && notes.contains("neural speech detector is not in use"),
            "only Whisper is cached: {notes}"
        );
    }
}
