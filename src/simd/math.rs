//! Elementary functions on vectors.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::Vector;

/// Adding this to a small number leaves it rounded to a whole one in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;

/// The nearest whole number, for magnitudes under 2²².
#[inline(always)]
pub(crate) fn round<V: Vector>(x: V) -> V {
    x.add(V::splat(ROUNDER)).sub(V::splat(ROUNDER))
}

/// eˣ for x ≤ 88, with a relative error under 3e-7. It is 0 below −88, for −∞ and for NaN.
#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    // ln 2 in two parts, the first short enough to multiply without rounding.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
    let x = x.max(V::splat(-88.0));
    let biased = x.mul_add(V::splat(LOG2_E), V::splat(BIASED_ROUNDER));
    let twos = biased.sub(V::splat(BIASED_ROUNDER));
    let rest = twos.mul_add(V::splat(-LN_2_LOW), twos.mul_add(V::splat(-LN_2_HIGH), x));
    let series = polynomial(rest, [0.008_290_315, 0.041_897_93, 0.166_676_36, 0.499_991_5, 0.999_999_7, 1.0]);
    series.mul(biased.low_bits_to_exponent())
}

/// The exact (erf) GELU, within 2e-7 times the larger of |x| and 1.
#[inline(always)]
pub(crate) fn gelu<V: Vector>(x: V) -> V {
    // Half of erfc(|x| / √2), by formula 7.1.26 of Abramowitz and Stegun.
    let (one, size) = (V::splat(1.0), x.abs());
    let t = one.div(size.mul_add(V::splat(0.327_591_1 * FRAC_1_SQRT_2), one));
    let series = polynomial(t, [0.530_702_7, -0.726_576, 0.710_706_9, -0.142_248_37, 0.127_414_8]);
    let tail = series.mul(t).mul(exp(x.mul(x).mul(V::splat(-0.5))));
    x.max(V::splat(0.0)).sub(size.mul(tail))
}

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut value = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        value = value.mul_add(x, V::splat(coefficient));
    }
    value
}
