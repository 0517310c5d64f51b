//! Chooses how a card runs each convolution: by our own kernels for tensor [`mma`], by a plan of cuDNN's, or lowered to matrix products.
//!
//! Where the best is not known beforehand, the first call with a new shape times the candidates on its own operands.
//! Choices are keyed by [`Task`]; when there are more than [`MOST_SHAPES`], all are forgotten.

mod gemms;
mod halo_tiles;
mod mma;
mod tma_stages;
mod wgmma;

use crate::Layers;
use crate::cudnn::{Cudnn, Plan, Task};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use th::deferral::{self, Slope};
use th::device::{Precision, is_deterministic};
use th::{DType, Error, Result, lock, ops};
use thnn::convolution::{Epilogue, MemoryFormat, OperandFormat, Pass, Problem, im2col_gemm, is_thin};
use thnn::linear::Dense;

const MOST_SHAPES: usize = 1024;
/// Multiply-adds below which launches cost more than arithmetic, and cuDNN's start-up would never pay.
const LAUNCH_BOUND_MACS: usize = 1 << 23;
/// How many of cuDNN's fused suggestions are timed, and of its plain ones, and how many runs of each.
const CANDIDATES: usize = 8;
const RUNS: usize = 3;
/// A linear layer's rows, inputs and results from which our kernel repays its packing, and fills a card.
const LARGE_DENSE: [usize; 3] = [1024, 256, 1 << 21];
/// How near to the lowered algorithm's a plan's weight gradient must be at fp32: half of that mode's bound.
const AGREEMENT: f64 = 5e-6;

enum Algorithm {
    Mma,
    Im2col,
    Cudnn(Box<Plan>),
}

#[derive(Default)]
pub struct Algorithms(Mutex<Chosen>);

#[derive(Default)]
struct Chosen {
    algorithms: FxHashMap<(Task, bool), Algorithm>,
    /// Opened at first need; `Some(None)` if there is no cuDNN.
    cudnn: Option<Option<Cudnn>>,
}

/// One call.
struct Job<'a> {
    layers: &'a Layers,
    pass: Pass,
    problem: &'a Problem<'a>,
    epilogue: Epilogue<'a>,
}

impl Job<'_> {
    /// What libraries are to compute in. An operand that is hidden as halves brings the others along.
    fn dtype(&self) -> DType {
        let Problem { x, w, y, .. } = self.problem;
        let narrow = self.pass != Pass::Wgrad && [x, y].iter().any(|side| side.dtype() == DType::Half);
        if narrow { DType::Half } else { w.dtype() }
    }

    fn is_exact(&self) -> bool {
        self.dtype() == DType::Double || self.dtype() == DType::Float && Precision::current() == Precision::Fp32
    }

    fn mma(&self) -> Result<()> {
        mma::run(self.layers, self.pass, self.problem, self.epilogue)
    }

    fn im2col_gemm(&self) -> Result<()> {
        let format = OperandFormat { dtype: self.dtype(), order: MemoryFormat::Any, alignment: 1 };
        format.stage(self.pass, self.problem, |problem| im2col_gemm(self.layers, self.pass, problem))?;
        self.epilogue.apply(self.problem.result(self.pass))
    }

    fn task(&self) -> Task {
        let channels_last = self.layers.card.has_tensor_cores() && !self.is_exact() && !th::plain();
        let order = if channels_last { MemoryFormat::Nhwc } else { MemoryFormat::Nchw };
        Task::new(self.pass, self.problem.geometry, self.dtype(), order, self.epilogue)
    }

    fn follow(&self, algorithm: &Algorithm, cudnn: &Cudnn) -> Result<()> {
        match algorithm {
            Algorithm::Mma => self.mma(),
            Algorithm::Im2col => self.im2col_gemm(),
            Algorithm::Cudnn(plan) => cudnn.execute(plan, self.problem, self.epilogue),
        }
    }

    /// `None` if this call's operands cannot tell.
    fn choose(&self, task: &Task, cudnn: &Cudnn, mma: bool) -> Result<Option<Algorithm>> {
        let plans = cudnn.plans(task, CANDIDATES).inspect_err(|error| thc::log!("no cuDNN plan: {error}"));
        let mut candidates: Vec<_> =
            plans.unwrap_or_default().into_iter().map(Box::new).map(Algorithm::Cudnn).collect();
        if task.strains_accuracy() {
            self.im2col_gemm()?;
            let reference = self.problem.w.duplicate()?;
            let allowed = AGREEMENT * ops::norm(&reference, 2.0)?;
            if !allowed.is_normal() {
                return Ok(None);
            }
            let distance = |algorithm: &Algorithm| {
                self.follow(algorithm, cudnn).and_then(|()| ops::dist(self.problem.w, &reference, 2.0))
            };
            candidates.retain(|algorithm| distance(algorithm).is_ok_and(|distance| distance <= allowed));
        }
        candidates.extend(mma.then_some(Algorithm::Mma));
        candidates.push(Algorithm::Im2col);
        if is_deterministic() {
            return Ok(candidates.into_iter().next());
        }
        let time = |algorithm: &Algorithm| {
            self.follow(algorithm, cudnn)?;
            Ok(self.layers.gpu.time(|| (0..RUNS).try_for_each(|_| self.follow(algorithm, cudnn)))? / RUNS as f32)
        };
        // A candidate that fails, as one that needs too much memory does, is passed over.
        let timed = |algorithm| {
            time(&algorithm).inspect_err(|error: &Error| thc::log!("{algorithm}: {error}")).ok().zip(Some(algorithm))
        };
        let timed: Vec<(f32, Algorithm)> = candidates.into_iter().filter_map(timed).collect();
        thc::log!(
            "{task}, ms:{}",
            timed.iter().map(|(time, algorithm)| format!(" {algorithm} {time:.3}")).collect::<String>()
        );
        Ok(timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, algorithm)| algorithm))
    }
}

impl std::fmt::Display for Algorithm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Mma => "ours",
            Self::Im2col => "im2col_gemm",
            Self::Cudnn(plan) if plan.is_fused() => "fused",
            Self::Cudnn(_) => "cuDNN",
        })
    }
}

pub fn run(layers: &Layers, pass: Pass, problem: &Problem, epilogue: Epilogue) -> Result<()> {
    // A waiting convolution comes here too, and must not do so while the algorithms are locked.
    deferral::flush()?;
    let (job, geometry) = (Job { layers, pass, problem, epilogue }, &problem.geometry);
    let mma = !th::plain() && mma::can_do(layers, problem);
    let launch_bound = problem.y.len().saturating_mul(geometry.inputs * geometry.taps()) < LAUNCH_BOUND_MACS;
    let sure_of_mma = mma && (launch_bound || job.is_exact() && layers.card.has_fast_tensor_cores());
    if !launch_bound && is_thin(pass, geometry) {
        return job.im2col_gemm();
    } else if sure_of_mma {
        return job.mma();
    } else if launch_bound {
        return job.im2col_gemm();
    }
    let Chosen { algorithms, cudnn } = &mut *lock(&layers.algorithms.0);
    let open = || Cudnn::new(layers.gpu).inspect_err(|error| thc::log!("convolving without cuDNN: {error}")).ok();
    let Some(cudnn) = cudnn.get_or_insert_with(open) else {
        return if mma { job.mma() } else { job.im2col_gemm() };
    };
    let key = (job.task(), is_deterministic());
    if !algorithms.contains_key(&key) {
        let Some(algorithm) = job.choose(&key.0, cudnn, mma)? else { return job.im2col_gemm() };
        if algorithms.len() >= MOST_SHAPES {
            algorithms.clear();
        }
        algorithms.insert(key, algorithm);
    }
    match &algorithms[&key] {
        Algorithm::Mma if !mma => job.im2col_gemm(),
        algorithm => match job.follow(algorithm, cudnn) {
            Err(Error::OutOfMemory { .. }) if !is_deterministic() => job.im2col_gemm(),
            outcome => outcome,
        },
    }
}

/// Our kernel takes the bias and the activation along, but only at fp32 does it multiply faster than cuBLAS.
pub fn run_dense(layers: &Layers, dense: &Dense, slope: Slope) -> Result<()> {
    let sizes = [dense.x.size(0)?, dense.x.size(1)?, dense.out.len()];
    let large = sizes.iter().zip(LARGE_DENSE).all(|(&size, least)| size >= least);
    let exact = || dense.x.dtype() == DType::Float && Precision::current() == Precision::Fp32;
    if !(large && exact() && layers.card.has_fast_tensor_cores() && dense.x.is_contiguous()) {
        return dense.by_product(slope);
    }
    dense.as_convolution(slope, |problem, epilogue| match mma::can_do(layers, problem) {
        true => mma::run(layers, Pass::Fprop, problem, epilogue),
        false => dense.by_product(slope),
    })
}
