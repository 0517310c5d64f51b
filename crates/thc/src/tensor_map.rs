//! Describes a tensor to Hopper's TMA unit, which then fetches boxes of it to shared memory.
#![allow(unsafe_code)]

use crate::{Gpu, arguments};
use cudarc::driver::sys::{
    CUtensorMap, CUtensorMapDataType::*, CUtensorMapFloatOOBfill::*, CUtensorMapInterleave::*,
    CUtensorMapL2promotion::*, CUtensorMapSwizzle::*,
};
use th::{DType, Error, Result, View};

/// The bytes of which the address and all strides but the first are multiples.
pub const ALIGNMENT: usize = 16;

/// One dimension of a tensor, and of the boxes that are cut from it.
#[derive(Clone, Copy)]
pub struct Cut {
    pub size: usize,
    pub stride: usize,
    /// A box has this many elements, `step` apart.
    pub len: usize,
    pub step: usize,
}

impl Cut {
    /// The elements from a box's first to its last.
    fn span(&self) -> usize {
        (self.len - 1) * self.step + 1
    }

    pub fn is_possible(&self) -> bool {
        self.step <= 8 && self.span() <= 256
    }
}

arguments! {
    /// It is the first field of a kernel's argument, whose size is a multiple of its own.
    pub struct TensorMap {
        opaque: [usize; 16],
    }
}

impl Gpu {
    pub fn has_tensor_maps(&self) -> bool {
        self.driver.tensor_maps.is_some()
    }

    /// A map of floats of 32 or 16 bits. The first dimension is contiguous, and a box has 32,
    /// 64 or 128 bytes of it, within which it is swizzled. Floats arrive rounded to TF32, and what is outside as zeros.
    pub fn tensor_map(&self, view: &View, cuts: [Cut; 4]) -> Result<TensorMap> {
        let (address, dtype) = (view.address(), view.dtype());
        let api = self.driver.tensor_maps.as_ref().ok_or_else(|| Error::Device("the driver is before 12.0".into()))?;
        let kind = match dtype {
            DType::Half => CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
            DType::BFloat16 => CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
            _ => CU_TENSOR_MAP_DATA_TYPE_TFLOAT32,
        };
        let swizzle = match cuts[0].len * dtype.width() {
            32 => CU_TENSOR_MAP_SWIZZLE_32B,
            64 => CU_TENSOR_MAP_SWIZZLE_64B,
            _ => CU_TENSOR_MAP_SWIZZLE_128B,
        };
        let sizes = cuts.map(|cut| cut.size as u64);
        // The driver also checks a stride that is never used.
        let strides = cuts.map(|cut| if cut.size == 1 { ALIGNMENT } else { cut.stride * dtype.width() } as u64);
        let (spans, steps) = (cuts.map(|cut| cut.span() as u32), cuts.map(|cut| cut.step as u32));
        let mut map = CUtensorMap { opaque: [0; 16] };
        self.bind()?;
        // SAFETY: the call reads four numbers from each list, three of the strides, and writes only the map.
        let status = unsafe {
            (api.cuTensorMapEncodeTiled)(
                &mut map,
                kind,
                4,
                address,
                sizes.as_ptr(),
                strides[1..].as_ptr(),
                spans.as_ptr(),
                steps.as_ptr(),
                CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        };
        self.driver.check("cuTensorMapEncodeTiled", status)?;
        Ok(TensorMap { opaque: map.opaque.map(|word| word as usize) })
    }
}
