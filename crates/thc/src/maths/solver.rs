//! Factorisations, on cuSOLVER. Matrices are contiguous and column-major.
#![allow(unsafe_code)]

use super::blas::int;
use crate::library::{Handle, Library, Once};
use crate::{Gpu, catalog};
use cudarc::cublas::sys::cudaDataType_t::{self, *};
use cudarc::driver::sys::CUstream;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use th::device::Solver;
use th::ops::linalg::Triangle;
use th::{Backend, DType, Error, Result, Tensor, View, ViewMut, lock};

/// A handle, or memory of whatever type a function takes.
type Raw = *mut c_void;

crate::api! {
    struct Api {
        fn cusolverDnCreate(*mut Raw) -> c_int;
        fn cusolverDnSetStream(Raw, CUstream) -> c_int;
        fn cusolverDnSgetrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnDgetrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnSgetrf(Raw, c_int, c_int, Raw, c_int, Raw, Raw, Raw) -> c_int;
        fn cusolverDnDgetrf(Raw, c_int, c_int, Raw, c_int, Raw, Raw, Raw) -> c_int;
        fn cusolverDnSgetrs(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDgetrs(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnSpotrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnDpotrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnSpotrf(Raw, c_int, c_int, Raw, c_int, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDpotrf(Raw, c_int, c_int, Raw, c_int, Raw, c_int, Raw) -> c_int;
        fn cusolverDnSpotrs(Raw, c_int, c_int, c_int, Raw, c_int, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDpotrs(Raw, c_int, c_int, c_int, Raw, c_int, Raw, c_int, Raw) -> c_int;
        fn cusolverDnSsyevd_bufferSize(Raw, c_int, c_int, c_int, Raw, c_int, Raw, *mut c_int) -> c_int;
        fn cusolverDnDsyevd_bufferSize(Raw, c_int, c_int, c_int, Raw, c_int, Raw, *mut c_int) -> c_int;
        fn cusolverDnSsyevd(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDsyevd(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnSgesvd_bufferSize(Raw, c_int, c_int, *mut c_int) -> c_int;
        fn cusolverDnDgesvd_bufferSize(Raw, c_int, c_int, *mut c_int) -> c_int;
        fn cusolverDnSgesvd(
            Raw, c_char, c_char, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw, c_int, Raw, c_int, Raw, Raw,
        ) -> c_int;
        fn cusolverDnDgesvd(
            Raw, c_char, c_char, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw, c_int, Raw, c_int, Raw, Raw,
        ) -> c_int;
        fn cusolverDnSgeqrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnDgeqrf_bufferSize(Raw, c_int, c_int, Raw, c_int, *mut c_int) -> c_int;
        fn cusolverDnSgeqrf(Raw, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDgeqrf(Raw, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnSorgqr_bufferSize(Raw, c_int, c_int, c_int, Raw, c_int, Raw, *mut c_int) -> c_int;
        fn cusolverDnDorgqr_bufferSize(Raw, c_int, c_int, c_int, Raw, c_int, Raw, *mut c_int) -> c_int;
        fn cusolverDnSorgqr(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
        fn cusolverDnDorgqr(Raw, c_int, c_int, c_int, Raw, c_int, Raw, Raw, c_int, Raw) -> c_int;
    }
}

type Type = cudaDataType_t;

crate::api! {
    /// What cuSOLVER has from CUDA 12.6 on.
    struct General {
        fn cusolverDnCreateParams(*mut Raw) -> c_int;
        fn cusolverDnDestroyParams(Raw) -> c_int;
        fn cusolverDnXgeev_bufferSize(
            Raw, Raw, c_int, c_int, i64, Type, Raw, i64, Type, Raw, Type, Raw, i64, Type, Raw, i64, Type,
            *mut usize, *mut usize,
        ) -> c_int;
        fn cusolverDnXgeev(
            Raw, Raw, c_int, c_int, i64, Type, Raw, i64, Type, Raw, Type, Raw, i64, Type, Raw, i64, Type,
            Raw, usize, Raw, usize, Raw,
        ) -> c_int;
    }
}

fn check(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Device(format!("cuSOLVER error {status}"))) }
}

fn at(view: &View) -> Raw {
    view.address() as Raw
}

fn rows_and_columns(matrix: &View) -> Result<(c_int, c_int)> {
    Ok((int(matrix.sizes()[0])?, int(matrix.sizes()[1])?))
}

/// `cublasFillMode_t`.
fn fill_mode(half: Triangle) -> c_int {
    (half == Triangle::Upper).into()
}

/// What one call needs: the stream's handle, and a place for the outcome.
struct SolverCall<'a> {
    gpu: &'a Gpu,
    api: &'static Api,
    general: Option<&'static General>,
    handle: Raw,
    dtype: DType,
    info: Raw,
}

/// Calls the function for the call's element type, with its handle.
macro_rules! typed {
    ($call:expr, $single:ident | $double:ident($($argument:expr),*)) => {{
        let function = if $call.dtype == DType::Float { $call.api.$single } else { $call.api.$double };
        // SAFETY: the contract sized the views, workspaces are as large as cuSOLVER asked, and the handle is locked.
        check(unsafe { function($call.handle, $($argument),*) })
    }};
}

impl SolverCall<'_> {
    /// A workspace of the length that `ask` writes, and that length.
    fn workspace(&self, ask: impl FnOnce(*mut c_int) -> Result<()>) -> Result<(ViewMut, c_int)> {
        let mut len = 0;
        ask(&raw mut len)?;
        Ok((self.gpu.scratch(self.dtype, &[len.max(1) as usize])?, len))
    }
}

impl Gpu {
    /// Runs `work` on floats like those of `a`, and gives LAPACK's `info`.
    fn solving(&self, a: &View, work: impl FnOnce(&SolverCall) -> Result<()>) -> Result<usize> {
        static API: Once<(Api, Option<General>)> = Once::new();
        let resolve = |library: &Library| Ok((Api::resolve(library)?, General::resolve(library).ok()));
        let (api, general) = API.get(|| catalog::CUSOLVER.find(resolve))?;
        let info = Tensor::new(DType::Int, self.forever()?, &[1])?;
        let stream = self.enter()?;
        let mut kept = lock(&stream.solver);
        let mut handle = kept.as_ref().map_or(null_mut(), |handle| handle.0);
        if handle.is_null() {
            // SAFETY: the stream's context is current.
            unsafe {
                self.start_library(|| check((api.cusolverDnCreate)(&mut handle)))
                    .and_then(|()| check((api.cusolverDnSetStream)(handle, stream.raw())))
            }?;
            *kept = Some(Handle(handle));
        }
        work(&SolverCall {
            gpu: self,
            api,
            general: general.as_ref(),
            handle,
            dtype: a.dtype(),
            info: info.write()?.address() as Raw,
        })?;
        Ok(info.item()? as usize)
    }
}

impl Solver for Gpu {
    fn gesv(&self, a: &ViewMut, b: &ViewMut) -> Result<usize> {
        let (n, columns) = rows_and_columns(b)?;
        let pivots = self.scratch(DType::Int, &[n as usize])?;
        let singular = self.solving(a, |s| {
            let (work, _) = s.workspace(|len| {
                typed!(s, cusolverDnSgetrf_bufferSize | cusolverDnDgetrf_bufferSize(n, n, at(a), n, len))
            })?;
            typed!(s, cusolverDnSgetrf | cusolverDnDgetrf(n, n, at(a), n, at(&work), at(&pivots), s.info))
        })?;
        if singular > 0 {
            return Ok(singular);
        }
        self.solving(a, |s| {
            typed!(s, cusolverDnSgetrs | cusolverDnDgetrs(0, n, columns, at(a), n, at(&pivots), at(b), n, s.info))
        })
    }

    fn potrf(&self, a: &ViewMut, half: Triangle) -> Result<usize> {
        let ((n, _), half) = (rows_and_columns(a)?, fill_mode(half));
        self.solving(a, |s| {
            let (work, len) = s.workspace(|len| {
                typed!(s, cusolverDnSpotrf_bufferSize | cusolverDnDpotrf_bufferSize(half, n, at(a), n, len))
            })?;
            typed!(s, cusolverDnSpotrf | cusolverDnDpotrf(half, n, at(a), n, at(&work), len, s.info))
        })
    }

    fn potrs(&self, factor: &View, b: &ViewMut, half: Triangle) -> Result<usize> {
        let ((n, columns), half) = (rows_and_columns(b)?, fill_mode(half));
        self.solving(b, |s| {
            typed!(s, cusolverDnSpotrs | cusolverDnDpotrs(half, n, columns, at(factor), n, at(b), n, s.info))
        })
    }

    fn syev(&self, a: &ViewMut, values: &ViewMut, half: Triangle, vectors: bool) -> Result<usize> {
        let ((n, _), half, job, w) = (rows_and_columns(a)?, fill_mode(half), vectors.into(), at(values));
        self.solving(a, |s| {
            let (work, len) = s.workspace(|len| {
                typed!(s, cusolverDnSsyevd_bufferSize | cusolverDnDsyevd_bufferSize(job, half, n, at(a), n, w, len))
            })?;
            typed!(s, cusolverDnSsyevd | cusolverDnDsyevd(job, half, n, at(a), n, w, at(&work), len, s.info))
        })
    }

    #[rustfmt::skip] // The long calls read best by operand.
    fn geev(&self, a: &ViewMut, values: &ViewMut, vectors: Option<&ViewMut>) -> Result<usize> {
        let (n, job, right) = (a.sizes()[0] as i64, vectors.is_some().into(), vectors.map_or(null_mut(), |view| at(view)));
        let (real, complex) = if a.dtype() == DType::Float { (CUDA_R_32F, CUDA_C_32F) } else { (CUDA_R_64F, CUDA_C_64F) };
        self.solving(a, |s| {
            let api = s.general.ok_or_else(|| self.lacks("with a cuSOLVER before CUDA 12.6, eig"))?;
            let (mut params, mut on_card, mut on_host) = (null_mut(), 0, 0);
            // SAFETY: as in `typed!`. The host's workspace outlives the work, since the stream is drained.
            unsafe {
                check((api.cusolverDnCreateParams)(&mut params))?;
                let outcome = check((api.cusolverDnXgeev_bufferSize)(
                    s.handle, params, 0, job, n, real, at(a), n, complex, at(values),
                    real, null_mut(), n, real, right, n, real, &mut on_card, &mut on_host,
                )).and_then(|()| {
                    let (card, host) = (self.allocate(on_card)?, th::cpu::HOST.allocate(on_host)?);
                    check((api.cusolverDnXgeev)(
                        s.handle, params, 0, job, n, real, at(a), n, complex, at(values),
                        real, null_mut(), n, real, right, n, real,
                        card.address() as Raw, on_card, host.address() as Raw, on_host, s.info,
                    )).and(self.drain())
                });
                (api.cusolverDnDestroyParams)(params);
                outcome
            }
        })
    }

    fn gesvd(&self, a: &ViewMut, u: &ViewMut, values: &ViewMut, vt: &ViewMut) -> Result<usize> {
        let ((m, n), values, u_at, vt) = (rows_and_columns(a)?, at(values), at(u), at(vt));
        let job = if u.sizes()[1] == u.sizes()[0] { b'A' } else { b'S' } as c_char;
        self.solving(a, |s| {
            let (work, len) =
                s.workspace(|len| typed!(s, cusolverDnSgesvd_bufferSize | cusolverDnDgesvd_bufferSize(m, n, len)))?;
            typed!(
                s,
                cusolverDnSgesvd
                    | cusolverDnDgesvd(
                        job,
                        job,
                        m,
                        n,
                        at(a),
                        m,
                        values,
                        u_at,
                        m,
                        vt,
                        n,
                        at(&work),
                        len,
                        null_mut(),
                        s.info
                    )
            )
        })
    }

    fn geqrf(&self, a: &ViewMut, scales: &ViewMut) -> Result<usize> {
        let (m, n) = rows_and_columns(a)?;
        self.solving(a, |s| {
            let (work, len) = s.workspace(|len| {
                typed!(s, cusolverDnSgeqrf_bufferSize | cusolverDnDgeqrf_bufferSize(m, n, at(a), m, len))
            })?;
            typed!(s, cusolverDnSgeqrf | cusolverDnDgeqrf(m, n, at(a), m, at(scales), at(&work), len, s.info))
        })
    }

    fn orgqr(&self, q: &ViewMut, scales: &View) -> Result<usize> {
        let ((m, n), scales) = (rows_and_columns(q)?, at(scales));
        self.solving(q, |s| {
            let (work, len) = s.workspace(|len| {
                typed!(s, cusolverDnSorgqr_bufferSize | cusolverDnDorgqr_bufferSize(m, n, n, at(q), m, scales, len))
            })?;
            typed!(s, cusolverDnSorgqr | cusolverDnDorgqr(m, n, n, at(q), m, scales, at(&work), len, s.info))
        })
    }
}
