//! Chooses how a card runs each convolution: by one of cuDNN's plans, or lowered to matrix products.
//!
//! The first call with a new shape times the candidates on its own operands. Lowering competes too,
//! as it wins on layers with few channels on one side. Choices are keyed by [`Task`]; when there are
//! more than [`MOST_ROUTES`], all are forgotten.

use crate::Layers;
use crate::cudnn::{Operands, Plan, Session, Task};
use std::collections::HashMap;
use std::sync::Mutex;
use th::{Error, Result, lock, ops};
use thnn::convolution::{Pass, Problem, lowered};

const MOST_ROUTES: usize = 1024;
/// Multiply-adds below which launches cost more than arithmetic, and cuDNN's start-up would never pay.
const SMALL: usize = 1 << 23;
/// How many of cuDNN's suggestions are timed, and how many runs of each.
const CANDIDATES: usize = 8;
const RUNS: usize = 3;
/// How near to the lowered route's a plan's weight gradient must be at fp32: half of that mode's bound.
const AGREEMENT: f64 = 5e-6;

/// `None` is the lowered route.
type Route = Option<Plan>;

#[derive(Default)]
pub struct Routes(Mutex<Chosen>);

#[derive(Default)]
struct Chosen {
    routes: HashMap<Task, Route>,
    /// Opened at first need; `Some(None)` if there is no cuDNN.
    session: Option<Option<Session>>,
}

pub fn run(layers: &Layers, pass: Pass, problem: &Problem) -> Result<()> {
    let geometry = &problem.geometry;
    if (problem.y.len()).saturating_mul(geometry.inputs * geometry.taps()) < SMALL {
        return lowered(layers, pass, problem);
    }
    let operands = Operands::new(pass, problem)?;
    let task = Task::new(pass, problem, &operands);
    let Chosen { routes, session } = &mut *lock(&layers.routes.0);
    let open = || Session::new(layers.gpu).inspect_err(|error| thc::log!("convolving without cuDNN: {error}")).ok();
    let Some(session) = session.get_or_insert_with(open) else { return lowered(layers, pass, problem) };
    let follow = |route: &Route| match route {
        Some(plan) => session.execute(plan, &operands),
        None => lowered(layers, pass, problem),
    };
    if !routes.contains_key(&task) {
        if routes.len() >= MOST_ROUTES {
            routes.clear();
        }
        let plans = session.plans(&task, CANDIDATES).inspect_err(|error| thc::log!("no cuDNN plan: {error}"));
        let mut candidates: Vec<_> = plans.unwrap_or_default().into_iter().map(Some).collect();
        if task.strains_accuracy() {
            follow(&None)?;
            let reference = problem.w.duplicate()?;
            let allowed = AGREEMENT * ops::norm(&reference, 2.0)?;
            if !allowed.is_normal() {
                // Zeros or NaNs tell nothing, so the choice waits for a later call.
                return Ok(());
            }
            let distance = |route: &Route| follow(route).and_then(|()| ops::dist(problem.w, &reference, 2.0));
            candidates.retain(|route| distance(route).is_ok_and(|distance| distance <= allowed));
        }
        let candidates = candidates.into_iter().chain([None]);
        routes.insert(task, fastest(layers, &task, candidates, follow)?);
    }
    match follow(&routes[&task]) {
        Err(Error::OutOfMemory { .. }) => follow(&None),
        outcome => outcome,
    }
}

/// A candidate that fails, as one that needs too much memory does, is passed over.
fn fastest(
    layers: &Layers,
    task: &Task,
    candidates: impl Iterator<Item = Route>,
    follow: impl Fn(&Route) -> Result<()>,
) -> Result<Route> {
    let time = |route: &Route| {
        follow(route)?;
        Ok(layers.gpu.time(|| (0..RUNS).try_for_each(|_| follow(route)))? / RUNS as f32)
    };
    let timed: Vec<(Result<f32>, Route)> = candidates.map(|route| (time(&route), route)).collect();
    thc::log!(
        "{task}: ms by cuDNN's plans, then lowered: {:.3?}",
        timed.iter().map(|each| &each.0).collect::<Vec<_>>()
    );
    let worked = timed.into_iter().filter_map(|(time, route)| Some((time.ok()?, route)));
    Ok(worked.min_by(|a, b| a.0.total_cmp(&b.0)).and_then(|(_, route)| route))
}
