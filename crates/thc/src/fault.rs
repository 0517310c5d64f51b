//! Bad indices. A kernel records one in pinned memory, and the host reports it at its next synchronisation.
#![allow(unsafe_code)]

use crate::Gpu;
use std::sync::OnceLock;
use th::{Backend, Memory, Result, invalid};

/// index.cuh's `Fault`: a position, its bound (0 while there is no fault), and whether it was to be written.
type Record = [i64; 3];

#[derive(Default)]
pub struct Faults(OnceLock<Box<dyn Memory>>);

impl Gpu {
    /// Where kernels record a fault.
    pub(crate) fn fault_address(&self) -> Result<usize> {
        if let Some(record) = self.faults.0.get() {
            return Ok(record.address());
        }
        let record = self.forever()?.block(size_of::<Record>(), None)?;
        // SAFETY: the block is host memory of this size, and no kernel has its address yet.
        unsafe { (record.address() as *mut Record).write(Record::default()) };
        Ok(self.faults.0.get_or_init(|| record).address())
    }

    /// Gives the error for a fault since the last call.
    pub(crate) fn report_fault(&self) -> Result<()> {
        let Some(record) = self.faults.0.get().map(|record| record.address() as *mut Record) else { return Ok(()) };
        // SAFETY: the record lives as long as the card, and any bits are valid in it.
        let [position, bound, writing] = unsafe { record.read_volatile() };
        if bound == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { record.write_volatile(Record::default()) };
        let ops = if writing == 0 { "index or gather" } else { "indexCopy, indexAdd, indexFill or scatter" };
        Err(invalid!("index {position} out of range, expected 1 to {bound}, in an earlier {ops} on {}", self.place()))
    }
}
