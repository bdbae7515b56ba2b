//! Adds positional embeddings.

use std::ops::Range;

use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Tensor, bail};

use super::{Backend, views};

/// Adds to each row of `state` the mean of a run of the rows of `table`.
pub(crate) fn add_means(
    backend: &Backend,
    state: &Tensor,
    table: &Tensor,
    runs: &[Range<usize>],
) -> Result<()> {
    let rows = table.dim(0)?;
    if runs.iter().any(|run| run.is_empty() || run.end > rows) {
        bail!("a position is past the model's {rows}");
    }
    if let Backend::Packed { .. } = backend {
        // candle would hand a sum of this size to threads of its own, which spin on the cores that ours need.
        return state.inplace_op2(table, &AddMeans(runs));
    }
    let unfolded = runs.iter().enumerate().take_while(|(index, run)| **run == (*index..index + 1)).count();
    let mut means = table.narrow(0, 0, unfolded)?;
    if unfolded < runs.len() {
        let mut shares = vec![0.0; (runs.len() - unfolded) * rows];
        for (shares, run) in shares.chunks_mut(rows).zip(&runs[unfolded..]) {
            shares[run.clone()].fill(1.0 / run.len() as f32);
        }
        means =
            Tensor::cat(&[means, backend.upload(shares, &[runs.len() - unfolded, rows])?.matmul(table)?], 0)?;
    }
    state.slice_set(&(means + state)?, 0, 0)
}

struct AddMeans<'a>(&'a [Range<usize>]);

impl InplaceOp2 for AddMeans<'_> {
    fn name(&self) -> &'static str {
        "add-means"
    }

    fn cpu_fwd(
        &self,
        state: &mut CpuStorage,
        state_layout: &Layout,
        table: &CpuStorage,
        layout: &Layout,
    ) -> Result<()> {
        let table = views::rows(table, layout)?;
        let mut state = views::rows_mut(state, state_layout, self.0.len(), table.width())?;
        for (row, run) in self.0.iter().enumerate() {
            let share = 1.0 / run.len() as f32;
            for index in run.clone() {
                state
                    .row(row)
                    .iter_mut()
                    .zip(table.row(index))
                    .for_each(|(sum, value)| *sum += share * value);
            }
        }
        Ok(())
    }
}
