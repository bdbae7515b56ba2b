//! Samples in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

const WIDTH: usize = size_of::<f32>();

pub(super) struct Spool {
    pub file: File,
    pub len: usize,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, len: 0 })
    }

    pub fn write(&mut self, start: usize, samples: &[f32]) -> io::Result<()> {
        self.len = self.len.max(start + samples.len());
        self.file.seek(SeekFrom::Start((start * WIDTH) as u64))?;
        self.file.write_all(&samples.iter().flat_map(|sample| sample.to_le_bytes()).collect::<Vec<_>>())
    }

    /// There is silence before its start and after its end.
    pub fn read(&self, start: isize, samples: &mut [f32]) -> io::Result<()> {
        samples.fill(0.0);
        let skipped = samples.len().min(start.min(0).unsigned_abs());
        let (first, wanted) = (start.max(0) as usize, &mut samples[skipped..]);
        let mut bytes = vec![0; wanted.len().min(self.len.saturating_sub(first)) * WIDTH];
        (&self.file).seek(SeekFrom::Start((first * WIDTH) as u64))?;
        (&self.file).read_exact(&mut bytes)?;
        wanted
            .iter_mut()
            .zip(bytes.as_chunks().0)
            .for_each(|(sample, &bytes)| *sample = f32::from_le_bytes(bytes));
        Ok(())
    }
}
