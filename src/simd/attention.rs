//! One attention head over packed keys and values. Only a few rows of scores exist at a time.

use super::{
    Finish, Isa, Kernel, LANES, Matrix, OperandBuffer, Rows, RowsMut, Storage, TILE_ROWS, Vector, at_least,
    math,
};

/// Queries scored at once: their scores stay in the nearest caches.
const QUERY_ROWS: usize = TILE_ROWS;

/// One head's keys and values.
pub(crate) struct Head {
    keys: Matrix,
    values: Matrix,
    value_means: Vec<f32>,
    positions: usize,
}

/// Working memory of one thread.
#[derive(Default)]
pub(crate) struct HeadBuffer {
    floats: Vec<f32>,
    operand: OperandBuffer,
}

impl Head {
    /// `bias` is added to each position's score. The head's width is a multiple of [`LANES`].
    ///
    /// Keys and values are centred first. That changes no result, and spends few bits on what they share.
    pub(crate) fn pack(
        isa: Isa,
        storage: Storage,
        [keys, values]: [Rows; 2],
        bias: &[f32],
        buffer: &mut HeadBuffer,
    ) -> Self {
        let (positions, width) = (keys.count(), keys.width());
        let centred = at_least(&mut buffer.floats, positions * width);

        let (key_means, scale) = (column_means(keys), 1.0 / (width as f32).sqrt());
        for (position, target) in centred.chunks_mut(width).enumerate() {
            for ((target, key), mean) in target.iter_mut().zip(keys.row(position)).zip(&key_means) {
                *target = (key - mean) * scale;
            }
        }
        let keys = Matrix::pack(isa, storage, Rows::dense(centred, width), bias, f32::NEG_INFINITY);

        let value_means = column_means(values);
        for first in (0..positions).step_by(LANES) {
            for (channel, (column, mean)) in centred.chunks_mut(positions).zip(&value_means).enumerate() {
                for (offset, target) in column[first..].iter_mut().take(LANES).enumerate() {
                    *target = values.row(first + offset)[channel] - mean;
                }
            }
        }
        let values = Matrix::pack(isa, storage, Rows::dense(centred, positions), &[], 0.0);
        Self { keys, values, value_means, positions }
    }

    /// The positions, padded: the width that [`Head::score`] writes.
    pub(crate) fn padded_positions(&self) -> usize {
        self.keys.outputs()
    }

    /// Each query's scores before the softmax, up to a constant per query.
    pub(crate) fn score(&self, isa: Isa, queries: Rows, scores: &mut RowsMut, operand: &mut OperandBuffer) {
        let queries = operand.prepare(isa, queries, None, self.keys.is_int8());
        self.keys.multiply(isa, queries, scores, Finish::Store);
    }

    pub(crate) fn attend(&self, isa: Isa, queries: Rows, mut output: RowsMut, buffer: &mut HeadBuffer) {
        let width = self.padded_positions();
        for first in (0..queries.count()).step_by(QUERY_ROWS) {
            let mut output = output.take_rows(QUERY_ROWS);
            let count = output.count();
            let scores = at_least(&mut buffer.floats, count * width);
            self.score(
                isa,
                queries.rows(first..first + count),
                &mut RowsMut::dense(scores, width),
                &mut buffer.operand,
            );
            let mut totals = [0.0; QUERY_ROWS];
            for (row, total) in scores.chunks_mut(width).zip(&mut totals) {
                *total = isa.run(Exponentiate(row));
            }
            let weights = Rows::new(scores, count, self.positions, width);
            let weights = buffer.operand.prepare(isa, weights, None, self.values.is_int8());
            self.values.multiply(isa, weights, &mut output, Finish::Store);
            for (row, total) in totals[..count].iter().enumerate() {
                let inverse = 1.0 / total;
                for (value, mean) in output.row(row).iter_mut().zip(&self.value_means) {
                    *value = *value * inverse + mean;
                }
            }
        }
    }
}

fn column_means(rows: Rows) -> Vec<f32> {
    let mut sums = vec![0.0; rows.width()];
    for index in 0..rows.count() {
        sums.iter_mut().zip(rows.row(index)).for_each(|(sum, value)| *sum += value);
    }
    sums.iter().map(|sum| sum / rows.count() as f32).collect()
}

/// A softmax without its division: returns the sum. The row's length is a multiple of [`LANES`].
pub(crate) struct Exponentiate<'a>(pub(crate) &'a mut [f32]);

impl Kernel for Exponentiate<'_> {
    type Output = f32;

    #[inline(always)]
    fn run<V: Vector>(self) -> f32 {
        let row = self.0.as_chunks_mut().0;
        let (mut largest, mut total) = (V::splat(f32::MIN), V::splat(0.0));
        for values in &*row {
            largest = V::load(values).max(largest);
        }
        let largest = V::splat(largest.max_lane());
        for values in row {
            let weights = math::exp(V::load(values).sub(largest));
            weights.store(values);
            total = total.add(weights);
        }
        total.sum()
    }
}
