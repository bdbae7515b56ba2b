//! Where the model listened while it wrote a window's text. From that it can be aligned with no second pass.

use candle_core::{Device, Result, Tensor};

use crate::whisper::checkpoint::Config;

/// The tokens before the text that are aligned with it. They take the attention that belongs to no word.
pub(super) const CONTROL_ROWS: usize = 3;

/// The tokens that a slot has been fed, and the alignment heads' queries at each.
#[derive(Clone, Default)]
pub(super) struct Trace {
    pub(super) tokens: Vec<u32>,
    /// For each alignment head, a row for each token.
    queries: Vec<Vec<f32>>,
}

impl Trace {
    /// Adds some tokens' `queries` in one layer, for all its heads.
    pub(super) fn record(&mut self, config: &Config, layer: usize, queries: &[f32]) {
        let (width, head_width) = (config.sizes.d_model, config.decoder_head_width());
        self.queries.resize(config.alignment_heads.len(), Vec::new());
        for (&(_, head), own) in
            config.alignment_heads.iter().zip(&mut self.queries).filter(|it| it.0.0 == layer)
        {
            queries
                .chunks(width)
                .for_each(|row| own.extend_from_slice(&row[head * head_width..][..head_width]));
        }
    }

    /// The rows of the control tokens, those that predicted each text token in `written`, and the one that came after
    /// the last. Text has the ids below `end`. `None` unless `written` is what was fed last, as it is for one sequence.
    pub(super) fn rows(&self, written: &[u32], end: u32) -> Option<Vec<u32>> {
        let first = self.tokens.strip_suffix(written)?.len() as u32;
        let text: Vec<u32> = (first..).zip(written).filter(|it| *it.1 < end).map(|it| it.0).collect();
        let (control, last) = (first.checked_sub(CONTROL_ROWS as u32)?..first, *text.last()?);
        Some(control.chain(text.iter().map(|row| row - 1)).chain([last]).collect())
    }

    /// Some `rows` of the queries of the alignment head with this index.
    pub(super) fn queries(&self, index: usize, rows: &[u32]) -> Result<Tensor> {
        let (all, width) = (&self.queries[index], self.queries[index].len() / self.tokens.len());
        let chosen = rows.iter().flat_map(|&row| &all[row as usize * width..][..width]);
        Tensor::from_vec(chosen.copied().collect(), (rows.len(), width), &Device::Cpu)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_token_has_the_row_before_it_and_other_text_has_none() {
        let trace = Trace { tokens: vec![5, 90, 91, 92, 100, 1, 2, 101, 101, 3, 102], ..Trace::default() };
        assert_eq!(trace.rows(&trace.tokens[4..], 50), Some(vec![1, 2, 3, 4, 5, 8, 9]));
        assert_eq!(trace.rows(&[100, 1, 2, 101], 50), None);
        assert_eq!(trace.rows(&[102], 50), None);
    }
}
