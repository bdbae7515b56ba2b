//! What programs ask of the library besides a transcript.

use rushlight::output::{self, CueOptions, Format};
use rushlight::{Audio, Device, Options, Precision, Task, Transcript};

use crate::checkpoint::Checkpoint;
use crate::common::*;

#[test]
fn the_language_is_detected_alone_without_waiting_for_the_end() {
    let (mut options, (mut sender, endless)) = (Options::default(), Audio::channel(16_000));
    sender.push(&[samples_of(SAMPLE), vec![0.0; 9 * SECOND]].concat()).unwrap();
    let ranked = TINY.detect_language(endless, &options).unwrap();
    assert!(ranked[0].0 == "en" && ranked.len() > 50 && ranked.is_sorted_by(|a, b| a.1 >= b.1), "{ranked:?}");

    options.allowed_languages = vec!["de".into(), "nl".into()];
    let ranked = TINY.detect_language(SAMPLE, &options).unwrap();
    let transcript = TINY.transcribe(SAMPLE, &options).unwrap();
    assert_eq!(
        ranked.into_iter().collect::<std::collections::BTreeMap<_, _>>(),
        transcript.language_probabilities
    );
    assert_eq!(TINY.detect_language(audio(&[0.0; SECOND]), &options).unwrap(), []);
    assert!(TINY.detect_language("missing.wav", &options).is_err());
}

#[test]
fn text_goes_to_tokens_and_back() {
    let text = " Grüße, 世界 <b>";
    assert_eq!(TINY.detokenize(&TINY.tokenize(text).unwrap()), text);
    assert_eq!(TINY.tokenize(" the<|endoftext|>").unwrap(), [264]);
    let segment = &transcribe(SAMPLE, |_| {}).segments[0];
    assert_eq!(TINY.detokenize(&[&segment.tokens[..], &[u32::MAX]].concat()), segment.text);
}

#[test]
fn the_tokens_log_probabilities_add_up_to_the_window_s() {
    for beam_size in [None, Some(3)] {
        let segments = transcribe(SAMPLE, |options| options.beam_size = beam_size).segments;
        assert!(segments.iter().all(|segment| segment.token_logprobs.len() == segment.tokens.len()));
        let all: Vec<f32> = segments.iter().flat_map(|segment| segment.token_logprobs.clone()).collect();
        // The mean has the end token's as well.
        let end = segments[0].avg_logprob * (all.len() + 1) as f32 - all.iter().sum::<f32>();
        assert!(all.iter().all(|&value| value <= 0.0) && (-0.5..1e-4).contains(&end), "{end} {all:?}");
    }
}

fn json(transcript: &Transcript) -> String {
    let mut bytes = Vec::new();
    output::write(&mut bytes, Format::Json, &CueOptions::default(), transcript).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_transcript_is_read_back_from_its_json() {
    let padded = [vec![0.0; 5 * SECOND], samples_of(SAMPLE)].concat();
    let mut transcript = transcribe(audio(&padded), |options| options.word_timestamps = true);
    let read: Transcript = serde_json::from_str(&json(&transcript)).unwrap();
    let words = transcript.segments.iter_mut().flat_map(|segment| segment.words.iter_mut().flatten());
    words.for_each(|word| word.tokens.clear());
    assert!(read == transcript && !read.dropped.is_empty(), "{read:?}");
}

#[test]
fn json_from_the_first_release_is_read_whole() {
    let stored = include_str!("../fixtures/transcript-0.1.0.json");
    let read: Transcript = serde_json::from_str(stored).unwrap();
    assert_eq!(json(&read).replace(r#""token_logprobs":[],"#, ""), stored);
}

#[test]
fn json_whose_dropped_spans_have_no_text_is_read_whole() {
    let stored = include_str!("../fixtures/transcript-dropped.json");
    let read: Transcript = serde_json::from_str(stored).unwrap();
    assert_eq!((read.dropped.len(), &*json(&read)), (1, stored));
}

#[test]
fn the_option_enums_are_parsed_from_their_names() {
    for device in [Device::Auto, Device::Cpu, Device::Cuda(3)] {
        assert_eq!(device.to_string().parse::<Device>().unwrap(), device);
    }
    for precision in [Precision::Auto, Precision::F32, Precision::F16, Precision::Int8] {
        assert_eq!(precision.to_string().to_uppercase().parse::<Precision>().unwrap(), precision);
    }
    assert_eq!(
        ("CUDA".parse().ok(), "translate".parse().ok()),
        (Some(Device::Cuda(0)), Some(Task::Translate))
    );
    let message = "sing".parse::<Task>().unwrap_err().to_string();
    assert_eq!(message, r#"task must be one of transcribe, translate, not "sing""#);
    assert!("cuda:-1".parse::<Device>().is_err() && "".parse::<Precision>().is_err());
}

#[test]
fn the_device_and_the_precision_in_use_are_told() {
    let folder = saved(&Checkpoint::default());
    for precision in [Precision::F32, Precision::F16, Precision::Int8] {
        let model = load(folder.path(), precision).unwrap();
        assert_eq!((model.device(), model.precision()), (Device::Cpu, precision));
    }
    assert_ne!(TINY.precision(), Precision::Auto);
}
