//! cuDNN's graph API, which versions 8 and 9 share: descriptors with typed attributes.
#![allow(unsafe_code)]

use cudarc::cudnn::sys::{cudnnBackendAttributeType_t::*, *};
use std::ffi::{c_char, c_int, c_void};
use th::{Error, Result};
use thc::library::{Handle, Once, text};

pub type Name = cudnnBackendAttributeName_t;

thc::api! {
    pub struct Api {
        fn cudnnGetErrorString(c_int) -> *const c_char;
        fn cudnnCreate(*mut cudnnHandle_t) -> c_int;
        fn cudnnSetStream(cudnnHandle_t, cudarc::driver::sys::CUstream) -> c_int;
        fn cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t, *mut cudnnBackendDescriptor_t) -> c_int;
        fn cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t) -> c_int;
        fn cudnnBackendSetAttribute(
            cudnnBackendDescriptor_t, Name, cudnnBackendAttributeType_t, i64, *const c_void,
        ) -> c_int;
        fn cudnnBackendGetAttribute(
            cudnnBackendDescriptor_t, Name, cudnnBackendAttributeType_t, i64, *mut i64, *mut c_void,
        ) -> c_int;
        fn cudnnBackendFinalize(cudnnBackendDescriptor_t) -> c_int;
        fn cudnnBackendExecute(cudnnHandle_t, cudnnBackendDescriptor_t, cudnnBackendDescriptor_t) -> c_int;
    }
}

impl Api {
    pub fn get() -> Result<&'static Self> {
        static API: Once<Api> = Once::new();
        API.get(|| thc::catalog::CUDNN.find(Self::resolve))
    }

    pub fn check(&self, doing: impl std::fmt::Debug, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: cuDNN returns a static string for any status.
        Err(Error::Device(format!("{} in {doing:?}", unsafe { text((self.cudnnGetErrorString)(status)) })))
    }
}

/// The value of an attribute.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integers(&'a [i64]),
    Float(f32),
    Double(f64),
    Addresses(&'a [usize]),
    DataType(cudnnDataType_t),
    Mode(cudnnConvolutionMode_t),
    Heuristic(cudnnBackendHeurMode_t),
    Handle(Handle<cudnnContext>),
    Descriptor(&'a Descriptor),
}

impl Value<'_> {
    fn raw(&self) -> (cudnnBackendAttributeType_t, usize, *const c_void) {
        fn one<T>(kind: cudnnBackendAttributeType_t, value: &T) -> (cudnnBackendAttributeType_t, usize, *const c_void) {
            (kind, 1, std::ptr::from_ref(value).cast())
        }
        match self {
            Self::Integers(values) => (CUDNN_TYPE_INT64, values.len(), values.as_ptr().cast()),
            Self::Addresses(values) => (CUDNN_TYPE_VOID_PTR, values.len(), values.as_ptr().cast()),
            Self::Float(value) => one(CUDNN_TYPE_FLOAT, value),
            Self::Double(value) => one(CUDNN_TYPE_DOUBLE, value),
            Self::DataType(value) => one(CUDNN_TYPE_DATA_TYPE, value),
            Self::Mode(value) => one(CUDNN_TYPE_CONVOLUTION_MODE, value),
            Self::Heuristic(value) => one(CUDNN_TYPE_HEUR_MODE, value),
            Self::Handle(handle) => one(CUDNN_TYPE_HANDLE, &handle.0),
            Self::Descriptor(descriptor) => one(CUDNN_TYPE_BACKEND_DESCRIPTOR, &descriptor.raw.0),
        }
    }
}

/// A descriptor that refers to others must not outlive them.
pub struct Descriptor {
    api: &'static Api,
    pub raw: Handle<c_void>,
}

impl Descriptor {
    fn blank(kind: cudnnBackendDescriptorType_t) -> Result<Self> {
        let (api, mut raw) = (Api::get()?, std::ptr::null_mut());
        // SAFETY: the call writes only to its argument.
        api.check(kind, unsafe { (api.cudnnBackendCreateDescriptor)(kind, &mut raw) })?;
        Ok(Self { api, raw: Handle(raw) })
    }

    pub fn new(kind: cudnnBackendDescriptorType_t, attributes: &[(Name, Value)]) -> Result<Self> {
        let made = Self::blank(kind)?;
        let Self { api, raw } = &made;
        for (name, value) in attributes {
            let (of, count, values) = value.raw();
            // SAFETY: `values` points at `count` elements of the type given, which cuDNN copies.
            api.check(name, unsafe { (api.cudnnBackendSetAttribute)(raw.0, *name, of, count as i64, values) })?;
        }
        // SAFETY: the descriptor is alive.
        api.check(kind, unsafe { (api.cudnnBackendFinalize)(raw.0) })?;
        Ok(made)
    }

    /// Fills the first of `values`, and says how many.
    ///
    /// # Safety
    /// `T` is the C type for `of`.
    unsafe fn get<T>(&self, name: Name, of: cudnnBackendAttributeType_t, values: &mut [T]) -> Result<usize> {
        let (mut count, room, values) = (0, values.len() as i64, values.as_mut_ptr().cast());
        // SAFETY: cuDNN writes at most `room` elements.
        let status = unsafe { (self.api.cudnnBackendGetAttribute)(self.raw.0, name, of, room, &mut count, values) };
        self.api.check(name, status).map(|()| count.min(room) as usize)
    }

    pub fn integer(&self, name: Name) -> Result<i64> {
        let mut value = [0i64];
        // SAFETY: the types agree.
        unsafe { self.get(name, CUDNN_TYPE_INT64, &mut value) }.map(|_| value[0])
    }

    /// An attribute that is a list of enum values.
    pub fn notes(&self, name: Name, of: cudnnBackendAttributeType_t) -> Result<Vec<u32>> {
        assert!(matches!(of, CUDNN_TYPE_NUMERICAL_NOTE | CUDNN_TYPE_BEHAVIOR_NOTE));
        let mut notes = [0u32; 32];
        // SAFETY: both kinds of note are C enums.
        unsafe { self.get(name, of, &mut notes) }.map(|count| notes[..count].to_vec())
    }

    /// An attribute that is a list of descriptors, up to `most`.
    pub fn children(&self, name: Name, kind: cudnnBackendDescriptorType_t, most: usize) -> Result<Vec<Self>> {
        let mut children = (0..most).map(|_| Self::blank(kind)).collect::<Result<Vec<_>>>()?;
        let mut handles: Vec<_> = children.iter().map(|child| child.raw.0).collect();
        // SAFETY: cuDNN fills in the descriptors that it is given.
        children.truncate(unsafe { self.get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, &mut handles) }?);
        Ok(children)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor was made in `blank`, and is destroyed only here.
        unsafe { (self.api.cudnnBackendDestroyDescriptor)(self.raw.0) };
    }
}
