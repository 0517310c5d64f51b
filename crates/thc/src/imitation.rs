//! Settings that make every card pose as another, so that one machine can test the paths of many.
//!
//! Our own code sees the model's attributes and memory, and its kernels go through PTX with the model's
//! `__CUDA_ARCH__`. NVIDIA's libraries see the real card, and are chosen for it.

use crate::library::Found;
use cudarc::driver::sys::CUdevice_attribute::{self, *};

const VARIABLE: &str = "CUTORCH_TEST_CARD";
/// What a context and the libraries are taken to use of the model's memory.
const OVERHEAD: usize = 400 << 20;

#[derive(Clone, Copy)]
pub struct Model {
    pub name: &'static str,
    pub capability: (usize, usize),
    multiprocessors: usize,
    /// KiB of shared memory: the most that a block can ask for, and what a multiprocessor has.
    shared: (usize, usize),
    mebibytes: usize,
}

const MODELS: [Model; 5] = [
    Model { name: "GeForce GTX 1080", capability: (6, 1), multiprocessors: 20, shared: (48, 96), mebibytes: 8192 },
    Model { name: "GeForce RTX 2080", capability: (7, 5), multiprocessors: 46, shared: (64, 64), mebibytes: 8192 },
    Model { name: "A100", capability: (8, 0), multiprocessors: 108, shared: (163, 164), mebibytes: 40960 },
    Model { name: "GeForce RTX 3060", capability: (8, 6), multiprocessors: 28, shared: (99, 100), mebibytes: 12288 },
    Model { name: "GeForce RTX 5090", capability: (12, 0), multiprocessors: 170, shared: (99, 100), mebibytes: 32768 },
];

impl Model {
    /// The setting is a capability, and may go on with another size of memory in MiB, as in `8.6:4096`.
    pub fn from_setting() -> Found<Option<Self>> {
        let Some(setting) = crate::setting(VARIABLE) else { return Ok(None) };
        let title = |model: &Self| format!("{}.{}", model.capability.0, model.capability.1);
        let (wanted, size) = setting.split_once(':').map_or((&*setting, None), |(wanted, size)| (wanted, Some(size)));
        let resized = |model: Self| Some(Self { mebibytes: size.map_or(Some(model.mebibytes), parse_size)?, ..model });
        MODELS.into_iter().find(|model| title(model) == wanted).and_then(resized).map(Some).ok_or_else(|| {
            let known = MODELS.each_ref().map(title).join(", ");
            format!("{VARIABLE} is '{setting}', expected one of {known}, and then perhaps MiB, as in 8.6:4096.")
        })
    }

    /// `None` leaves the answer to the real card.
    pub fn attribute(&self, attribute: CUdevice_attribute) -> Option<usize> {
        match attribute {
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => Some(self.capability.0),
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => Some(self.capability.1),
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => Some(self.multiprocessors),
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => Some(self.shared.0 << 10),
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => Some(self.shared.1 << 10),
            _ => None,
        }
    }

    /// Free and total bytes, while the allocator holds `held` and the real card has `free`.
    pub fn memory(&self, held: usize, free: usize) -> (usize, usize) {
        let total = self.mebibytes << 20;
        (free.min(total.saturating_sub(OVERHEAD + held)), total)
    }
}

/// The bytes that a device hands out before it refuses, so that a test can run out at the op of its choice.
pub fn memory_limit() -> th::Result<usize> {
    let parse =
        |text: String| text.parse().map_err(|_| th::invalid!("CUTORCH_TEST_MEMORY is '{text}', expected bytes"));
    crate::setting("CUTORCH_TEST_MEMORY").map_or(Ok(usize::MAX), parse)
}

fn parse_size(mebibytes: &str) -> Option<usize> {
    mebibytes.parse::<u32>().ok().map(|size| size as usize)
}
