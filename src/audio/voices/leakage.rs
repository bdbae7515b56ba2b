//! Takes out of each channel what has leaked into it from the others.
//!
//! A leak's delay is the one at which the channel keeps in phase with the source. Where the channel is at its quietest
//! beside the source's speech, all that it holds is leakage. Those stretches give the leak's filter, and the filtered
//! source is subtracted everywhere. An echo or a codec leaves some of it, so whatever is then no louder than such a
//! remainder is silenced.

use std::f32::consts::PI;
use std::io;
use std::sync::Arc;

use realfft::num_complex::Complex32;
use realfft::{RealFftPlanner, RealToComplex};

use super::spool::Spool;
use crate::Cancel;
use crate::audio::stopped;

/// 32 ms. The counts below are of hops.
const HOP: usize = 512;
const FRAME: usize = 2 * HOP;
/// Power is averaged over this many on each side, which is longer than the gaps within a word.
const SMOOTHING: usize = 5;
const LONGEST_DELAY: isize = 16;
/// About how many hops of the source's speech are compared in phase.
const COMPARED_HOPS: usize = 500;
/// Unrelated speech has a phase agreement of 1 or 2, and a leak in the tens or hundreds.
const LEAST_AGREEMENT: f32 = 5.0;
/// A channel is speaking when it has this share of the power of its loudest moments.
const SPEAKING: f32 = 0.03;
/// A leak has at most this share of its source's power.
const LOUDEST_LEAK: f32 = 0.5;
/// The share of a source's speech during which the other channel is taken to hold nothing of its own.
const QUIETEST_SHARE: f64 = 0.05;
/// How many times its usual power a leak may have: to teach the filter, and to be silenced.
const CLEAN_MARGIN: f32 = 2.0;
const REMAINDER_MARGIN: f32 = 8.0;
/// If the subtraction leaves less than this share, there was nothing else.
const EXPLAINED: f32 = 0.1;

/// A channel's smoothed power in each hop.
struct Power {
    values: Vec<f32>,
    speaking: f32,
}

struct Spectra<'a> {
    spools: &'a [Spool],
    forward: Arc<dyn RealToComplex<f32>>,
    /// Applied twice, these add up to one where frames overlap.
    window: Vec<f32>,
    stop: &'a Cancel,
}

struct Leak {
    source: usize,
    delay: isize,
    /// Its power over its source's.
    coupling: f32,
}

/// The channels without their leaks, each with its index. One that only repeats an earlier one is left out.
pub(super) fn remove(spools: Vec<Spool>, stop: &Cancel) -> io::Result<Vec<(usize, Spool)>> {
    let hops = spools.iter().map(|spool| spool.len.div_ceil(HOP)).max().unwrap_or(0);
    let powers: Vec<Power> = spools.iter().map(|spool| Power::of(spool, hops)).collect::<io::Result<_>>()?;
    let is_never_quieter =
        |own: &Power, other: &Power| own.coupling(other, 0).is_some_and(|it| it >= LOUDEST_LEAK);
    let is_copy = |own: &Power, other: &Power| is_never_quieter(own, other) && is_never_quieter(other, own);
    let kept: Vec<usize> =
        (0..spools.len()).filter(|&at| !powers[..at].iter().any(|it| is_copy(&powers[at], it))).collect();
    let (spectra, mut separated) = (Spectra::new(&spools, stop), Vec::new());
    for &index in &kept {
        let mut leaks = Vec::new();
        for &source in kept.iter().filter(|&&source| source != index) {
            leaks.extend(Leak::find(&spectra, &powers, index, source)?);
        }
        let mut spool = subtract(&spectra, &powers, index, &leaks)?;
        silence_remainders(&mut spool, &powers, index, &leaks)?;
        separated.push((index, spool));
    }
    Ok(separated)
}

impl Leak {
    fn find(spectra: &Spectra, powers: &[Power], channel: usize, source: usize) -> io::Result<Option<Self>> {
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

impl<'a> Spectra<'a> {
    fn new(spools: &'a [Spool], stop: &'a Cancel) -> Self {
        let window = (0..FRAME).map(|at| (PI * at as f32 / FRAME as f32).sin()).collect();
        Self { spools, forward: RealFftPlanner::new().plan_fft_forward(FRAME), window, stop }
    }

    /// A frame ends with its hop.
    fn at(&self, channel: usize, hop: usize, delay: isize) -> io::Result<Vec<Complex32>> {
        let (mut samples, mut bins) = (self.forward.make_input_vec(), self.forward.make_output_vec());
        self.spools[channel].read((hop as isize - 1 - delay) * HOP as isize, &mut samples)?;
        samples.iter_mut().zip(&self.window).for_each(|(sample, weight)| *sample *= weight);
        self.forward.process(&mut samples, &mut bins).map_err(io::Error::other)?;
        if self.stop.is_cancelled() { Err(stopped()) } else { Ok(bins) }
    }
}

impl Power {
    fn of(spool: &Spool, hops: usize) -> io::Result<Self> {
        let mut samples = [0.0; HOP];
        let power = |hop: usize| {
            spool.read((hop * HOP) as isize, &mut samples).map(|()| samples.iter().map(|it| it * it).sum())
        };
        let powers: Vec<f32> = (0..hops).map(power).collect::<io::Result<_>>()?;
        let smoothed =
            |hop: usize| powers[hop.saturating_sub(SMOOTHING)..hops.min(hop + SMOOTHING + 1)].iter().sum();
        let values: Vec<f32> = (0..hops).map(smoothed).collect();
        Ok(Self { speaking: SPEAKING * quantile(values.clone(), 0.995).unwrap_or(0.0), values })
    }

    fn at(&self, hop: usize, delay: isize) -> f32 {
        hop.checked_add_signed(-delay).and_then(|hop| self.values.get(hop)).copied().unwrap_or(0.0)
    }

    /// Its power over the source's, in each hop where that is speaking.
    fn ratios<'a>(&'a self, source: &'a Self, delay: isize) -> impl Iterator<Item = (usize, f32)> + 'a {
        let speaking = (0..self.values.len()).filter(move |&hop| source.at(hop, delay) > source.speaking);
        speaking.map(move |hop| (hop, self.values[hop] / source.at(hop, delay)))
    }

    fn coupling(&self, source: &Self, delay: isize) -> Option<f32> {
        quantile(self.ratios(source, delay).map(|it| it.1).collect(), QUIETEST_SHARE)
    }
}

fn quantile(mut values: Vec<f32>, share: f64) -> Option<f32> {
    let index = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(index, f32::total_cmp).1)
}

fn subtract(spectra: &Spectra, powers: &[Power], index: usize, leaks: &[Leak]) -> io::Result<Spool> {
    let inverse = RealFftPlanner::<f32>::new().plan_fft_inverse(FRAME);
    let least_squares_filter = |&Leak { source, delay, coupling }: &Leak| -> io::Result<Vec<Complex32>> {
        let mut sums = vec![(Complex32::default(), f32::MIN_POSITIVE); HOP + 1];
        for (hop, _) in
            powers[index].ratios(&powers[source], delay).filter(|it| it.1 < CLEAN_MARGIN * coupling)
        {
            for ((sum, own), other) in
                sums.iter_mut().zip(spectra.at(index, hop, 0)?).zip(spectra.at(source, hop, delay)?)
            {
                *sum = (sum.0 + own * other.conj(), sum.1 + other.norm_sqr());
            }
        }
        // Where the source has next to nothing, the ratio is only noise.
        let floor = 1e-6 * sums.iter().fold(0.0, |most, sum| sum.1.max(most));
        Ok(sums.into_iter().map(|(cross, power)| cross / (power + floor)).collect())
    };
    let filters: Vec<Vec<Complex32>> = leaks.iter().map(least_squares_filter).collect::<io::Result<_>>()?;

    let (mut result, mut overlap, length) = (Spool::new()?, vec![0.0; HOP], spectra.spools[index].len);
    for hop in 0..=length.div_ceil(HOP) {
        let (mut bins, mut samples) = (spectra.at(index, hop, 0)?, inverse.make_output_vec());
        for (leak, filter) in leaks.iter().zip(&filters) {
            let leaked = spectra
                .at(leak.source, hop, leak.delay)?
                .into_iter()
                .zip(filter)
                .map(|(bin, gain)| bin * gain);
            bins.iter_mut().zip(leaked).for_each(|(bin, leaked)| *bin -= leaked);
        }
        (bins[0].im, bins[HOP].im) = (0.0, 0.0);
        inverse.process(&mut bins, &mut samples).map_err(io::Error::other)?;
        samples.iter_mut().zip(&spectra.window).for_each(|(sample, weight)| *sample *= weight / FRAME as f32);
        overlap.iter_mut().zip(&samples).for_each(|(sum, sample)| *sum += sample);
        if hop > 0 {
            result.write(result.len, &overlap[..HOP.min(length - result.len)])?;
        }
        overlap = samples.split_off(HOP);
    }
    Ok(result)
}

fn silence_remainders(spool: &mut Spool, powers: &[Power], index: usize, leaks: &[Leak]) -> io::Result<()> {
    let (before, left) = (&powers[index], Power::of(spool, powers[index].values.len())?);
    let ceiling = |leak: &Leak| {
        left.coupling(&powers[leak.source], leak.delay)
            .map_or(0.0, |it| LOUDEST_LEAK.min(REMAINDER_MARGIN * it))
    };
    let ceilings: Vec<f32> = leaks.iter().map(ceiling).collect();
    let (mut gain, mut samples) = (1.0, [0.0; HOP]);
    for hop in 0..spool.len.div_ceil(HOP) {
        let remainder: f32 = leaks
            .iter()
            .zip(&ceilings)
            .map(|(leak, most)| most * powers[leak.source].at(hop, leak.delay))
            .sum();
        let is_own = left.values[hop] >= remainder.max(EXPLAINED * before.values[hop]);
        let (from, to) = (std::mem::replace(&mut gain, f32::from(is_own)), f32::from(is_own));
        if from + to < 2.0 {
            spool.read((hop * HOP) as isize, &mut samples)?;
            (0..)
                .zip(&mut samples)
                .for_each(|(at, sample)| *sample *= from + (to - from) * at as f32 / HOP as f32);
            spool.write(hop * HOP, &samples[..HOP.min(spool.len - hop * HOP)])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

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
