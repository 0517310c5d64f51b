//! The twin of a tensor. It is refreshed when the header is stored, and read back before the header is used.

use crate::registry;
use crate::storage::StorageTwin;
use signature::{Handle, Mirror, Object};
use smallvec::SmallVec;
use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int};
use std::sync::Arc;
use th::{Dims, Layout, MAX_RANK, Result, Storage, Tensor, ensure, invalid};

/// `THTensor`, in `c/include/TH/rows/structs.h`.
#[repr(C)]
struct Fields {
    sizes: *mut i64,
    strides: *mut i64,
    rank: c_int,
    storage: usize,
    offset: isize,
    refcount: c_int,
    flag: c_char,
}

struct State {
    fields: Fields,
    /// What `sizes` and `strides` point to. They move only when the rank outgrows them, since C keeps such pointers.
    arrays: [SmallVec<[i64; 8]>; 2],
    /// The storage that was last shown. The field stands for a reference to it.
    storage: Option<Arc<Storage>>,
}

pub struct TensorTwin(UnsafeCell<State>);

// SAFETY: a mirror is called only under its handle's lock. C's own accesses are C's to order, as they were in Torch7.
unsafe impl Sync for TensorTwin {}
// SAFETY: the pointers are to the twin's own arrays, or to C's.
unsafe impl Send for TensorTwin {}

impl TensorTwin {
    pub fn of(handle: &Arc<Handle>) -> &Self {
        let mirror: &dyn Any = handle.mirror_or(|| {
            let none = std::ptr::null_mut();
            let fields = Fields { sizes: none, strides: none, rank: 0, storage: 0, offset: 0, refcount: 1, flag: 1 };
            let arrays = [[0; 8]; 2].map(SmallVec::from_buf);
            let twin = Box::new(Self(UnsafeCell::new(State { fields, arrays, storage: None })));
            registry::enrol(twin.address(), &Object::Tensor(handle.clone()));
            twin
        });
        mirror.downcast_ref().expect("there is no other kind of mirror")
    }

    pub fn address(&self) -> usize {
        // SAFETY: nothing is read.
        unsafe { &raw mut (*self.0.get()).fields }.expose_provenance()
    }
}

fn address_of(storage: Option<&Arc<Storage>>) -> usize {
    storage.map_or(0, |storage| StorageTwin::of(storage).address())
}

impl State {
    /// The sizes and the strides, which may be in arrays of C's own.
    fn dims(&self) -> Result<[&[i64]; 2]> {
        let Fields { sizes, strides, rank, .. } = self.fields;
        let read = |pointer: *mut i64, own: &[i64]| {
            let room = if std::ptr::eq(pointer, own.as_ptr()) { own.len() } else { MAX_RANK };
            ensure!((0..=room as c_int).contains(&rank), "nDimension is {rank}, with room for {room}");
            ensure!(rank == 0 || !pointer.is_null(), "size or stride is NULL");
            // SAFETY: our array has that many numbers, and C vouches for one of its own.
            Ok(if rank == 0 { &[][..] } else { unsafe { std::slice::from_raw_parts(pointer, rank as usize) } })
        };
        Ok([read(sizes, &self.arrays[0])?, read(strides, &self.arrays[1])?])
    }

    /// Follows a change of the field `storage`, by which C took one reference from the tensor and gave it another.
    fn exchange(&mut self, new: Option<Arc<Storage>>) -> Result<()> {
        let (from, to) = (address_of(self.storage.as_ref()), address_of(new.as_ref()));
        for (storage, address, change) in [(&self.storage, from, 1), (&new, to, -1)] {
            if let Some(storage) = storage.as_ref().filter(|_| from != to) {
                // Scripts do this to pass a storage to another thread.
                storage.publish()?;
                registry::count(address, change)?;
            }
        }
        self.storage = new;
        Ok(())
    }

    fn named_storage(&self) -> Result<Option<Arc<Storage>>> {
        match (self.fields.storage != 0).then(|| registry::find(self.fields.storage)) {
            None => Ok(None),
            Some(Ok(Object::Storage(storage))) => Ok(Some(storage)),
            _ => Err(invalid!("storage is {:#x}, where there is none", self.fields.storage)),
        }
    }

    fn read_back(&mut self, header: &Tensor) -> Result<Option<Tensor>> {
        let ([sizes, strides], offset) = (self.dims()?, self.fields.offset);
        let same = |theirs: &[i64], ours: &[usize]| theirs.iter().map(|&n| n as usize).eq(ours.iter().copied());
        if same(sizes, header.sizes())
            && same(strides, header.strides())
            && (self.fields.storage, offset as usize) == (address_of(header.storage()), header.offset())
        {
            return Ok(None);
        }
        ensure!(sizes.iter().all(|&size| size > 0), "size is {sizes:?}");
        ensure!(strides.iter().all(|&stride| stride >= 0), "stride is {strides:?}");
        ensure!(offset >= 0, "storageOffset is {offset}");
        let [sizes, strides] = [sizes, strides].map(|dims| dims.iter().map(|&n| n as usize).collect::<Dims>());
        let (layout, storage) = (Layout::strided(&sizes, &strides)?, self.named_storage()?);
        let changed = match &storage {
            None if layout.is_empty() => Tensor::empty(header.kind()),
            None => return Err(invalid!("storage is NULL, and size is {}", layout.shape())),
            Some(storage) => {
                ensure!(storage.kind() == header.kind(), "storage is a {}Storage", storage.kind());
                let (end, len) = (offset as usize + layout.extent(), storage.len());
                ensure!(layout.is_empty() || end <= len, "it reaches element {end} of a storage that has {len}");
                Tensor::over(storage.clone(), offset as usize, layout)
            }
        };
        self.exchange(storage).map(|()| Some(changed))
    }
}

impl Mirror for TensorTwin {
    fn show(&self, header: &Tensor) {
        // SAFETY: the handle's lock is held.
        let State { fields, arrays, storage } = unsafe { &mut *self.0.get() };
        for (array, dims) in arrays.iter_mut().zip([header.sizes(), header.strides()]) {
            array.resize(array.len().max(dims.len()), 0);
            array.iter_mut().zip(dims).for_each(|(theirs, &ours)| *theirs = ours as i64);
        }
        [fields.sizes, fields.strides] = arrays.each_mut().map(|array| array.as_mut_ptr());
        (fields.rank, fields.offset) = (header.rank() as c_int, header.offset() as isize);
        *storage = header.storage().cloned();
        fields.storage = address_of(storage.as_ref());
    }

    fn read_back(&self, header: &Tensor) -> Result<Option<Tensor>> {
        // SAFETY: the handle's lock is held.
        let state = unsafe { &mut *self.0.get() };
        let changed = state.read_back(header);
        let changed = changed.map_err(|cause| invalid!("C left a {}Tensor inconsistent: {cause}", header.kind()))?;
        state.storage.as_deref().map_or(Ok(()), Storage::check_mirror).map(|()| changed)
    }
}

impl Drop for TensorTwin {
    fn drop(&mut self) {
        registry::remove(self.address());
        // A tensor that gave its storage away is not used again, so that is noticed only now.
        let state = self.0.get_mut();
        let _ = state.exchange(state.named_storage().unwrap_or_default());
    }
}
