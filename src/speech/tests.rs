use super::{Frame, Segmenter, SpeechChunk, pauses};
use crate::time::VadFrames;

const SECOND: usize = 16_000;

fn cut(samples: &[f32], chunk: usize) -> Vec<SpeechChunk> {
    let mut segmenter = Segmenter::default();
    let mut found: Vec<_> =
        samples.chunks(chunk).flat_map(|samples| segmenter.push(samples, false)).collect();
    found.extend(segmenter.push(&[], true));
    found
}

#[test]
fn silence_and_a_steady_hum_hold_no_speech() {
    let hum = (0..20 * SECOND).map(|index| {
        (1..6).map(|partial| (index as f64 * 0.047 * f64::from(partial)).sin() as f32 * 0.05).sum()
    });
    assert!(cut(&vec![0.0; 40 * SECOND], 5000).is_empty());
    // Its onset may pass for a syllable.
    assert!(
        cut(&hum.collect::<Vec<_>>(), 5000).iter().all(|part| part.start.0 + part.samples.len() < 3 * SECOND)
    );
}

#[cfg(feature = "audio")]
#[test]
fn all_speech_is_kept_at_any_level_in_nearly_full_windows() {
    let mut stream = crate::Audio::file("samples/hello.flac").open(&crate::Cancel::default()).unwrap();
    let speech: Vec<f32> = std::iter::from_fn(|| stream.next_chunk().unwrap()).flatten().collect();
    // With its quiet moments taken out, it has no pause to cut at.
    let breathless: Vec<f32> = speech
        .chunks(160)
        .filter(|frame| frame.iter().any(|sample| sample.abs() > 0.03))
        .flatten()
        .copied()
        .collect();
    let quiet: Vec<f32> = speech.iter().map(|sample| sample * 0.01).collect();
    for samples in [speech.repeat(9), breathless.repeat(11), [&speech[..], &quiet].concat().repeat(4)] {
        let spans = |chunk| {
            cut(&samples, chunk)
                .iter()
                .map(|part| part.start.0..part.start.0 + part.samples.len())
                .collect::<Vec<_>>()
        };
        let found = spans(SECOND);
        let is_blank = |span: std::ops::Range<usize>| samples[span].iter().all(|&sample| sample == 0.0);
        assert_eq!(found, spans(777));
        assert!(found[0].start == 0 && found[found.len() - 1].end == samples.len(), "{found:?}");
        assert!(
            found.windows(2).all(|pair| is_blank(pair[0].end..pair[1].start) && pair[0].len() >= 20 * SECOND),
            "{found:?}"
        );
        assert!(found.iter().all(|span| span.len() <= 30 * SECOND), "{found:?}");
    }
    let apart = cut(&[&speech[..], &vec![0.0; 9 * SECOND], &speech].concat(), SECOND);
    assert!(apart.len() == 2 && apart[1].start.0.abs_diff(speech.len() + 9 * SECOND) < 256);
}

#[test]
fn of_equal_pauses_the_nearest_one_in_bounds_is_taken() {
    let frame = |index: usize| match index % 200 {
        90..110 => Frame { voice_power: 1e-6, ..Frame::default() },
        _ => Frame { voice_power: 0.01, score: 0.9, ..Frame::default() },
    };
    let frames: Vec<_> = (0..1000).map(frame).collect();
    let near = |among: std::ops::Range<usize>, wanted| {
        pauses::best_cut(&frames, VadFrames(among.start)..VadFrames(among.end), VadFrames(wanted), 1.0)
            .map(|cut| cut.0)
    };
    assert_eq!(near(0..5000, 560), Some(500));
    assert_eq!(near(250..450, 420), Some(300));
    assert_eq!(near(2000..3000, 2500), None);
}
