//! `--exact --no-fallback` against openai-whisper's own results.

use serde_json::Value;

use crate::common::*;

fn flags(options: &Value) -> Vec<String> {
    let flag = |(name, value): (&String, &Value)| match (name.as_str(), value) {
        ("without_timestamps", _) => format!("--no-timestamps={value}"),
        (_, Value::String(text)) => format!("--{name}={text}"),
        _ => format!("--{name}={}", value.to_string().trim_matches(['[', ']'])),
    };
    options.as_object().unwrap().iter().map(flag).collect()
}

fn items<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().map_or(&[], |items| items)
}

fn assert_alike(found: &Value, expected: &Value, same: &[&str], near: &[(&str, f64)], context: &str) {
    for &key in same {
        assert_eq!(found[key], expected[key], "{context}: {key}");
    }
    for &(key, tolerance) in near {
        let (found, expected) = (found[key].as_f64().unwrap(), expected[key].as_f64().unwrap());
        assert!((found - expected).abs() <= tolerance, "{context}: {key} is {found}, not {expected}");
    }
}

#[test]
#[ignore = "needs the reference outputs and recordings in ../shared"]
fn every_reference_transcript_is_matched() {
    let lines = std::fs::read_to_string(shared("reference/whisper-tiny-transcripts.jsonl")).unwrap();
    assert!(lines.lines().count() > 20);
    for line in lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let (path, expected) = (line["audio"].as_str().unwrap(), &line["result"]);
        let mut command = rushlight(&["--exact", "--no-fallback", "-f", "json"]);
        let (status, text, notes) =
            run(command.args(flags(&line["options"])).arg(shared("speech").join(path)));
        assert_eq!(status, 0, "{notes}");
        let (found, context): (Value, _) =
            (serde_json::from_str(&text).unwrap(), format!("{path} {}", line["options"]));
        assert_eq!(found["language"], expected["language"], "{context}");
        if path.ends_with(".ogg") {
            // Another Opus decoder and resampler give slightly different samples.
            let [found, expected] = [&found, expected].map(|result| words(result["text"].as_str().unwrap()));
            assert!(edit_distance(&found, &expected) * 10 <= expected.len(), "{context}: {found:?}");
            continue;
        }
        assert_eq!(
            (&found["text"], items(&found, "segments").len()),
            (&expected["text"], items(expected, "segments").len()),
            "{context}"
        );
        for (found, expected) in items(&found, "segments").iter().zip(items(expected, "segments")) {
            let slack = if expected["words"].is_array() { 0.02 } else { 1e-6 };
            let near = [
                ("start", slack),
                ("end", slack),
                ("avg_logprob", 1e-3),
                ("no_speech_prob", 1e-3),
                ("compression_ratio", 1e-3),
            ];
            assert_alike(found, expected, &["id", "seek", "text", "tokens"], &near, &context);
            assert_eq!(items(found, "words").len(), items(expected, "words").len(), "{context}");
            for (found, expected) in items(found, "words").iter().zip(items(expected, "words")) {
                assert_alike(
                    found,
                    expected,
                    &["word"],
                    &[("start", 0.02), ("end", 0.02), ("probability", 1e-3)],
                    &context,
                );
            }
        }
    }
}
