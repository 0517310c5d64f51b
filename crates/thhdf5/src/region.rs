//! A box of a dataset's elements, which HDF5 calls a hyperslab.

use crate::{Result, ensure};
use th::{Dims, Layout};

pub struct Region {
    shape: Vec<u64>,
    pub start: Vec<u64>,
    pub count: Vec<u64>,
}

impl Region {
    pub fn whole(shape: Vec<u64>) -> Self {
        Self { start: vec![0; shape.len()], count: shape.clone(), shape }
    }

    /// From the first and the last position, counted from 1, along each dimension in turn.
    pub fn within(shape: Vec<u64>, bounds: &[f64]) -> Result<Self> {
        let (ranges, rank) = (bounds.as_chunks().0, shape.len());
        ensure!(ranges.len() == rank, "dimension mismatch: expected {rank} ranges, got {}", ranges.len());
        let mut region = Self::whole(shape);
        for (dim, &[first, last]) in ranges.iter().enumerate() {
            let size = region.shape[dim];
            let fits = first >= 1.0 && last >= first.trunc() - 1.0 && last.trunc() <= size as f64;
            ensure!(fits, "the range {first} to {last} is outside dimension {}, which has size {size}", dim + 1);
            region.start[dim] = first as u64 - 1;
            region.count[dim] = last as u64 - region.start[dim];
        }
        Ok(region)
    }

    pub fn is_whole(&self) -> bool {
        self.count == self.shape
    }

    pub fn is_empty(&self) -> bool {
        self.count.contains(&0)
    }

    pub fn sizes(&self) -> Dims {
        sizes(&self.count)
    }

    /// The region's part of a list of all the dataset's elements, each of which is `width` items.
    pub fn crop<T: Clone>(&self, all: Vec<T>, width: usize) -> Result<Vec<T>> {
        let whole = Layout::contiguous(&[&sizes(&self.shape), &[width][..]].concat())?;
        ensure!(all.len() == whole.len(), "damaged: the dataset does not hold what its size says");
        if self.is_whole() {
            return Ok(all);
        }
        let first: usize = sizes(&self.start).iter().zip(whole.strides()).map(|(start, stride)| start * stride).sum();
        let part = Layout::strided(&[&self.sizes(), &[width][..]].concat(), whole.strides())?;
        Ok(part.offsets().map(|offset| all[first + offset].clone()).collect())
    }
}

fn sizes(dims: &[u64]) -> Dims {
    dims.iter().map(|&size| size as usize).collect()
}
