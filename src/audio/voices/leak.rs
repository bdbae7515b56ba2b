//! Finds whether one channel has leaked into another, how late and how loudly.
//!
//! A leak's delay is the one at which the channel keeps in phase with the source.

use std::io;

use realfft::num_complex::Complex32;

use super::measures::{HOP, Power, Spectra};

/// In hops.
const LONGEST_DELAY: isize = 16;
/// About how many hops of the source's speech are compared in phase.
const COMPARED_HOPS: usize = 500;
/// Unrelated speech has a phase agreement of 1 or 2, and a leak in the tens or hundreds.
const LEAST_AGREEMENT: f32 = 5.0;
/// A leak has at most this share of its source's power.
pub(super) const LOUDEST_LEAK: f32 = 0.5;

pub(super) struct Leak {
    pub(super) source: usize,
    pub(super) delay: isize,
    /// Its power over its source's.
    pub(super) coupling: f32,
}

impl Leak {
    pub(super) fn find(
        spectra: &Spectra,
        powers: &[Power],
        channel: usize,
        source: usize,
    ) -> io::Result<Option<Self>> {
        let (own, other) = (&powers[channel], &powers[source]);
        let delay = delay_by_phase(spectra, powers, channel, source)?.or_else(|| delay_by_power(own, other));
        let leak =
            delay.and_then(|delay| Some(Self { source, delay, coupling: own.coupling(other, delay)? }));
        Ok(leak.filter(|it| it.coupling < LOUDEST_LEAK))
    }
}

/// This holds even when both talk at once, but not for a leak that a room or a codec has scrambled.
fn delay_by_phase(
    spectra: &Spectra,
    powers: &[Power],
    channel: usize,
    source: usize,
) -> io::Result<Option<isize>> {
    let mut best = (LEAST_AGREEMENT, None);
    for delay in 0..=LONGEST_DELAY {
        let quieter = powers[channel].ratios(&powers[source], delay).filter(|it| it.1 < LOUDEST_LEAK);
        let hops: Vec<usize> = quieter.map(|it| it.0).collect();
        let (mut sums, mut count) = (vec![Complex32::default(); HOP + 1], 0);
        for &hop in hops.iter().step_by(1 + hops.len() / COMPARED_HOPS) {
            let (own, other) = (spectra.at(channel, hop, 0)?, spectra.at(source, hop, delay)?);
            for (sum, cross) in
                sums.iter_mut().zip(own.iter().zip(other).map(|(own, other)| own * other.conj()))
            {
                *sum += cross / cross.norm().max(f32::MIN_POSITIVE);
            }
            count += sums.len();
        }
        let agreement = sums.iter().map(Complex32::norm_sqr).sum::<f32>() / count.max(1) as f32;
        if agreement > best.0 {
            best = (agreement, Some(delay));
        }
    }
    Ok(best.1)
}

/// At any delay but the true one, the source sometimes speaks while its leak is absent. If the best delay is
/// negative, it is the source that follows the channel.
fn delay_by_power(own: &Power, source: &Power) -> Option<isize> {
    let couplings =
        (-LONGEST_DELAY..=LONGEST_DELAY).filter_map(|delay| Some((delay, own.coupling(source, delay)?)));
    let (delay, _) = couplings.max_by(|a, b| a.1.total_cmp(&b.1))?;
    // Smoothing can put a leak with no delay a hop early.
    (delay >= -1).then_some(delay.max(0))
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::Cancel;
    use crate::audio::voices::spool::Spool;

    /// Noise that changes its loudness twice a second, and never pauses.
    fn talker(rng: &mut StdRng) -> Vec<f32> {
        let levels: Vec<f32> = (0..60).map(|_| 0.1_f32.powf(rng.random_range(0.0..1.0))).collect();
        (0..60 * 8000).map(|at| levels[at / 8000] * rng.random_range(-1.0..1.0)).collect()
    }

    #[test]
    fn the_delay_is_found_while_both_talk_and_none_is_found_without_a_leak() -> io::Result<()> {
        let (mut rng, stop) = (StdRng::seed_from_u64(1), Cancel::default());
        for (gain, late, expected) in
            [(0.1, 0, Some(0)), (-0.1, 2500, Some(5)), (0.1, 7100, Some(14)), (0.0, 0, None)]
        {
            let (talkers, mut spools) =
                ([talker(&mut rng), talker(&mut rng)], [Spool::new()?, Spool::new()?]);
            for (own, spool) in spools.iter_mut().enumerate() {
                let mut samples = talkers[own].clone();
                samples[late..]
                    .iter_mut()
                    .zip(&talkers[1 - own])
                    .for_each(|(sample, other)| *sample += gain * other);
                spool.write(0, &samples)?;
            }
            let hops = spools[0].len / HOP;
            let powers = [Power::of(&spools[0], hops)?, Power::of(&spools[1], hops)?];
            for own in 0..2 {
                assert_eq!(delay_by_phase(&Spectra::new(&spools, &stop), &powers, own, 1 - own)?, expected);
            }
        }
        Ok(())
    }
}
