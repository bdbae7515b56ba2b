//! Every implementation against the twin.

mod cases;
mod twin;

use candle_core::{DType, Device};

use super::op::Workspace;
use super::{Sampler, SamplerConfig};
use crate::simd::Isa;

const DTYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

/// Checks `rounds` batches for each dtype at the large vocabularies, and more at the small ones.
fn sweep(make: &dyn Fn(&SamplerConfig) -> Sampler, rounds: usize) {
    let sizes = [
        (1, 1),
        (2, 1),
        (17, 2),
        (111, 4),
        (512, 2),
        (2049, 4),
        (4096, 2),
        (9001, 4),
        (51865, 1),
        (128256, 1),
    ];
    let cases = sizes.into_iter().flat_map(|(vocab, share)| std::iter::repeat_n(vocab, share * rounds));
    for (seed, (vocab, dtype)) in (0..).zip(cases.flat_map(|vocab| DTYPES.map(|dtype| (vocab, dtype)))) {
        cases::check(make, vocab, dtype, seed);
    }
}

#[test]
fn every_instruction_set_matches_the_twin() {
    for isa in Isa::available() {
        let make = |config: &SamplerConfig| {
            let mut sampler = Sampler::new(config, &Device::Cpu).unwrap();
            let Workspace::Cpu(workspace) = &mut sampler.workspace;
            workspace.isa = isa;
            sampler
        };
        sweep(&make, 8);
    }
}
