//! Vector primitives and matrix kernels, chosen at run time. Nothing here knows of candle.
//!
//! A kernel is written once, generic over [`Vector`], and started with [`Isa::run`]. Everything between
//! [`Kernel::run`] and a vector operation must be `#[inline(always)]`, so that it is compiled with the
//! instruction set's features. Large closures are not, so kernels use plain loops.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod element;
mod isa;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod vector;

pub(crate) use element::Element;
pub(crate) use isa::{Isa, Kernel};
pub(crate) use vector::{LANES, Vector};

#[cfg(test)]
mod tests;
