use rushlight::decode::Boost;
use rushlight::{Audio, Event, Options, Precision, Task, Transcript};

use crate::common::*;

fn all_tokens(transcript: &Transcript) -> Vec<u32> {
    transcript.segments.iter().flat_map(|segment| segment.tokens.clone()).collect()
}

#[test]
fn tiny_transcribes_the_sample_at_every_precision_and_exactly() {
    for (precision, options) in [
        (Precision::Int8, Options::default()),
        (Precision::F16, Options::default()),
        (Precision::F32, Options::exact()),
    ] {
        let transcript = load("tiny", precision).unwrap().transcribe(SAMPLE, &options).unwrap();
        assert_eq!((words(&transcript.text), &*transcript.language), (sample_words(), "en"), "{precision:?}");
        assert!(transcript.language_probabilities["en"] > 0.9);
    }
}

#[test]
fn samples_may_have_any_rate() {
    let tripled: Vec<f32> = samples_of(SAMPLE).into_iter().flat_map(|sample| [sample; 3]).collect();
    assert_eq!(words(&transcribe(Audio::samples(tripled, 48_000), |_| {}).text), sample_words());
}

#[test]
fn a_suppressed_token_never_appears_though_it_is_the_first_choice() {
    let favourites: Vec<u32> = all_tokens(&transcribe(SAMPLE, |_| {}))[1..5].into();
    for (temperature, top_k, top_p, beam_size) in [
        (0.0, 0, 1.0, None),
        (0.0, 0, 1.0, Some(3)),
        (0.5, 0, 1.0, None),
        (0.5, 5, 1.0, None),
        (0.5, 0, 0.8, None),
    ] {
        let transcript = transcribe(SAMPLE, |options| {
            (options.temperature, options.top_k, options.top_p, options.beam_size) =
                (temperature, top_k, top_p, beam_size);
            (options.suppress_tokens, options.temperature_increment_on_fallback) = (favourites.clone(), None);
        });
        assert!(
            transcript.text.contains("coat")
                && !all_tokens(&transcript).iter().any(|id| favourites.contains(id)),
            "{}",
            transcript.text
        );
    }
}

#[test]
fn an_empty_suppress_list_works() {
    assert_eq!(
        words(&transcribe(SAMPLE, |options| options.suppress_model_tokens = false).text),
        sample_words()
    );
}

#[test]
fn a_ban_removes_a_phrase_and_a_boost_respells_a_word() {
    let text = transcribe(SAMPLE, |options| options.bans = vec!["the river".into()]).text.to_lowercase();
    assert!(!words(&text).join(" ").contains("the river ") && text.contains("the morning"), "{text}");
    let expected = transcribe(SAMPLE, |_| {}).text.replacen("The morning", "The mourning", 1);
    for strength in [8.0, 15.0] {
        let boosts = vec![Boost::with_strength("mourning", strength)];
        let text = transcribe(SAMPLE, |options| options.boosts = boosts).text;
        assert!(text == expected && text.contains("mourning"), "{strength}: {text}");
    }
}

#[test]
fn every_search_takes_a_phrase_that_was_said_and_nothing_from_one_that_was_not() {
    for (beam_size, temperature) in [(None, 0.0), (Some(5), 0.0), (None, 0.3)] {
        let text = |phrases: &[&str]| {
            let boosts = phrases.iter().map(|&phrase| Boost::with_strength(phrase, 8.0)).collect();
            transcribe(SAMPLE, |it| {
                (it.beam_size, it.temperature, it.boosts) = (beam_size, temperature, boosts)
            })
            .text
        };
        let plain = text(&[]);
        assert_eq!(
            text(&["The Train", "River Thames", "Coat Of Arms"]),
            plain,
            "{beam_size:?}, {temperature}"
        );
        assert_eq!(text(&["mourning"]), plain.replace("morning", "mourning"), "{beam_size:?}, {temperature}");
    }
}

#[test]
fn silence_gives_no_text_even_with_boosts() {
    let transcript = transcribe(audio(&vec![0.0; 60 * SECOND]), |options| {
        options.boosts = vec![Boost::with_strength("Thornton", 20.0)]
    });
    assert_eq!((&*transcript.text, &*transcript.language, transcript.duration), ("", "", 60.0));
    let options =
        |options: &mut Options| (options.detect_speech, options.language) = (false, Some("en".into()));
    let boosted = transcribe(audio(&vec![0.0; 5 * SECOND]), |all| {
        options(all);
        all.boosts = vec![Boost::with_strength("Thornton", 20.0)];
    });
    assert_eq!(boosted.text, transcribe(audio(&vec![0.0; 5 * SECOND]), options).text);
}

#[test]
fn silence_before_the_speech_only_shifts_the_times() {
    let speech = samples_of(SAMPLE);
    let [plain, late, later] = [0, 4, 44].map(|seconds| {
        transcribe(audio(&[vec![0.0; seconds * SECOND], speech.clone()].concat()), |options| {
            options.word_timestamps = true
        })
    });
    assert_eq!((&plain.text, &plain.language), (&late.text, &late.language));
    let starts = |transcript: &Transcript| -> Vec<f64> {
        transcript
            .segments
            .iter()
            .flat_map(|segment| segment.words.iter().flatten())
            .map(|word| word.start)
            .collect()
    };
    let [plain, late, later] = [plain, late, later].map(|transcript| starts(&transcript));
    assert_eq!([plain.len(), late.len(), later.len()], [sample_words().len(); 3]);
    assert!(late.iter().zip(later).all(|(late, later)| (later - late - 40.0).abs() < 1e-6));
    // The model hears the end of the silence, which moves its attention a little.
    assert!(
        plain.iter().zip(&late).all(|(plain, late)| (late - plain - 4.0).abs() < 0.15),
        "{plain:?} {late:?}"
    );
}

#[test]
fn a_clip_under_a_second_is_transcribed() {
    assert_eq!(
        words(&transcribe(audio(&samples_of(SAMPLE)[..SECOND * 8 / 10]), |_| {}).text)[..2],
        ["the", "morning"]
    );
}

#[test]
fn clips_limit_what_is_transcribed() {
    for detect_speech in [true, false] {
        let transcript = transcribe(SAMPLE, |options| {
            (options.clip_timestamps, options.detect_speech) = (vec![0.0, 1.0, 4.5], detect_speech)
        });
        assert!(
            transcript.text.contains("morning")
                && transcript.text.contains("coat")
                && !transcript.text.contains("river"),
            "{}",
            transcript.text
        );
        assert!(transcript.segments.iter().all(|segment| segment.end <= 1.0 || segment.start >= 4.5));
    }
}

#[test]
fn detection_keeps_to_the_allowed_languages() {
    let transcript =
        transcribe(SAMPLE, |options| options.allowed_languages = vec!["German".into(), "nl".into()]);
    assert_eq!(transcript.language_probabilities.keys().collect::<Vec<_>>(), ["de", "nl"]);
    assert!((transcript.language_probabilities.values().sum::<f32>() - 1.0).abs() < 1e-3);
    assert!(transcript.language_probabilities[&transcript.language] >= 0.5);
}

#[test]
fn a_long_prompt_is_trimmed_with_a_warning() {
    let transcript = transcribe(SAMPLE, |options| {
        options.initial_prompt = Some((0..200).map(|number| format!("Item {number}. ")).collect())
    });
    assert!(transcript.warnings[0].contains("only its last 223"), "{:?}", transcript.warnings);
    assert!(transcript.text.contains("river"));
}

#[test]
fn events_come_in_order_and_do_not_depend_on_the_batch_size() {
    let speech = samples_of(SAMPLE);
    let long = [&speech[..], &vec![0.0; 5 * SECOND]].concat().repeat(3);
    let run = |batch_size: usize| {
        let mut options = Options::default();
        (options.batch_size, options.temperature, options.task) = (Some(batch_size), 0.4, Task::Translate);
        let (mut transcripts, mut segments, mut reached) = (Vec::new(), Vec::new(), 0.0);
        for event in TINY
            .stream([audio(&long), Audio::file("missing.wav"), audio(&speech[..2 * SECOND])], &options)
            .unwrap()
        {
            match event.unwrap() {
                Event::Segment { input, segment, .. } if input == transcripts.len() => segments.push(segment),
                Event::Progress { input, done, total, .. } if input == transcripts.len() => {
                    assert!(done > std::mem::replace(&mut reached, done) && Some(done) <= total);
                }
                Event::Finished { input, result, .. } if input == transcripts.len() => {
                    assert_eq!(
                        result.as_ref().map_or(&[][..], |transcript| &transcript.segments),
                        std::mem::take(&mut segments)
                    );
                    assert_eq!(std::mem::take(&mut reached) > 0.0, result.is_ok());
                    transcripts.push(result.ok());
                }
                other => panic!("out of order: {other:?}"),
            }
        }
        transcripts
    };
    let one_at_a_time = run(1);
    assert!(
        matches!(&one_at_a_time[..], [Some(first), None, Some(_)] if first.text.matches("coat").count() == 3)
    );
    assert_eq!(one_at_a_time, run(8));
}

#[test]
fn speech_after_a_stopped_loop_is_not_lost() {
    let speech = samples_of(SAMPLE);
    let drill = [speech[..SECOND * 37 / 10].repeat(5), speech[SECOND * 37 / 10..].into()].concat();
    for (timestamps, beam_size) in [(true, None), (false, None), (false, Some(3))] {
        let transcript = transcribe(audio(&drill), |options| {
            (options.timestamps, options.beam_size, options.temperature_increment_on_fallback) =
                (timestamps, beam_size, None);
        });
        assert!(transcript.text.contains("river") && transcript.text.contains("coat"), "{}", transcript.text);
    }
}
