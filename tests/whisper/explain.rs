//! What became of each window, as the explanations and the dropped spans tell it.

use rushlight::{Audio, Event, Options, Transcript};

use crate::common::*;

fn explained(audio: impl Into<Audio>, change: impl FnOnce(&mut Options)) -> (Transcript, Vec<String>) {
    let (mut options, mut lines, mut segments) = (Options::default(), Vec::new(), Vec::new());
    change(&mut options);
    options.explain = true;
    for event in TINY.stream([audio], &options).unwrap() {
        match event.unwrap() {
            Event::Explanation { text, .. } => lines.push(text),
            Event::Segment { segment, .. } => segments.push(segment),
            Event::Finished { result, .. } => {
                let transcript = result.unwrap();
                assert_eq!(transcript.segments, segments);
                return (transcript, lines);
            }
            _ => {}
        }
    }
    unreachable!("every recording finishes")
}

fn dropped(transcript: &Transcript) -> Vec<(f64, f64, &str)> {
    transcript.dropped.iter().map(|span| (span.start.round(), span.end.round(), &*span.reason)).collect()
}

#[test]
fn the_command_explains_on_standard_error_and_changes_nothing_else() {
    let (_, plain, quiet) = run(&mut rushlight(&["-q", SAMPLE]));
    let (status, text, explanation) = run(&mut rushlight(&["-q", "--explain", SAMPLE]));
    assert_eq!((status, text, quiet, explanation.lines().count()), (0, plain, String::new(), 1));
    for part in [
        "explain: samples/hello.flac: 0.00 to ",
        "attempt 1: accept [en, temperature 0",
        "no-speech",
        "river",
    ] {
        assert!(explanation.contains(part), "{explanation}");
    }
}

#[test]
fn what_the_detector_or_the_verdict_drops_is_listed_within_the_clips() {
    let padded = [vec![0.0; 10 * SECOND], samples_of(SAMPLE), vec![0.0; 20 * SECOND]].concat();
    let end = (padded.len() as f64 / SECOND as f64).round();
    let all = transcribe(audio(&padded), |_| {});
    assert!(
        matches!(dropped(&all)[..], [(0.0, 9.0..=10.0, "no_voice"), (17.0..20.0, last, "no_voice")] if last == end)
    );
    let clipped = transcribe(audio(&padded), |options| options.clip_timestamps = vec![2.0, 5.0, 30.0, 99.0]);
    assert_eq!(dropped(&clipped), [(2.0, 5.0, "no_voice"), (30.0, end, "no_voice")]);

    let (silence, lines) = explained(audio(&[0.0; 5 * SECOND]), |options| {
        (options.detect_speech, options.logprob_threshold) = (false, None);
    });
    assert_eq!(dropped(&silence), [(0.0, 5.0, "no_speech")]);
    assert!(lines[0].starts_with("0.00 to 5.00 s, attempt 1: drop (no_speech)"), "{lines:?}");
}

#[test]
fn a_dropped_span_keeps_what_the_model_wrote() {
    let (transcript, lines) = explained(audio(&rubbing()), |options| options.language = Some("en".into()));
    let [span] = &transcript.dropped[..] else { panic!("{transcript:?}") };
    assert!(
        transcript.text.is_empty() && span.reason == "noise" && !span.text.trim().is_empty(),
        "{transcript:?}"
    );
    assert!(lines[0].ends_with(&format!("{:?}", span.text.trim())), "{lines:?}");
    let stored: Transcript = serde_json::from_str(&serde_json::to_string(&transcript).unwrap()).unwrap();
    assert_eq!(stored.dropped, transcript.dropped);
}

#[test]
fn the_text_before_a_split_gets_a_verdict_of_its_own() {
    let kept = |change: fn(&mut Options)| -> Vec<String> {
        let lines = ["skipped", "doubled"].map(|name| explained(format!("samples/{name}.opus"), change).1);
        lines
            .concat()
            .iter()
            .filter_map(|line| Some(line.split_once("before the split: ")?.1.into()))
            .collect()
    };
    assert!(kept(|_| {}).iter().any(|verdict| verdict.starts_with("accept")));
    let strict = kept(|options| {
        (options.logprob_threshold, options.temperature_increment_on_fallback) = (Some(0.0), Some(2.0));
    });
    assert!(strict[0].starts_with("retry unfolded, since the text is unlikely"), "{strict:?}");
}

#[test]
fn a_language_guess_that_is_overturned_is_decoded_again() {
    let (speech, gap) = (samples_of(SAMPLE), vec![0.0; 5 * SECOND]);
    // Played backwards, it is speech in no language.
    let backwards: Vec<f32> = speech[..2 * SECOND].iter().rev().copied().collect();
    let lenient = |options: &mut Options| {
        (options.no_speech_threshold, options.temperature_increment_on_fallback) = (None, None);
    };
    let guess = transcribe(audio(&backwards), lenient).language;
    assert!(!["", "en"].contains(&&*guess), "{guess}");

    let recording = [backwards, gap, speech].concat();
    for (batch_size, conditions) in [(1, false), (8, false), (8, true)] {
        let (transcript, lines) = explained(audio(&recording), |options| {
            lenient(options);
            (options.batch_size, options.condition_on_previous_text) = (Some(batch_size), conditions);
        });
        assert!(
            lines.iter().any(|line| line.ends_with("decode again, since the language is en")),
            "{lines:?}"
        );
        assert!(transcript.segments[0].start < 3.0 && transcript.text.contains("river"), "{transcript:?}");
        assert!(transcript.segments.iter().all(|segment| segment.language == "en"), "{transcript:?}");
    }
}
