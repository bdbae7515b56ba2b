//! Levelling, mixing and resampling, on made-up signals.

use std::f64::consts::TAU;

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{correlation, decode, loudness};
use crate::audio::error::{Clock, Label, Warnings};
use crate::audio::{Audio, AudioError, Block, SAMPLE_RATE, mix::Mixer};

fn tone(hertz: f64, rate: u32, frames: usize) -> Vec<f32> {
    (0..frames).map(|frame| 0.5 * (TAU * hertz * frame as f64 / f64::from(rate)).sin() as f32).collect()
}

fn noise(seed: u64, gain: f32) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..SAMPLE_RATE).map(|_| gain * rng.random_range(-1.0..1.0)).collect()
}

fn scaled(samples: &[f32], gain: f32) -> Vec<f32> {
    samples.iter().map(|sample| gain * sample).collect()
}

fn mix(mixer: &mut Mixer, planes: &[Vec<f32>]) -> Vec<f32> {
    mixer.mix(&Block { rate: 16_000, planes: planes.to_vec(), centre: None }).to_vec()
}

#[test]
fn samples_at_16_khz_are_untouched() {
    let samples = [noise(1, 1.0), noise(2, 1e-6), vec![1.0, -1.0, 0.0]].concat();
    let decoded = decode(Audio::samples(samples.clone(), 16_000)).unwrap();
    assert!(decoded.samples == samples && decoded.warnings.is_empty());
}

#[test]
fn resampling_keeps_the_phase_the_level_and_the_length() {
    for rate in [1000, 8000, 11_025, 15_999, 22_050, 44_100, 48_000, 96_000, 768_000] {
        let samples = decode(Audio::samples(tone(310.0, rate, rate as usize * 2), rate)).unwrap().samples;
        let expected = tone(310.0, 16_000, 32_000);
        assert_eq!(samples.len(), expected.len());
        let error = (4000..28_000).map(|at| (samples[at] - expected[at]).abs()).fold(0.0, f32::max);
        assert!(error < 1e-4, "{rate} Hz: {error}");
    }
}

#[test]
fn short_input_keeps_its_length() {
    for (rate, frames) in [8000, 44_100]
        .into_iter()
        .flat_map(|rate| [0, 1, 2, 201, 1763, 1764, 1765].map(|frames| (rate, frames)))
    {
        let samples = decode(Audio::samples(vec![0.25; frames], rate)).unwrap().samples;
        assert_eq!(samples.len(), (frames * SAMPLE_RATE).div_ceil(rate as usize));
    }
}

#[test]
fn resampling_passes_speech_and_stops_what_would_alias() {
    let gain = |hertz| {
        let samples = decode(Audio::samples(tone(hertz, 44_100, 44_100), 44_100)).unwrap().samples;
        loudness(&samples[2000..14_000]) / 0.125_f32.sqrt()
    };
    assert!((gain(7500.0) - 1.0).abs() < 0.01);
    assert!(gain(8100.0) < 1e-4 && gain(15_000.0) < 1e-4);
}

#[test]
fn a_rate_past_the_limits_is_refused() {
    for rate in [0, 999, 768_001, u32::MAX] {
        let error = decode(Audio::samples([0.0], rate)).unwrap_err();
        assert!(
            matches!(error, AudioError::Limit { .. }) && error.to_string().contains(&format!("{rate} Hz"))
        );
    }
}

#[test]
fn bad_samples_cost_only_themselves() {
    let clean = tone(440.0, 16_000, 48_000);
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, 1e6, -100.0] {
        let (mut samples, mut expected) = (clean.clone(), clean.clone());
        for at in (24_000..48_000).step_by(97) {
            (samples[at], expected[at]) = (bad, 0.0);
        }
        let decoded = decode(Audio::samples(samples, 16_000)).unwrap();
        assert!(decoded.samples == expected, "{bad}");
        assert!(matches!(&decoded.warnings[..], [warning] if warning.ends_with("first at 0:01.50")));
    }
}

#[test]
fn a_loud_burst_leaves_its_neighbours_alone() {
    let clean = tone(440.0, 48_000, 4 * 48_000);
    for burst in [0..9600, 60_000..90_000] {
        let mut samples = clean.clone();
        samples[burst.clone()].iter_mut().for_each(|sample| *sample *= 1e30);
        let samples = decode(Audio::samples(samples, 48_000)).unwrap().samples;
        let after = burst.end / 3 + 800;
        assert!((loudness(&samples[after..]) - 0.125_f32.sqrt()).abs() < 0.005);
    }
}

#[test]
fn a_recording_that_is_too_loud_throughout_keeps_its_shape() {
    let clean =
        [noise(1, 0.5), noise(2, 0.1), noise(3, 0.3), noise(4, 0.4), noise(5, 1e-5), noise(6, 0.4)].concat();
    for gain in [100.0, 32_768.0, 2e9, 1e35] {
        let samples = decode(Audio::samples(scaled(&clean, gain), 16_000)).unwrap().samples;
        assert!(correlation(&samples, &clean) > 0.9999, "{gain}");
        assert!((0.5..2.0).contains(&(loudness(&samples) / loudness(&clean))));
    }
}

#[test]
fn ordinary_stereo_is_exactly_the_mean() {
    let left = noise(1, 0.5);
    for right in [left.clone(), noise(2, 0.5), noise(2, 0.0), scaled(&left, -0.1)] {
        let mean: Vec<f32> = left.iter().zip(&right).map(|(left, right)| (left + right) / 2.0).collect();
        assert!(mix(&mut Mixer::new(crate::audio::Pace::Recorded), &[left.clone(), right]) == mean);
    }
}

#[test]
fn opposite_phase_does_not_cancel_when_it_comes_and_goes() {
    let (mut mixer, sound) = (Mixer::new(crate::audio::Pace::Recorded), noise(1, 0.5));
    for gain in [-1.0, -0.8, 1.0, -1.0, -1.2, 1.0] {
        let mono = mix(&mut mixer, &[sound.clone(), scaled(&sound, gain)]);
        assert!(
            correlation(&mono, &sound).abs() > 0.98 && loudness(&mono) > 0.85 * loudness(&sound),
            "{gain}"
        );
    }
}

#[test]
fn one_channel_of_many_keeps_half_its_level() {
    let mut planes: Vec<_> = (0..64).map(|seed| noise(seed, 1e-4)).collect();
    planes[40] = noise(99, 0.5);
    let mono = mix(&mut Mixer::new(crate::audio::Pace::Recorded), &planes);
    assert!(correlation(&mono, &planes[40]) > 0.999);
    assert!((loudness(&mono) / loudness(&planes[40]) - 0.5).abs() < 0.01);
}

#[test]
fn warnings_are_single_lines_and_bounded() {
    let mut warnings = Warnings::new(Label::new("a\nb", true));
    (0..1000).for_each(|second| warnings.add(Clock(f64::from(second) * 200.0), format_args!("is odd")));
    assert_eq!(warnings.lines.len(), 21);
    assert_eq!(warnings.lines[20], "a\u{fffd}b: has more faults from 1:06:40.00 on, which are not listed");
}
