//! Convolution plans from cuDNN.
#![allow(unsafe_code)]

mod descriptor;
pub mod recurrent;
mod task;

pub use task::Task;

use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t::*, cudnnBackendDescriptorType_t::*, cudnnBackendHeurMode_t::*, cudnnContext,
};
use descriptor::{Api, Descriptor, Value};
use std::sync::Arc;
use th::{Backend, Result, Tensor, View};
use thc::Gpu;
use thc::library::Handle;
use thnn::convolution::{Pass, Problem};

/// How far down cuDNN's list of engines we look for acceptable ones.
const SUGGESTIONS: usize = 64;
/// A plan may have this much workspace, or the size of its operands, since some rearrange them all.
const WORKSPACE: usize = 32 << 20;

/// One way to do a [`Task`]. Its fields drop in order, each before what it refers to.
pub struct Plan {
    plan: Descriptor,
    task: Task,
    workspace: usize,
    _configuration: Descriptor,
    _graph: Arc<Vec<Descriptor>>,
}

/// A card's cuDNN handle, which one thread may use at a time.
pub struct Cudnn {
    api: &'static Api,
    gpu: &'static Gpu,
    handle: Handle<cudnnContext>,
}

impl Cudnn {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let (api, mut handle) = (Api::get()?, std::ptr::null_mut());
        gpu.enter()?;
        // SAFETY: the call writes only to its argument.
        gpu.start_library(|| api.check("cudnnCreate", unsafe { (api.cudnnCreate)(&mut handle) }))?;
        Ok(Self { api, gpu, handle: Handle(handle) })
    }

    /// Up to `most` plans, in the order of cuDNN's heuristic.
    pub fn plans(&self, task: &Task, most: usize) -> Result<Vec<Plan>> {
        self.gpu.enter()?;
        let graph = Arc::new(task.describe(self.handle)?);
        let heuristic = Descriptor::new(
            CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
            &[
                (CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, Value::Descriptor(&graph[graph.len() - 1])),
                (CUDNN_ATTR_ENGINEHEUR_MODE, Value::Heuristic(CUDNN_HEUR_MODE_INSTANT)),
            ],
        )?;
        let suggested =
            heuristic.children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, SUGGESTIONS)?;
        let build = |configuration: Descriptor| {
            let attributes = [
                (CUDNN_ATTR_EXECUTION_PLAN_HANDLE, Value::Handle(self.handle)),
                (CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(&configuration)),
            ];
            // cuDNN also suggests engines that then turn the task down.
            let plan = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &attributes).ok()?;
            let workspace = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).ok()? as usize;
            let affordable = workspace <= WORKSPACE.max(task.operand_bytes());
            affordable.then(|| Plan {
                plan,
                task: *task,
                workspace,
                _configuration: configuration,
                _graph: graph.clone(),
            })
        };
        Ok(suggested
            .into_iter()
            .filter(|each| task.allows(each).unwrap_or(false))
            .filter_map(build)
            .take(most)
            .collect())
    }

    /// `problem` is that of the plan's task.
    pub fn execute(&self, plan: &Plan, problem: &Problem) -> Result<()> {
        let pass = plan.task.pass;
        plan.task.format().stage(pass, problem, |Problem { x, w, y, .. }| {
            let access = |x: &Tensor, written_by| if pass == written_by { x.write().map(View::from) } else { x.read() };
            let operands = [access(x, Pass::Dgrad)?, access(w, Pass::Wgrad)?, access(y, Pass::Fprop)?];
            self.launch(plan, &operands.each_ref().map(View::address))
        })
    }

    /// Sets the handle to the current stream.
    fn enter(&self) -> Result<()> {
        let stream = self.gpu.enter()?.raw();
        // SAFETY: the handle and the stream belong to the current context.
        self.api.check("cudnnSetStream", unsafe { (self.api.cudnnSetStream)(self.handle.0, stream) })
    }

    fn launch(&self, plan: &Plan, operands: &[usize]) -> Result<()> {
        let workspace = self.gpu.allocate(plan.workspace)?;
        self.enter()?;
        let pack = Descriptor::new(
            CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
            &[
                (CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Value::Integers(&task::IDS)),
                (CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, Value::Addresses(operands)),
                (CUDNN_ATTR_VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace.address()])),
            ],
        )?;
        // SAFETY: the plan was made for these sizes and alignments, and has the workspace that it asked for.
        let execute = || unsafe { (self.api.cudnnBackendExecute)(self.handle.0, plan.plan.raw.0, pack.raw.0) };
        self.gpu.enter()?.traced("cuDNN", || self.api.check("cudnnBackendExecute", execute()))
    }
}
