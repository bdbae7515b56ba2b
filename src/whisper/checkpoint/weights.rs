//! Tensors in safetensors files, read piece by piece.
//!
//! The files are read, not mapped: mapped pages would count as the process's memory beside the packed copy.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::Metadata;
use zerocopy::IntoBytes;

use super::{FETCH_AGAIN, unreadable};
use crate::Error;
use crate::hub::MAX_JSON_BYTES;
use crate::ops::layers::WeightSource;

const LENGTH_BYTES: u64 = 8;

pub(crate) struct Weights {
    shards: Vec<(PathBuf, File)>,
    entries: HashMap<String, Entry>,
}

struct Entry {
    shard: usize,
    offset: u64,
    dtype: Dtype,
    shape: Vec<usize>,
}

#[cfg(unix)]
fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, target, offset)
}

#[cfg(windows)]
fn read_at(file: &File, mut target: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !target.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, target, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => (target, offset) = (&mut target[count..], offset + count as u64),
        }
    }
    Ok(())
}

/// The header, and where the data starts.
fn read_header(file: &File) -> io::Result<(Metadata, u64)> {
    let size = file.metadata()?.len();
    let mut length = [0; LENGTH_BYTES as usize];
    let fits = |length: u64| length <= MAX_JSON_BYTES && LENGTH_BYTES + length <= size;
    if read_at(file, &mut length, 0).is_err() || !fits(u64::from_le_bytes(length)) {
        return Err(io::Error::other("it is not a safetensors file, or is cut short inside its header"));
    }
    let mut header = vec![0; u64::from_le_bytes(length) as usize];
    read_at(file, &mut header, LENGTH_BYTES)?;
    let (metadata, start): (Metadata, _) =
        (serde_json::from_slice(&header)?, LENGTH_BYTES + header.len() as u64);
    let expected = start.saturating_add(metadata.data_len() as u64);
    if size < expected {
        return Err(io::Error::other(format!("it is cut short, at {size} of {expected} bytes")));
    }
    Ok((metadata, start))
}

impl Weights {
    pub(crate) fn open(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut this = Self { shards: Vec::new(), entries: HashMap::new() };
        for (shard, path) in paths.iter().enumerate() {
            let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
            let (metadata, start) = read_header(&file).map_err(|cause| unreadable(path, cause))?;
            for (name, info) in metadata.tensors() {
                let entry = Entry {
                    shard,
                    offset: start + info.data_offsets.0 as u64,
                    dtype: info.dtype,
                    shape: info.shape.clone(),
                };
                this.entries.insert(name.strip_prefix("model.").unwrap_or(&name).to_owned(), entry);
            }
            this.shards.push((path.clone(), file));
        }
        Ok(this)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// Whether each tensor of one layer has a namesake in another, of the same shape and type.
    pub(crate) fn are_alike(&self, layer: &str, other: &str) -> bool {
        let mut parts = self
            .entries
            .iter()
            .filter_map(|(name, entry)| Some((name.strip_prefix(layer)?.strip_prefix('.')?, entry)));
        parts.all(|(part, entry)| {
            self.entries
                .get(&format!("{other}.{part}"))
                .is_some_and(|it| (&it.shape, it.dtype) == (&entry.shape, entry.dtype))
        })
    }

    /// An error about the weights as a whole.
    pub(crate) fn mismatch(&self, problem: &str) -> Error {
        let path = self.shards.first().map(|shard| shard.0.clone()).unwrap_or_default();
        Error::checkpoint(
            &path,
            format!(
                "{problem}; the weights and config.json must be of one Whisper model, saved by transformers"
            ),
        )
    }

    /// Tensors that each have `shape`, one below the other, with all but the first dimension flattened.
    pub(crate) fn stack(&self, names: &[impl AsRef<str>], shape: &[usize]) -> Result<Stacked<'_>, Error> {
        let find = |name: &str| match self.entries.get(name) {
            None => Err(self.mismatch(&format!("has no tensor {name}"))),
            Some(entry) if entry.shape != shape => {
                Err(self.mismatch(&format!("{name} has shape {:?}, not {shape:?}", entry.shape)))
            }
            Some(entry) if !matches!(entry.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) => {
                Err(Error::checkpoint(
                    &self.shards[entry.shard].0,
                    format!("{name} is {}; save it as f32, f16 or bf16", entry.dtype),
                ))
            }
            Some(entry) => Ok(entry),
        };
        let parts = names.iter().map(|name| find(name.as_ref())).collect::<Result<_, _>>()?;
        Ok(Stacked { weights: self, parts, rows: shape[0], depth: shape[1..].iter().product() })
    }

    pub(crate) fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let mut values = vec![0.0; self.stack(&[name], shape).map(|source| source.rows * source.depth)?];
        self.stack(&[name], shape)?.read(0, &mut values)?;
        Ok(values)
    }

    fn read(&self, entry: &Entry, first: usize, target: &mut [f32]) -> io::Result<()> {
        thread_local!(static HALVES: Cell<Vec<u16>> = const { Cell::new(Vec::new()) });
        let (file, offset) =
            (&self.shards[entry.shard].1, entry.offset + (first * entry.dtype.bitsize() / 8) as u64);
        if entry.dtype == Dtype::F32 {
            return read_at(file, target.as_mut_bytes(), offset);
        }
        let mut bits = HALVES.take();
        bits.resize(target.len(), 0);
        read_at(file, bits.as_mut_bytes(), offset)?;
        match entry.dtype {
            Dtype::F16 => {
                half::slice::HalfBitsSliceExt::reinterpret_cast::<f16>(&bits[..]).convert_to_f32_slice(target)
            }
            _ => half::slice::HalfBitsSliceExt::reinterpret_cast::<bf16>(&bits[..])
                .convert_to_f32_slice(target),
        }
        HALVES.set(bits);
        Ok(())
    }
}

pub(crate) struct Stacked<'a> {
    weights: &'a Weights,
    parts: Vec<&'a Entry>,
    /// Of each part.
    rows: usize,
    depth: usize,
}

impl WeightSource for Stacked<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.parts.len() * self.rows, self.depth)
    }

    fn read(&self, mut first: usize, mut target: &mut [f32]) -> candle_core::Result<()> {
        while !target.is_empty() {
            let (entry, row) = (self.parts[first / self.rows], first % self.rows);
            let (piece, rest) = target.split_at_mut(target.len().min((self.rows - row) * self.depth));
            if let Err(cause) = self.weights.read(entry, row * self.depth, piece) {
                candle_core::bail!(
                    "cannot read {}: {cause}; {FETCH_AGAIN}",
                    self.weights.shards[entry.shard].0.display()
                );
            }
            (first, target) = (first + piece.len() / self.depth, rest);
        }
        Ok(())
    }
}
