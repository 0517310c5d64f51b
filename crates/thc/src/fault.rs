//! Bad indices. A kernel records one in pinned memory, and the host reports it at its next synchronisation.
//!
//! A launch that checks indices carries the number of its [`Origin`].
#![allow(unsafe_code)]

use crate::arguments;
use crate::driver::call;
use crate::gpu::{Gpu, PerCard};
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, OnceLock};
use th::context::{Origin, Settings};
use th::{Backend, Result, invalid, lock};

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
struct Faults {
    /// Its address. It is never freed.
    record: OnceLock<usize>,
    origins: Mutex<FxHashMap<Origin, usize>>,
}

static FAULTS: PerCard<Faults> = PerCard::new();

impl Gpu {
    /// Where the next launch records a bad index.
    pub fn fault(&self) -> Result<Fault> {
        let faults = FAULTS.of(self);
        let record = match faults.record.get() {
            Some(&record) => record,
            None => self.new_record().map(|record| *faults.record.get_or_init(|| record))?,
        };
        let mut origins = lock(&faults.origins);
        let next = origins.len();
        Ok(Fault { record, origin: *origins.entry(Settings::current().origin).or_insert(next) })
    }

    #[cold]
    fn new_record(&self) -> Result<usize> {
        let (mut record, flags) = (std::ptr::null_mut(), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        self.bind()?;
        // SAFETY: the driver gives aligned host memory of this size, and no kernel has its address yet.
        unsafe {
            call!(self.driver, cuMemHostAlloc(&mut record, size_of::<Record>(), flags))?;
            record.cast::<Record>().write(Record::default());
        }
        Ok(record as usize)
    }

    /// Gives the error for the first fault since the last call.
    pub(crate) fn report_fault(&self) -> Result<()> {
        let Some(&record) = FAULTS.of(self).record.get() else { return Ok(()) };
        let record = record as *mut Record;
        // SAFETY: the record lives as long as the card, and any bits are valid in it.
        let [position, bound, number] = unsafe { record.read_volatile() };
        if bound == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { record.write_volatile(Record::default()) };
        let origins = lock(&FAULTS.of(self).origins);
        let origin =
            origins.iter().find(|entry| *entry.1 as i64 == number).map_or("call".into(), |entry| entry.0.to_string());
        Err(invalid!(
            "index {position} out of range, expected 1 to {bound}, in an earlier {origin} on {}",
            self.place()
        ))
    }
}
