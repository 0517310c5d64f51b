//! Keeps the memory of collected results for later ones, since fresh pages cost more than the read that fills them.
//! Keyed by size in bytes, as a loader's batches are all alike. Bounded by [`MOST_BYTES`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Mutex;
use th::cpu::HOST;
use th::{DType, Layout, Memory, Result, Storage, Tensor, lock};

/// Smaller blocks the C library reuses well, and larger ones lie in huge pages.
const SIZES: RangeInclusive<usize> = 32 << 10..=32 << 20;
const MOST_BYTES: usize = 256 << 20;

struct Spare {
    blocks: BTreeMap<usize, Vec<Box<dyn Memory>>>,
    bytes: usize,
}

static SPARE: Mutex<Spare> = Mutex::new(Spare { blocks: BTreeMap::new(), bytes: 0 });

struct Loan {
    /// Nothing only while it is dropped.
    block: Option<Box<dyn Memory>>,
    bytes: usize,
}

// SAFETY: the block was allocated for this many bytes, and is lent to one storage at a time.
#[allow(unsafe_code)]
unsafe impl Memory for Loan {
    fn address(&self) -> usize {
        self.block.as_ref().map_or(0, |block| block.address())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut spare = lock(&SPARE);
        if spare.bytes + self.bytes > MOST_BYTES {
            *spare = Spare { blocks: BTreeMap::new(), bytes: 0 };
        }
        spare.bytes += self.bytes;
        spare.blocks.entry(self.bytes).or_default().extend(self.block.take());
    }
}

fn reuse(bytes: usize) -> Option<Box<dyn Memory>> {
    let mut spare = lock(&SPARE);
    spare.blocks.get_mut(&bytes)?.pop().inspect(|_| spare.bytes -= bytes)
}

/// A contiguous host tensor, which may hold an earlier result.
pub fn tensor(dtype: DType, sizes: &[usize]) -> Result<Tensor> {
    let layout = Layout::contiguous(sizes)?;
    if !SIZES.contains(&layout.len().saturating_mul(dtype.width())) {
        return Tensor::new(dtype, HOST, sizes);
    }
    let lend = |bytes| {
        let block = reuse(bytes).map_or_else(|| HOST.allocate(bytes), Ok)?;
        Ok(Box::new(Loan { block: Some(block), bytes }) as Box<dyn Memory>)
    };
    Ok(Tensor::over(Storage::starting_with(dtype, th::Allocator(lend), layout.len())?, 0, layout))
}
