//! Counts of the values in bins of equal width.

use super::formulas::BIN;
use super::{Source, extreme, fill, mapped, reshape, scatter};
use crate::device::{Reduction, Store};
use crate::{DType, Result, Tensor, ensure};

/// Equal bounds stand for those of the data. Values outside the bounds are not counted.
#[derive(Clone, Copy)]
pub struct Histogram {
    pub count: usize,
    pub low: f64,
    pub high: f64,
}

impl Histogram {
    /// One histogram of all elements.
    pub fn histc(self, out: &mut Tensor, x: &Tensor) -> Result<()> {
        ensure!(!x.is_empty(), "the tensor is empty");
        reshape(out, &self.counts(x, 1)?, &[self.count])
    }

    /// A histogram for each row of a matrix.
    pub fn bhistc(self, out: &mut Tensor, x: &Tensor) -> Result<()> {
        ensure!(x.rank() == 2, "expected a matrix, got {}", x.shape());
        reshape(out, &self.counts(x, x.sizes()[0])?, &[x.sizes()[0], self.count])
    }

    fn counts(self, x: &Tensor, rows: usize) -> Result<Tensor> {
        let Self { count, mut low, mut high } = self;
        ensure!(count > 0, "expected at least 1 bin");
        if low == high {
            (low, high) = (extreme(Reduction::Min, x)?, extreme(Reduction::Max, x)?);
        }
        let margin = f64::from(low == high);
        // Longs, since a float stops counting at 2^24. The first bin takes what is out of bounds.
        let counts = Tensor::new(DType::Long, x.device()?, &[rows, count.saturating_add(1)])?;
        fill(&counts, 0.0)?;
        let bins = mapped(&BIN, &[x], &[low - margin, high + margin, count as f64])?;
        scatter(&counts, 1, &bins.view(&[rows, x.len() / rows])?, Source::Value(1.0), Store::Add)?;
        counts.narrow(1, 1, count)
    }
}
