//! Takes out of each channel what has leaked into it from the others.
//!
//! Where a channel is at its quietest beside another that is speaking, all that it holds is leakage. Those stretches
//! give the leak's delay and its filter, and the filtered source is subtracted everywhere. An echo or a codec leaves
//! some of it, so whatever is then no louder than such a remainder is silenced.

use std::f32::consts::PI;
use std::io;

use realfft::RealFftPlanner;
use realfft::num_complex::Complex32;

use super::spool::Spool;
use crate::Cancel;
use crate::audio::stopped;

/// 32 ms. The counts below are of hops.
const HOP: usize = 512;
const FRAME: usize = 2 * HOP;
/// Power is averaged over this many on each side, which is longer than the gaps within a word.
const SMOOTHING: usize = 5;
const LONGEST_DELAY: isize = 16;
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
    let mut separated = Vec::new();
    for &index in &kept {
        let others = kept.iter().filter(|&&source| source != index);
        let leaks: Vec<Leak> = others.filter_map(|&source| Leak::find(&powers, index, source)).collect();
        let mut spool = subtract(&spools, &powers, index, &leaks, stop)?;
        silence_remainders(&mut spool, &powers, index, &leaks)?;
        separated.push((index, spool));
    }
    Ok(separated)
}

impl Leak {
    /// At any delay but the true one, the source sometimes speaks while its leak is absent. If the best delay is
    /// negative, it is the source that follows the channel.
    fn find(powers: &[Power], channel: usize, source: usize) -> Option<Self> {
        let delayed =
            |delay| Some(Self { source, delay, coupling: powers[channel].coupling(&powers[source], delay)? });
        let best = (-LONGEST_DELAY..=LONGEST_DELAY)
            .filter_map(delayed)
            .max_by(|a, b| a.coupling.total_cmp(&b.coupling))?;
        // Smoothing can put a leak with no delay a hop early.
        (best.delay >= -1 && best.coupling < LOUDEST_LEAK).then(|| delayed(best.delay.max(0)))?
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

fn subtract(
    spools: &[Spool],
    powers: &[Power],
    index: usize,
    leaks: &[Leak],
    stop: &Cancel,
) -> io::Result<Spool> {
    let mut planner = RealFftPlanner::<f32>::new();
    let (forward, inverse) = (planner.plan_fft_forward(FRAME), planner.plan_fft_inverse(FRAME));
    // Applied twice, these add up to one where frames overlap.
    let window: Vec<f32> = (0..FRAME).map(|at| (PI * at as f32 / FRAME as f32).sin()).collect();
    // A frame ends with its hop.
    let spectrum = |channel: usize, hop: usize, delay: isize| {
        let (mut samples, mut bins) = (forward.make_input_vec(), forward.make_output_vec());
        spools[channel].read((hop as isize - 1 - delay) * HOP as isize, &mut samples)?;
        samples.iter_mut().zip(&window).for_each(|(sample, weight)| *sample *= weight);
        forward.process(&mut samples, &mut bins).map_err(io::Error::other)?;
        if stop.is_cancelled() { Err(stopped()) } else { Ok(bins) }
    };
    let least_squares_filter = |&Leak { source, delay, coupling }: &Leak| -> io::Result<Vec<Complex32>> {
        let mut sums = vec![(Complex32::default(), f32::MIN_POSITIVE); HOP + 1];
        for (hop, _) in
            powers[index].ratios(&powers[source], delay).filter(|it| it.1 < CLEAN_MARGIN * coupling)
        {
            for ((sum, own), other) in
                sums.iter_mut().zip(spectrum(index, hop, 0)?).zip(spectrum(source, hop, delay)?)
            {
                *sum = (sum.0 + own * other.conj(), sum.1 + other.norm_sqr());
            }
        }
        // Where the source has next to nothing, the ratio is only noise.
        let floor = 1e-6 * sums.iter().fold(0.0, |most, sum| sum.1.max(most));
        Ok(sums.into_iter().map(|(cross, power)| cross / (power + floor)).collect())
    };
    let filters: Vec<Vec<Complex32>> = leaks.iter().map(least_squares_filter).collect::<io::Result<_>>()?;

    let (mut result, mut overlap, length) = (Spool::new()?, vec![0.0; HOP], spools[index].len);
    for hop in 0..=length.div_ceil(HOP) {
        let (mut bins, mut samples) = (spectrum(index, hop, 0)?, inverse.make_output_vec());
        for (leak, filter) in leaks.iter().zip(&filters) {
            let leaked =
                spectrum(leak.source, hop, leak.delay)?.into_iter().zip(filter).map(|(bin, gain)| bin * gain);
            bins.iter_mut().zip(leaked).for_each(|(bin, leaked)| *bin -= leaked);
        }
        (bins[0].im, bins[HOP].im) = (0.0, 0.0);
        inverse.process(&mut bins, &mut samples).map_err(io::Error::other)?;
        samples.iter_mut().zip(&window).for_each(|(sample, weight)| *sample *= weight / FRAME as f32);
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
