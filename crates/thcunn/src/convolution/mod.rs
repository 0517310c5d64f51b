//! Chooses the algorithm for each convolution: our implicit GEMMs on tensor cores, a plan of cuDNN's, or im2col and GEMM.
//!
//! Where the best is not known beforehand, the first call with a new shape times the candidates on its own operands.
//! Choices are keyed by [`Task`]; when there are more than [`MOST_SHAPES`], all are forgotten.

mod direct;
mod explicit_gemm;
mod gemms;
mod implicit_gemm;
mod nhwc;
mod thin;
mod tiling;
mod tma;
mod tma_stages;
mod vetting;
mod wgrad;
mod windows;

use crate::Layers;
use crate::cudnn::{Cudnn, Plan, Task};
use gemms::Gemms;
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};
use th::context::{Precision, is_deterministic};
use th::ops::formulas::NEG;
use th::program::Program;
use th::{DType, Error, Result, Tensor, lock, ops};
use thin::Thin;
use thnn::convolution::{Geometry, MemoryFormat, OperandFormat, Pass, Problem, im2col_gemm, is_thin};

const MOST_SHAPES: usize = 1024;
/// Multiply-adds below which launches cost more than arithmetic, and cuDNN's start-up would never pay.
const LAUNCH_BOUND: usize = 1 << 23;
/// Below these, a card with fast tensor cores is done with our kernel before the host is through a call of cuDNN.
const HOST_BOUND: usize = 3 << 28;
/// How many of cuDNN's suggestions are timed, and how many runs of each.
const CANDIDATES: usize = 8;
const RUNS: usize = 6;

#[derive(Clone)]
enum Algorithm {
    ImplicitGemm,
    ExplicitGemm,
    Tma,
    Thin,
    Direct,
    Im2col,
    Cudnn(Arc<Plan>),
}

impl std::fmt::Display for Algorithm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::ImplicitGemm => "implicit GEMM",
            Self::ExplicitGemm => "explicit GEMM",
            Self::Tma => "TMA",
            Self::Thin => "thin",
            Self::Direct => "direct",
            Self::Im2col => "im2col",
            Self::Cudnn(_) => "cuDNN",
        })
    }
}

#[derive(Default)]
pub struct Algorithms {
    chosen: Mutex<FxHashMap<(Task, bool), Algorithm>>,
    tilings: tiling::Tilings,
    /// Opened at first need; `Some(None)` if there is no cuDNN.
    cudnn: Mutex<Option<Option<Cudnn>>>,
}

/// One pass, but for where its result goes.
#[derive(Clone, Copy)]
struct Job<'a> {
    layers: &'a Layers,
    pass: Pass,
    geometry: Geometry,
    /// As [`Problem::of`] takes them.
    reads: [&'a Tensor; 2],
    /// What it multiplies in.
    dtype: DType,
}

impl<'a> Job<'a> {
    /// An operand that is held in 16 bits brings the others along, unless that would put a gradient in halves.
    fn new(layers: &'a Layers, pass: Pass, geometry: Geometry, reads: [&'a Tensor; 2], result: DType) -> Self {
        let [first, second] = reads.map(Tensor::dtype);
        let dtype = match pass {
            Pass::Wgrad if first == second => first,
            Pass::Wgrad if Precision::current() == Precision::Bf16 => DType::BFloat16,
            Pass::Wgrad => DType::Float,
            _ if first.is_narrow() => first,
            _ => result,
        };
        Self { layers, pass, geometry, reads, dtype }
    }

    /// A card that has no TF32 computes in plain float, whatever the script allows.
    fn precision(&self) -> Precision {
        if self.layers.card.has_mma_sync() { Precision::current() } else { Precision::Fp32 }
    }

    fn is_exact(&self) -> bool {
        self.dtype == DType::Double || self.dtype == DType::Float && self.precision() == Precision::Fp32
    }

    /// For our kernels: the type, and the parts of each factor.
    fn arithmetic(&self) -> (DType, usize) {
        (self.dtype, 1 + usize::from(self.is_exact()))
    }

    fn gemms(&self, may_batch: bool) -> Result<Gemms> {
        Gemms::new(self.pass, &self.geometry, self.reads[1], may_batch)
    }

    fn thin(&self) -> Option<Thin> {
        Thin::of(self.layers, self.pass, self.geometry, self.dtype)
    }

    fn task(&self) -> Task {
        let is_nhwc = self.layers.card.has_tensor_cores() && !self.is_exact();
        let order = if is_nhwc { MemoryFormat::Nhwc } else { MemoryFormat::Nchw };
        Task::new(self.pass, self.geometry, self.dtype, order, self.precision())
    }

    /// The algorithm that is untimed, and needs no library but cuBLAS.
    fn fallback(&self) -> Algorithm {
        let can_do = windows::can_do(self.layers.card, &self.geometry, self.dtype);
        if can_do { Algorithm::ImplicitGemm } else { Algorithm::Im2col }
    }

    fn with_cudnn<R>(&self, work: impl FnOnce(&Cudnn) -> Result<R>) -> Result<Option<R>> {
        let open =
            || Cudnn::new(self.layers.gpu).inspect_err(|error| thc::log!("convolving without cuDNN: {error}")).ok();
        lock(&self.layers.algorithms.cudnn).get_or_insert_with(open).as_ref().map(work).transpose()
    }

    /// `false` unless the algorithm takes an epilogue, and its kernel for this one is ready.
    fn run_fused(&self, algorithm: &Algorithm, epilogue: &Program) -> Result<bool> {
        let (layers, source) = (self.layers, self.reads[0]);
        match algorithm {
            Algorithm::ExplicitGemm => self.explicit_gemm_fused(epilogue),
            _ if self.pass == Pass::Wgrad => Ok(false),
            Algorithm::ImplicitGemm => {
                let mut started = Ok(());
                layers
                    .first_convolution
                    .call_once(|| started = implicit_gemm::compile_commonest(layers, self.arithmetic()));
                started
                    .and_then(|()| implicit_gemm::run(layers, &self.gemms(true)?, source, self.arithmetic(), epilogue))
            }
            Algorithm::Tma => tma::run(layers, &self.gemms(false)?, source, self.dtype, epilogue),
            Algorithm::Thin => self.thin().expect("it was chosen").run(layers, self.reads, self.arithmetic(), epilogue),
            Algorithm::Direct => direct::run(layers, &self.geometry, self.reads, epilogue),
            _ => Ok(false),
        }
    }

    fn run(&self, algorithm: &Algorithm, result: &Tensor) -> Result<()> {
        let (layers, pass, problem) =
            (self.layers, self.pass, &Problem::of(self.pass, self.geometry, self.reads, result));
        match algorithm {
            Algorithm::Im2col => {
                let format = OperandFormat { dtype: self.dtype, order: MemoryFormat::Any, alignment: 1 };
                format.stage(pass, problem, |problem| im2col_gemm(layers, pass, problem))
            }
            Algorithm::Cudnn(plan) => self.with_cudnn(|cudnn| cudnn.execute(plan, problem)).map(drop),
            Algorithm::ExplicitGemm => self.explicit_gemm(result),
            _ if pass == Pass::Wgrad => wgrad::run(layers, problem, self.arithmetic()),
            _ => self.run_fused(algorithm, &Program::storing(&pass.in_epilogue_order(result)?.write()?)).map(drop),
        }
    }

    /// Whether TMA would fetch each of many tiles once for several taps, and so beat the implicit GEMM untimed.
    fn shares_tiles(&self) -> Result<bool> {
        let Geometry { axes, batch, .. } = self.geometry;
        let overlaps = self.pass != Pass::Wgrad && self.geometry.taps() > 1 && axes.iter().all(|axis| axis.stride == 1);
        let is_large = tma::fills_the_card(self.layers, batch * self.geometry.positions());
        Ok(overlaps && is_large && tma::stages(self.layers, &self.gemms(false)?, self.dtype).is_some())
    }

    /// `has_epilogue` says that a pointwise pass follows, which only our kernels save.
    fn algorithm(&self, has_epilogue: bool) -> Result<Algorithm> {
        let (card, fallback) = (self.layers.card, self.fallback());
        let is_ours = matches!(fallback, Algorithm::ImplicitGemm);
        if is_ours && self.geometry.is_weight_bound() {
            return Ok(Algorithm::ExplicitGemm);
        } else if direct::suits(self.pass, &self.geometry, self.reads[0]) {
            return Ok(Algorithm::Direct);
        } else if self.geometry.multiplies() < LAUNCH_BOUND {
            return Ok(fallback);
        } else if is_ours && self.thin().is_some() {
            return Ok(Algorithm::Thin);
        } else if !is_ours && is_thin(self.pass, &self.geometry) {
            return Ok(Algorithm::Im2col);
        } else if is_ours && card.has_fast_tensor_cores() && self.is_exact() {
            return Ok(fallback);
        } else if is_ours && card.has_fast_tensor_cores() && self.geometry.multiplies() < HOST_BOUND {
            return Ok(if self.shares_tiles()? { Algorithm::Tma } else { fallback });
        }
        let (key, chosen) = ((self.task(), is_deterministic()), &self.layers.algorithms.chosen);
        if let Some(known) = lock(chosen).get(&key) {
            return Ok(known.clone());
        }
        let Some(best) = thc::trace::paused(|| self.choose(&key.0, has_epilogue))? else { return Ok(fallback) };
        let mut chosen = lock(chosen);
        if chosen.len() >= MOST_SHAPES {
            chosen.clear();
        }
        Ok(chosen.entry(key).or_insert(best).clone())
    }

    /// `None` if this call's operands cannot tell.
    fn choose(&self, task: &Task, has_epilogue: bool) -> Result<Option<Algorithm>> {
        let plans = self
            .with_cudnn(|cudnn| cudnn.plans(task, CANDIDATES))
            .inspect_err(|error| thc::log!("no cuDNN plan: {error}"));
        let mut candidates: Vec<_> =
            plans.ok().flatten().into_iter().flatten().map(Arc::new).map(Algorithm::Cudnn).collect();
        let (sizes, device) = (self.geometry.result_sizes(self.pass), self.reads[0].device()?);
        let result = task.format().blank(&Tensor::new(self.dtype, device, &[1])?.restride(&sizes, &[0; 3])?)?;
        if self.dtype == DType::Float && self.is_exact() && !candidates.is_empty() {
            let vetted = self
                .vet(&mut candidates, &result)
                .inspect_err(|error| thc::log!("{task}, cannot check cuDNN against im2col: {error}"));
            if !vetted.unwrap_or(false) {
                return Ok(None);
            }
        }
        if is_deterministic() {
            // At fp32, only cards on which split factors seldom pay come this far.
            let own = if self.is_exact() { Algorithm::Im2col } else { self.fallback() };
            return Ok(candidates.into_iter().chain([own]).next());
        }
        candidates.push(self.fallback());
        if matches!(self.fallback(), Algorithm::ImplicitGemm) {
            let suits_tma = self.pass != Pass::Wgrad
                && !self.is_exact()
                && tma::stages(self.layers, &self.gemms(false)?, self.dtype).is_some();
            candidates.extend(
                suits_tma.then_some(Algorithm::Tma).into_iter().chain(self.is_exact().then_some(Algorithm::Im2col)),
            );
        }
        // On a copy of the weights, so that the cache keeps no loser's packing.
        let weights = self.reads[1].copied_if(self.pass != Pass::Wgrad)?;
        let job = Job { reads: [self.reads[0], &weights], ..*self };
        let time = |algorithm: &Algorithm| {
            let needs_pass = has_epilogue && matches!(algorithm, Algorithm::Cudnn(_) | Algorithm::Im2col);
            self.layers.gpu.time(RUNS, || {
                job.run(algorithm, &result)?;
                if needs_pass { ops::apply_mixed(&NEG, &result, &[&result], &[]) } else { Ok(()) }
            })
        };
        // A candidate that fails, as one that needs too much memory does, is passed over.
        let timed = |each| time(&each).inspect_err(|error: &Error| thc::log!("{each}: {error}")).ok().zip(Some(each));
        let timed: Vec<(f32, Algorithm)> = candidates.into_iter().filter_map(timed).collect();
        thc::log!("{task}, ms:{}", timed.iter().map(|(time, each)| format!(" {each} {time:.3}")).collect::<String>());
        Ok(timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, algorithm)| algorithm))
    }
}

pub fn run(layers: &Layers, pass: Pass, problem: &Problem) -> Result<()> {
    let result = problem.result(pass);
    let job = Job::new(layers, pass, problem.geometry, problem.reads(pass), result.dtype());
    let algorithm = job.algorithm(false)?;
    match (job.run(&algorithm, result), algorithm) {
        // A lack of memory passes, so a deterministic run must not take another algorithm for it.
        (Err(error @ Error::OutOfMemory { .. }), _) if is_deterministic() => Err(error),
        (Err(Error::OutOfMemory { .. }), algorithm) if !matches!(algorithm, Algorithm::Im2col) => {
            job.run(&Algorithm::Im2col, result)
        }
        (Err(error), Algorithm::Cudnn(_)) => {
            thc::log!("{}, without cuDNN: {error}", job.task());
            lock(&layers.algorithms.chosen).insert((job.task(), is_deterministic()), job.fallback());
            job.run(&job.fallback(), result)
        }
        (outcome, _) => outcome,
    }
}

pub fn run_fused(
    layers: &Layers,
    pass: Pass,
    geometry: Geometry,
    reads: [&Tensor; 2],
    epilogue: &Program,
) -> Result<bool> {
    let job = Job::new(layers, pass, geometry, reads, epilogue.steps[0].dtype);
    match job.run_fused(&job.algorithm(true)?, epilogue) {
        // By itself, it can fall back on an algorithm that needs less.
        Err(Error::OutOfMemory { .. }) if !is_deterministic() => Ok(false),
        outcome => outcome,
    }
}

/// A bias and a residual, for rows of 32.
#[cfg(test)]
fn sample_epilogue(dtype: DType) -> Program {
    use th::program::{Input, Step};
    let blank = |dtype| th::ViewMut::scratch(th::cpu::HOST, dtype, &[2, 32]).unwrap();
    let mut program = Program::storing(&blank(dtype));
    program.loads.extend([blank(DType::Float).restride(&[2, 32], &[0, 1]).unwrap().into(), blank(dtype).into()]);
    for nth in 0..2 {
        let inputs = std::array::from_fn(|input| if input == 0 { Input::Step(nth) } else { Input::Load(nth) });
        program.steps.push(Step { formula: &thnn::activation::BIAS, inputs, dtype });
    }
    program.stores[0].0 = 2;
    program
}
