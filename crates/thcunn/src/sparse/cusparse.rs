//! `cusparseSpMM`, with descriptors and a workspace that outlast the call.
//!
//! A [`Plan`] is keyed by its [`Task`] and its stream, and a card keeps the [`MOST_PLANS`] that were used last. It owns
//! the lists of its sparse matrix, since CUDA 11.0 cannot point a descriptor at others.
//!
//! The matrix is in coordinate form, for `CUSPARSE_SPMM_COO_ALG2`: the one algorithm that gives the same bits on every
//! run in every release. `CUSPARSE_SPMM_CSR_ALG3` came in CUDA 11.2, and does not repeat before 13.1.
#![allow(unsafe_code)]

use cudarc::driver::sys::CUstream;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;
use th::ops::MatrixOrder;
use th::{DType, Error, Result, Tensor, View, ViewMut, lock};
use thc::Gpu;
use thc::library::{Handle, Once, Owned};

const MOST_PLANS: usize = 8;

// From cusparse.h and library_types.h.
const INDEX_32I: c_int = 2;
const BASE_ZERO: c_int = 0;
const ORDER_COL: c_int = 1;
const ORDER_ROW: c_int = 2;
const MAJOR_VERSION: c_int = 0;
const NON_TRANSPOSE: c_int = 0;
const TRANSPOSE: c_int = 1;
const SPMM_COO_ALG2: c_int = 2;
const R_32F: c_int = 0;
const R_64F: c_int = 1;

type Opaque = *mut c_void;

thc::api! {
    struct Api {
        fn cusparseGetProperty(c_int, *mut c_int) -> c_int;
        fn cusparseCreate(*mut Opaque) -> c_int;
        fn cusparseSetStream(Opaque, CUstream) -> c_int;
        fn cusparseCreateCoo(*mut Opaque, i64, i64, i64, Opaque, Opaque, Opaque, c_int, c_int, c_int) -> c_int;
        fn cusparseDestroySpMat(Opaque) -> c_int;
        fn cusparseCreateDnMat(*mut Opaque, i64, i64, i64, Opaque, c_int, c_int) -> c_int;
        fn cusparseDnMatSetValues(Opaque, Opaque) -> c_int;
        fn cusparseDestroyDnMat(Opaque) -> c_int;
        fn cusparseSpMM_bufferSize(
            Opaque, c_int, c_int, *const c_void, Opaque, Opaque, *const c_void, Opaque, c_int, c_int, *mut usize,
        ) -> c_int;
        fn cusparseSpMM(
            Opaque, c_int, c_int, *const c_void, Opaque, Opaque, *const c_void, Opaque, c_int, c_int, Opaque,
        ) -> c_int;
    }
}

fn api() -> Result<&'static Api> {
    static API: Once<Api> = Once::new();
    API.get(|| thc::catalog::CUSPARSE.find(Api::resolve))
}

fn check(function: &str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Device(format!("cuSPARSE error {status} in {function}"))) }
}

/// The sizes of `product = matrix * dense`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task {
    pub dtype: DType,
    /// The matrix's entries.
    pub room: usize,
    /// Its rows, without and with those that hold only filler.
    pub rows: usize,
    pub all_rows: usize,
    /// The dense factor's rows and columns, and how they lie in memory.
    pub inner: usize,
    pub columns: usize,
    pub dense: MatrixOrder,
}

/// The rows, columns and values of a sparse matrix's entries.
pub struct Matrix([Tensor; 3]);

impl Matrix {
    pub fn write(&self) -> Result<[ViewMut; 3]> {
        Ok([self.0[0].write()?, self.0[1].write()?, self.0[2].write()?])
    }
}

fn descriptor(
    name: &str,
    destroy: unsafe extern "C" fn(Opaque) -> c_int,
    create: impl FnOnce(*mut Opaque) -> c_int,
) -> Result<Owned> {
    // SAFETY: callers give the counterpart of `create`.
    unsafe { Owned::new(destroy, |raw| check(name, create(raw))) }
}

pub struct Plan {
    task: Task,
    stream: usize,
    operation: c_int,
    handle: Handle<c_void>,
    matrix: Matrix,
    /// Of the matrix, the dense factor and the product.
    descriptors: [Owned; 3],
    workspace: Tensor,
}

impl Task {
    fn data_type(&self) -> c_int {
        if self.dtype == DType::Double { R_64F } else { R_32F }
    }

    /// The order of both dense descriptors, and the operation on the factor. Early releases of CUDA 11 take only
    /// columns, so before 12 a factor that lies by rows is a transposed one.
    fn order_and_operation(&self) -> Result<(c_int, c_int)> {
        let mut version = 0;
        // SAFETY: the call writes only to its argument.
        check("cusparseGetProperty", unsafe { (api()?.cusparseGetProperty)(MAJOR_VERSION, &mut version) })?;
        Ok(match self.dense {
            MatrixOrder::Columns(_) => (ORDER_COL, NON_TRANSPOSE),
            MatrixOrder::Rows(_) if version < 12 => (ORDER_COL, TRANSPOSE),
            MatrixOrder::Rows(_) => (ORDER_ROW, NON_TRANSPOSE),
        })
    }

    /// Room for the product, contiguous in the order that cuSPARSE will write it.
    pub fn new_product(&self, gpu: &'static Gpu) -> Result<Tensor> {
        match self.order_and_operation()?.0 {
            ORDER_ROW => Tensor::new(self.dtype, gpu, &[self.all_rows, self.columns]),
            _ => Tensor::new(self.dtype, gpu, &[self.columns, self.all_rows])?.transpose(0, 1),
        }
    }

    /// 1 and 0, in the task's type.
    fn scales(&self) -> [*const c_void; 2] {
        static SINGLES: [f32; 2] = [1.0, 0.0];
        static DOUBLES: [f64; 2] = [1.0, 0.0];
        let double = self.dtype == DType::Double;
        [0, 1].map(|i| if double { (&raw const DOUBLES[i]).cast() } else { (&raw const SINGLES[i]).cast() })
    }
}

impl Plan {
    fn new(gpu: &'static Gpu, handle: Opaque, task: Task, dense: &View, product: &View) -> Result<Self> {
        let (api, kind, (order, operation)) = (api()?, task.data_type(), task.order_and_operation()?);
        let (MatrixOrder::Rows(step) | MatrixOrder::Columns(step)) = task.dense;
        let list = |dtype| Tensor::new(dtype, gpu, &[task.room]);
        let matrix = Matrix([list(DType::Int)?, list(DType::Int)?, list(task.dtype)?]);
        let [rows, columns, values] = matrix.write()?.map(|view| view.address() as Opaque);
        let [room, height, inner, width] = [task.room, task.all_rows, task.inner, task.columns].map(|size| size as i64);
        let dense_matrix = |view: &View, (rows, columns), step: i64| {
            // SAFETY: the call only records its arguments.
            descriptor("cusparseCreateDnMat", api.cusparseDestroyDnMat, |raw| unsafe {
                (api.cusparseCreateDnMat)(raw, rows, columns, step, view.address() as Opaque, kind, order)
            })
        };
        let descriptors = [
            // SAFETY: as above. The lists stay where they are, since nothing resizes them.
            descriptor("cusparseCreateCoo", api.cusparseDestroySpMat, |raw| unsafe {
                (api.cusparseCreateCoo)(raw, height, inner, room, rows, columns, values, INDEX_32I, BASE_ZERO, kind)
            })?,
            dense_matrix(dense, if operation == TRANSPOSE { (width, inner) } else { (inner, width) }, step as i64)?,
            dense_matrix(product, (height, width), if order == ORDER_ROW { width } else { height })?,
        ];
        let ([a, b, c], [one, zero], mut bytes) = (descriptors.each_ref().map(Owned::raw), task.scales(), 0);
        // SAFETY: the descriptors are alive, and the size depends on their sizes alone.
        check("cusparseSpMM_bufferSize", unsafe {
            let ask = api.cusparseSpMM_bufferSize;
            ask(handle, NON_TRANSPOSE, operation, one, a, b, zero, c, kind, SPMM_COO_ALG2, &mut bytes)
        })?;
        thc::log!("planning cusparseSpMM of {height}x{inner} by {inner}x{width}, with a workspace of {bytes} bytes");
        let workspace = Tensor::new(DType::Byte, gpu, &[bytes.max(1)])?;
        Ok(Self {
            task,
            operation,
            stream: thc::stream::current(),
            handle: Handle(handle),
            matrix,
            descriptors,
            workspace,
        })
    }

    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// The tensors have the sizes and strides of the task, and the matrix has been filled.
    pub fn multiply(&self, product: &Tensor, dense: &Tensor) -> Result<()> {
        let (api, task) = (api()?, &self.task);
        assert!(dense.sizes() == [task.inner, task.columns] && product.sizes() == [task.all_rows, task.columns]);
        let (dense, product, workspace) = (dense.read()?, product.write()?, self.workspace.write()?);
        let ([a, b, c], [one, zero]) = (self.descriptors.each_ref().map(Owned::raw), task.scales());
        let (handle, kind, workspace) = (self.handle.0, task.data_type(), workspace.address() as Opaque);
        // SAFETY: the descriptors now describe the views, and the handle is locked while a plan is lent.
        unsafe {
            check("cusparseDnMatSetValues", (api.cusparseDnMatSetValues)(b, dense.address() as Opaque))?;
            check("cusparseDnMatSetValues", (api.cusparseDnMatSetValues)(c, product.address() as Opaque))?;
            let run = api.cusparseSpMM;
            check(
                "cusparseSpMM",
                run(handle, NON_TRANSPOSE, self.operation, one, a, b, zero, c, kind, SPMM_COO_ALG2, workspace),
            )
        }
    }
}

/// A card's handle, made at first use, and its plans, the last used last.
#[derive(Default)]
pub struct Products(Mutex<(Option<Handle<c_void>>, Vec<Plan>)>);

impl Products {
    /// Lends the task's plan, on the current stream. A new one is first pointed at `dense` and `product`.
    pub fn with(
        &self,
        gpu: &'static Gpu,
        task: Task,
        dense: &Tensor,
        product: &Tensor,
        work: impl FnOnce(&Plan) -> Result<()>,
    ) -> Result<()> {
        let (dense, product) = (dense.read()?, product.read()?);
        let (api, stream, (handle, plans)) = (api()?, gpu.enter()?, &mut *lock(&self.0));
        let mut raw = handle.as_ref().map_or(null_mut(), |handle| handle.0);
        // SAFETY: the handle is this card's, and is locked.
        unsafe {
            if raw.is_null() {
                gpu.start_library(|| check("cusparseCreate", (api.cusparseCreate)(&mut raw)))?;
                *handle = Some(Handle(raw));
            }
            check("cusparseSetStream", (api.cusparseSetStream)(raw, stream.raw()))?;
        }
        let plan = match plans.iter().position(|plan| (plan.task, plan.stream) == (task, stream.number())) {
            Some(known) => plans.remove(known),
            None => Plan::new(gpu, raw, task, &dense, &product).inspect_err(|_| plans.clear())?,
        };
        plans.drain(..plans.len().saturating_sub(MOST_PLANS - 1));
        plans.push(plan);
        work(&plans[plans.len() - 1])
    }
}
