//! Decoded samples are compared with their source by lag, correlation and length.

#[cfg(feature = "audio")]
mod damage;
#[cfg(feature = "audio")]
mod ffmpeg;
#[cfg(feature = "audio")]
mod files;
#[cfg(feature = "audio")]
mod live;
mod signal;
#[cfg(feature = "audio")]
mod tracks;

use super::{Audio, AudioError, SAMPLE_RATE};

#[derive(Debug, PartialEq)]
struct Decoded {
    samples: Vec<f32>,
    warnings: Vec<String>,
}

/// Reads all of `audio`, and checks what every stream promises.
fn decode(audio: Audio) -> Result<Decoded, AudioError> {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    let mut stream = sendable(sendable(audio).open(super::Pace::Recorded, &crate::Cancel::default())?);
    let (mut samples, mut warnings) = (Vec::new(), Vec::new());
    while let Some(chunk) = stream.next_chunk()? {
        assert!((1..=30 * SAMPLE_RATE).contains(&chunk.len()), "a chunk of {}", chunk.len());
        assert!(chunk.iter().all(|sample| sample.abs() <= 1.0));
        samples.extend(chunk);
        warnings.extend(stream.take_warnings());
    }
    warnings.extend(stream.take_warnings());
    assert!(warnings.len() <= 22 && warnings.iter().all(|warning| !warning.contains('\n')));
    assert_eq!(stream.next_chunk()?, None);
    Ok(Decoded { samples, warnings })
}

/// Over the length that both have.
fn correlation(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let length = a.len().min(b.len());
    dot(a, b) / (dot(&a[..length], a) * dot(&b[..length], b)).sqrt().max(1e-30)
}

fn loudness(samples: &[f32]) -> f32 {
    (samples.iter().map(|sample| sample * sample).sum::<f32>() / samples.len() as f32).sqrt()
}
