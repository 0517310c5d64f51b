//! Host allocations: zeroed, and aligned to a cache line.
#![allow(unsafe_code)]

use crate::Memory;

const ALIGNMENT: usize = 64;
/// Large blocks ask for pages of this size, which take far fewer faults and address translations.
const HUGE_PAGE: usize = 2 << 20;

/// The bytes that the system could still give out.
pub fn available() -> Option<usize> {
    let report = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kilobytes = report.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"))?;
    kilobytes.trim().parse().ok().map(|kilobytes: usize| kilobytes << 10)
}

/// The address that `calloc` gave. It maps large blocks lazily, which an aligned allocator would zero by hand.
pub struct Allocation(usize);

impl Allocation {
    pub fn new(bytes: usize) -> Option<Self> {
        // SAFETY: calloc accepts any size, and reports failure with null.
        let start = unsafe { libc::calloc(bytes.checked_add(ALIGNMENT)?, 1) };
        #[cfg(target_os = "linux")]
        if !start.is_null() && bytes >= 2 * HUGE_PAGE {
            let skipped = start.align_offset(HUGE_PAGE);
            // SAFETY: the range lies within the allocation, and advice changes no contents.
            unsafe {
                libc::madvise(start.add(skipped), (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
            };
        }
        (!start.is_null()).then(|| Self(start as usize))
    }
}

// SAFETY: the allocation is of that size, on a cache line, and is freed only on drop.
unsafe impl Memory for Allocation {
    fn address(&self) -> usize {
        self.0.next_multiple_of(ALIGNMENT)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from calloc in `new`, and is freed only here.
        unsafe { libc::free(self.0 as *mut libc::c_void) };
    }
}
