//! Bad indices. A kernel records one in pinned memory, and the host reports it at its next synchronisation.
//!
//! A launch that checks indices carries the number of its [origin](context::origin). A card keeps one text for each function
//! and place in a model that has launched such a kernel.
#![allow(unsafe_code)]

use crate::{Gpu, arguments};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, OnceLock};
use th::{Backend, Memory, Result, context, invalid, lock};

/// The prelude's `Fault::Record`: a position, its bound (0 while there is no fault), and the origin's number.
type Record = [i64; 3];

arguments! {
    /// The prelude's `Fault`.
    pub struct Fault {
        record: usize,
        origin: usize,
    }
}

#[derive(Default)]
pub struct Faults {
    record: OnceLock<Box<dyn Memory>>,
    origins: Mutex<FxHashMap<String, usize>>,
}

impl Gpu {
    /// Where the next launch records a bad index.
    pub fn fault(&self) -> Result<Fault> {
        let record = match self.faults.record.get() {
            Some(record) => record,
            None => {
                let record = self.forever()?.block(size_of::<Record>(), None)?;
                // SAFETY: the block is host memory of this size, and no kernel has its address yet.
                unsafe { (record.address() as *mut Record).write(Record::default()) };
                self.faults.record.get_or_init(|| record)
            }
        };
        let mut origins = lock(&self.faults.origins);
        let next = origins.len();
        Ok(Fault { record: record.address(), origin: *origins.entry(context::origin()).or_insert(next) })
    }

    /// Gives the error for the first fault since the last call.
    pub(crate) fn report_fault(&self) -> Result<()> {
        let Some(record) = self.faults.record.get() else { return Ok(()) };
        let record = record.address() as *mut Record;
        // SAFETY: the record lives as long as the card, and any bits are valid in it.
        let [position, bound, number] = unsafe { record.read_volatile() };
        if bound == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { record.write_volatile(Record::default()) };
        let origins = lock(&self.faults.origins);
        let origin = origins.iter().find(|entry| *entry.1 as i64 == number).map_or("call", |entry| entry.0);
        Err(invalid!(
            "index {position} out of range, expected 1 to {bound}, in an earlier {origin} on {}",
            self.place()
        ))
    }
}
