//! Chooses how a card runs each convolution: by our own kernels for tensor [`cores`], by a plan of cuDNN's, or lowered to matrix products.
//!
//! Where the best is not known beforehand, the first call with a new shape times the candidates on its own operands.
//! Choices are keyed by [`Task`]; when there are more than [`MOST_ROUTES`], all are forgotten.

mod boxes;
mod cores;
mod products;
mod strips;
mod warpgroups;

use crate::Layers;
use crate::cudnn::{Plan, Session, Task};
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use th::deferral::{self, Slope};
use th::device::{Precision, is_deterministic};
use th::{DType, Error, Result, lock, ops};
use thnn::convolution::{Epilogue, Form, Order, Pass, Problem, is_thin, lowered};
use thnn::linear::Dense;

const MOST_ROUTES: usize = 1024;
/// Multiply-adds below which launches cost more than arithmetic, and cuDNN's start-up would never pay.
const SMALL: usize = 1 << 23;
/// How many of cuDNN's fused suggestions are timed, and of its plain ones, and how many runs of each.
const CANDIDATES: usize = 8;
const RUNS: usize = 3;
/// A linear layer's rows, inputs and results from which our kernel repays its packing, and fills a card.
const LARGE_DENSE: [usize; 3] = [1024, 256, 1 << 21];
/// How near to the lowered route's a plan's weight gradient must be at fp32: half of that mode's bound.
const AGREEMENT: f64 = 5e-6;

enum Route {
    Cores,
    Lowered,
    Cudnn(Box<Plan>),
}

#[derive(Default)]
pub struct Routes(Mutex<Chosen>);

#[derive(Default)]
struct Chosen {
    routes: FxHashMap<(Task, bool), Route>,
    /// Opened at first need; `Some(None)` if there is no cuDNN.
    session: Option<Option<Session>>,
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
        let narrow = self.pass != Pass::Weights && [x, y].iter().any(|side| side.dtype() == DType::Half);
        if narrow { DType::Half } else { w.dtype() }
    }

    fn is_exact(&self) -> bool {
        self.dtype() == DType::Double || self.dtype() == DType::Float && Precision::current() == Precision::Fp32
    }

    fn cores(&self) -> Result<()> {
        cores::run(self.layers, self.pass, self.problem, self.epilogue)
    }

    fn lowered(&self) -> Result<()> {
        let form = Form { dtype: self.dtype(), order: Order::Any, alignment: 1 };
        form.stage(self.pass, self.problem, |problem| lowered(self.layers, self.pass, problem))?;
        self.epilogue.apply(self.problem.result(self.pass))
    }

    fn task(&self) -> Task {
        let channels_last = self.layers.card.has_tensor_cores() && !self.is_exact() && !th::plain();
        let order = if channels_last { Order::ChannelsLast } else { Order::Planar };
        Task::new(self.pass, self.problem.geometry, self.dtype(), order, self.epilogue)
    }

    fn follow(&self, route: &Route, session: &Session) -> Result<()> {
        match route {
            Route::Cores => self.cores(),
            Route::Lowered => self.lowered(),
            Route::Cudnn(plan) => session.execute(plan, self.problem, self.epilogue),
        }
    }

    /// `None` if this call's operands cannot tell.
    fn choose(&self, task: &Task, session: &Session, cores: bool) -> Result<Option<Route>> {
        let plans = session.plans(task, CANDIDATES).inspect_err(|error| thc::log!("no cuDNN plan: {error}"));
        let mut candidates: Vec<_> = plans.unwrap_or_default().into_iter().map(Box::new).map(Route::Cudnn).collect();
        if task.strains_accuracy() {
            self.lowered()?;
            let reference = self.problem.w.duplicate()?;
            let allowed = AGREEMENT * ops::norm(&reference, 2.0)?;
            if !allowed.is_normal() {
                return Ok(None);
            }
            let distance =
                |route: &Route| self.follow(route, session).and_then(|()| ops::dist(self.problem.w, &reference, 2.0));
            candidates.retain(|route| distance(route).is_ok_and(|distance| distance <= allowed));
        }
        candidates.extend(cores.then_some(Route::Cores));
        candidates.push(Route::Lowered);
        if is_deterministic() {
            return Ok(candidates.into_iter().next());
        }
        let time = |route: &Route| {
            self.follow(route, session)?;
            Ok(self.layers.gpu.time(|| (0..RUNS).try_for_each(|_| self.follow(route, session)))? / RUNS as f32)
        };
        // A candidate that fails, as one that needs too much memory does, is passed over.
        let timed =
            |route| time(&route).inspect_err(|error: &Error| thc::log!("{route}: {error}")).ok().zip(Some(route));
        let timed: Vec<(f32, Route)> = candidates.into_iter().filter_map(timed).collect();
        thc::log!("{task}, ms:{}", timed.iter().map(|(time, route)| format!(" {route} {time:.3}")).collect::<String>());
        Ok(timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, route)| route))
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cores => "ours",
            Self::Lowered => "lowered",
            Self::Cudnn(plan) if plan.is_fused() => "fused",
            Self::Cudnn(_) => "cuDNN",
        })
    }
}

pub fn run(layers: &Layers, pass: Pass, problem: &Problem, epilogue: Epilogue) -> Result<()> {
    // A waiting convolution comes here too, and must not do so while the routes are locked.
    deferral::flush()?;
    let (job, geometry) = (Job { layers, pass, problem, epilogue }, &problem.geometry);
    let cores = !th::plain() && cores::can_do(layers, problem);
    let small = problem.y.len().saturating_mul(geometry.inputs * geometry.taps()) < SMALL;
    let sure_of_cores = cores && (small || job.is_exact() && layers.card.has_fast_tensor_cores());
    if !small && is_thin(pass, geometry) {
        return job.lowered();
    } else if sure_of_cores {
        return job.cores();
    } else if small {
        return job.lowered();
    }
    let Chosen { routes, session } = &mut *lock(&layers.routes.0);
    let open = || Session::new(layers.gpu).inspect_err(|error| thc::log!("convolving without cuDNN: {error}")).ok();
    let Some(session) = session.get_or_insert_with(open) else {
        return if cores { job.cores() } else { job.lowered() };
    };
    let key = (job.task(), is_deterministic());
    if !routes.contains_key(&key) {
        let Some(route) = job.choose(&key.0, session, cores)? else { return job.lowered() };
        if routes.len() >= MOST_ROUTES {
            routes.clear();
        }
        routes.insert(key, route);
    }
    match &routes[&key] {
        Route::Cores if !cores => job.lowered(),
        route => match job.follow(route, session) {
            Err(Error::OutOfMemory { .. }) if !is_deterministic() => job.lowered(),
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
    dense.as_convolution(slope, |problem, epilogue| match cores::can_do(layers, problem) {
        true => cores::run(layers, Pass::Forward, problem, epilogue),
        false => dense.by_product(slope),
    })
}
