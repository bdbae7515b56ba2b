//! The fused layers of an encoder-decoder transformer. Whatever differs by device is decided here.
//!
//! Activations are `[rows, width]` tensors, and each layer writes into a tensor that the caller keeps.

mod attention;
mod backend;
mod cells;
#[cfg(any(feature = "cuda", test))]
mod cuda;
mod dense;
mod linear;
mod memory;
mod positions;
#[cfg(test)]
mod tests;
mod views;
mod vocabulary;

pub(crate) use attention::self_attention;
pub(crate) use backend::Backend;
pub(crate) use cells::{CellCache, Reads, Writes};
pub(crate) use linear::{Linear, Norm, WeightSource};
pub(crate) use memory::{MemoryCache, MemoryReads};
pub(crate) use positions::add_rows;
pub(crate) use vocabulary::Vocabulary;

pub(crate) use crate::simd::{Finish, Storage};
