//! Checkpoints in the forms that fine-tunes are saved in.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use candle_core::Device;
use rushlight::{Options, Precision, Task};
use serde_json::{Map, Value, json};

use crate::checkpoint::Checkpoint;
use crate::checkpoints::{edit, transcribe};
use crate::common::{SECOND, audio, load, saved};

/// Saves the weights as `torch.save` does, with all the tensors as views of one storage.
fn pickle_weights(folder: &Path) {
    let text = |text: &str| [&b"X"[..], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    let number = |number: &usize| [&b"J"[..], &(*number as u32).to_le_bytes()].concat();
    let tuple = |numbers: &[usize]| {
        [b"(".into(), numbers.iter().flat_map(number).collect::<Vec<u8>>(), b"t".into()].concat()
    };
    let (mut pickle, mut storage) = (b"\x80\x02}(".to_vec(), Vec::<f32>::new());
    for (name, tensor) in
        candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu).unwrap()
    {
        let stored = [
            b"(".into(),
            text("storage"),
            b"ctorch\nFloatStorage\n".into(),
            text("0"),
            text("cpu"),
            number(&0),
            b"tQ".into(),
        ];
        let arguments =
            [stored.concat(), number(&storage.len()), tuple(tensor.dims()), tuple(tensor.stride())];
        pickle.extend(
            [
                text(&name),
                b"ctorch._utils\n_rebuild_tensor_v2\n(".into(),
                arguments.concat(),
                b"\x89}tR".into(),
            ]
            .concat(),
        );
        storage.extend(tensor.flatten_all().unwrap().to_vec1::<f32>().unwrap());
    }
    pickle.extend(b"u.");
    let mut archive = zip::ZipWriter::new(File::create(folder.join("pytorch_model.bin")).unwrap());
    for (name, bytes) in [
        ("archive/data.pkl", pickle),
        ("archive/data/0", storage.iter().flat_map(|it| it.to_le_bytes()).collect()),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap();
    fs::remove_file(folder.join("model.safetensors")).unwrap();
}

#[test]
fn pytorchs_weights_and_a_slow_tokenizer_give_the_same_transcript() {
    let folder = saved(&Checkpoint::default());
    let (expected, path) = (transcribe(folder.path()).unwrap(), |name| folder.path().join(name));
    pickle_weights(folder.path());
    let whole: Value = serde_json::from_slice(&fs::read(path("tokenizer.json")).unwrap()).unwrap();
    let added = whole["added_tokens"].as_array().unwrap();
    let by_name: Map<_, _> =
        added[1..].iter().map(|it| (it["content"].as_str().unwrap().into(), it["id"].clone())).collect();
    let by_id: Map<_, _> = added.iter().map(|it| (it["id"].to_string(), it.clone())).collect();
    fs::remove_file(path("tokenizer.json")).unwrap();
    fs::write(path("vocab.json"), whole["model"]["vocab"].to_string()).unwrap();
    fs::write(path("merges.txt"), "\u{feff}#version: 0.2\r\nĠ a\r\n").unwrap();
    for (name, content) in [
        ("tokenizer_config.json", json!({"added_tokens_decoder": by_id})),
        ("added_tokens.json", json!(by_name)),
    ] {
        fs::write(path(name), content.to_string()).unwrap();
        assert_eq!(transcribe(folder.path()).unwrap(), expected, "{name}");
    }
    assert_eq!(load(folder.path(), Precision::Auto).unwrap().tokenize(" a").unwrap(), [256]);

    let weights = fs::read(path("pytorch_model.bin")).unwrap();
    fs::write(path("pytorch_model.bin"), &weights[..weights.len() / 2]).unwrap();
    assert!(transcribe(folder.path()).unwrap_err().to_string().contains("fetch it again"));
}

#[test]
fn a_saved_language_and_task_hold_unless_they_are_overruled() {
    let heard = |settings: &[(&str, &str, Value)], change: fn(&mut Options)| {
        let (folder, mut options) = (saved(&Checkpoint::default()), Options::exact());
        settings.iter().for_each(|(file, key, value)| edit(&folder.path().join(file), key, value.clone()));
        (options.temperature_increment_on_fallback, options.no_speech_threshold) = (None, None);
        change(&mut options);
        load(folder.path(), Precision::Auto).unwrap().transcribe(audio(&[0.1; SECOND]), &options).unwrap()
    };
    let (detected, generation) = (heard(&[], |_| {}), "generation_config.json");
    let translated =
        heard(&[], |options| (options.language, options.task) = (Some("de".into()), Task::Translate));
    assert_ne!(translated, heard(&[], |options| options.language = Some("de".into())));
    // English is 302, German 303 and the task of translating 306.
    let forced = |file| vec![(file, "forced_decoder_ids", json!([[1, 303], [2, 306]]))];
    let named =
        |language| vec![(generation, "language", json!(language)), (generation, "task", json!("translate"))];
    for settings in [forced(generation), forced("config.json"), named("german"), named("<|de|>")] {
        assert_eq!(heard(&settings, |_| {}), translated, "{settings:?}");
        assert_eq!(
            heard(&settings, |options| (options.use_saved_language, options.use_saved_task) = (false, false)),
            detected
        );
        assert_eq!(heard(&settings, |options| options.language = Some("ja".into())).language, "ja");
    }
    assert_eq!(
        heard(&[("config.json", "forced_decoder_ids", json!([[1, 302], [2, 307]]))], |_| {}),
        detected
    );
    assert_eq!(heard(&[(generation, "language", json!(["de", "ja"]))], |_| {}), detected);
}

#[test]
fn turbo_in_a_folder_with_no_generation_settings_is_still_turbo() {
    let folder =
        saved(&Checkpoint { encoder_layers: 32, decoder_layers: 4, mel_bins: 128, ..Checkpoint::default() });
    fs::remove_file(folder.path().join("generation_config.json")).unwrap();
    let (model, mut options) = (load(folder.path(), Precision::Auto).unwrap(), Options::exact());
    // The first is a quotation mark, which is on turbo's list.
    (options.logit_bias, options.timestamps) = (vec![(1, 50.0), (64, 25.0)], false);
    options.temperature_increment_on_fallback = None;
    assert!(model.transcribe(audio(&[0.1; SECOND]), &options).unwrap().text.starts_with("aaa"));
    options.task = Task::Translate;
    assert!(model.transcribe(audio(&[]), &options).unwrap_err().to_string().contains("trained"));
}
