//! The candle op that carries out a plan.

use std::cell::RefCell;

use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CustomOp1, Device, Layout, Shape, Tensor};

use super::plan::{Plan, Strides};
use super::{OP, SamplerConfig, cpu, invalid};
use crate::ops::OpError;

/// The memory that a sampler keeps on its device, the history included.
pub(super) enum Workspace {
    Cpu(cpu::Workspace),
}

impl Workspace {
    pub fn new(config: &SamplerConfig, device: &Device) -> Result<Self, OpError> {
        match device {
            Device::Cpu => Ok(Self::Cpu(cpu::Workspace::new(config))),
            _ => Err(invalid("device", format!("is {:?}; use the CPU or CUDA", device.location()))),
        }
    }

    pub fn bytes(config: &SamplerConfig, _device: &Device) -> usize {
        cpu::Workspace::bytes(config)
    }

    /// A copy of part of the history.
    pub fn history(&self, start: usize, length: usize) -> Result<Tensor, OpError> {
        match self {
            Self::Cpu(cpu) => Ok(Tensor::new(&cpu.history[start..start + length], &Device::Cpu)?),
        }
    }

    /// The outcomes of the plan's jobs, as pairs of words.
    pub fn run(&mut self, logits: &Tensor, plan: &Plan) -> Result<Vec<u32>, OpError> {
        if plan.jobs.is_empty() {
            return Ok(Vec::new());
        }
        Ok(logits.apply_op1_no_bwd(&Sampling { plan, workspace: RefCell::new(self) })?.to_vec1()?)
    }
}

struct Sampling<'a> {
    plan: &'a Plan,
    workspace: RefCell<&'a mut Workspace>,
}

impl CustomOp1 for Sampling<'_> {
    fn name(&self) -> &'static str {
        OP
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        let Workspace::Cpu(workspace) = &mut **self.workspace.borrow_mut();
        let strides = Strides::of(layout);
        let outcomes = match storage {
            CpuStorage::F32(logits) => workspace.run(logits, strides, self.plan),
            CpuStorage::F16(logits) => workspace.run(logits, strides, self.plan),
            CpuStorage::BF16(logits) => workspace.run(logits, strides, self.plan),
            other => return Err(candle_core::Error::UnsupportedDTypeForOp(other.dtype(), OP)),
        };
        let words = outcomes.into_flattened();
        let shape = Shape::from(words.len());
        Ok((CpuStorage::U32(words), shape))
    }
}
