//! Convolution plans from cuDNN.
#![allow(unsafe_code)]

mod descriptor;

use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t::*, cudnnBackendAttributeType_t::*, cudnnBackendBehaviorNote_t::*,
    cudnnBackendDescriptorType_t::*, cudnnBackendHeurMode_t::*, cudnnBackendNumericalNote_t::*, cudnnContext,
    cudnnConvolutionMode_t::*, cudnnDataType_t::*,
};
use descriptor::{Api, Descriptor, Value};
use std::fmt;
use std::sync::Arc;
use th::device::Precision;
use th::{Backend, DType, Layout, Result, Shape, Tensor, View};
use thc::Gpu;
use thc::library::Handle;
use thnn::convolution::{Axis, Geometry, Pass, Problem};

/// The names by which a plan knows `x`, `w` and `y`.
const IDS: [i64; 3] = [1, 2, 3];
/// How far down cuDNN's list of engines we look for acceptable ones.
const SUGGESTIONS: usize = 64;
/// A plan may have this much workspace, or twice the size of its operands, since some rearrange them all.
const WORKSPACE: usize = 256 << 20;

/// `x`, `w` and `y`.
pub struct Operands([View; 3]);

impl Operands {
    pub fn new(pass: Pass, Problem { x, w, y, .. }: &Problem) -> Result<Self> {
        let access = |tensor: &Tensor, written_by| if pass == written_by { tensor.write() } else { tensor.read() };
        Ok(Self([access(x, Pass::Data)?, access(w, Pass::Weights)?, access(y, Pass::Forward)?]))
    }
}

/// All that a plan depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    pass: Pass,
    geometry: Geometry,
    dtype: DType,
    precision: Precision,
    alignments: [usize; 3],
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, w, _] = self.sizes();
        write!(f, "{:?} pass of {} by {} at {}", self.pass, Shape(&x), Shape(&w), self.precision.name())
    }
}

impl Task {
    pub fn new(pass: Pass, problem: &Problem, operands: &Operands) -> Self {
        let alignments = operands.0.each_ref().map(|view| 1 << view.address().trailing_zeros().min(4));
        Self { pass, geometry: problem.geometry, dtype: problem.x.dtype(), precision: Precision::current(), alignments }
    }

    /// Whether the task has sums so long that some engines miss the bound of fp32 on them, with no note to say so.
    pub fn strains_accuracy(&self) -> bool {
        (self.pass, self.dtype, self.precision) == (Pass::Weights, DType::Float, Precision::Fp32)
    }

    /// How many leading axes to leave out: cuDNN has more engines for two dimensions than for three.
    fn unused_axes(&self) -> usize {
        usize::from(self.geometry.input[0] == 1 && self.geometry.output[0] == 1 && self.geometry.axes[0].pad == 0)
    }

    fn sizes(&self) -> [Vec<usize>; 3] {
        let Geometry { batch, inputs, outputs, input, output, axes } = self.geometry;
        let sizes = |first, second, spatial: [usize; 3]| [&[first, second], &spatial[self.unused_axes()..]].concat();
        [sizes(batch, inputs, input), sizes(outputs, inputs, axes.map(|axis| axis.taps)), sizes(batch, outputs, output)]
    }

    /// The descriptors of the task, each after those that it refers to; the last is the graph.
    fn describe(&self, handle: Handle<cudnnContext>) -> Result<Vec<Descriptor>> {
        let (dtype, one, zero) = match self.dtype {
            DType::Double => (CUDNN_DATA_DOUBLE, Value::Double(1.0), Value::Double(0.0)),
            _ => (CUDNN_DATA_FLOAT, Value::Float(1.0), Value::Float(0.0)),
        };
        let signed = |values: &[usize]| values.iter().map(|&value| value as i64).collect::<Vec<_>>();
        let sizes = self.sizes();
        let tensor = |index: usize| {
            Descriptor::new(
                CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                &[
                    (CUDNN_ATTR_TENSOR_UNIQUE_ID, Value::Integers(&[IDS[index]])),
                    (CUDNN_ATTR_TENSOR_DATA_TYPE, Value::DataType(dtype)),
                    (CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Value::Integers(&[self.alignments[index] as i64])),
                    (CUDNN_ATTR_TENSOR_DIMENSIONS, Value::Integers(&signed(&sizes[index]))),
                    (CUDNN_ATTR_TENSOR_STRIDES, Value::Integers(&signed(Layout::contiguous(&sizes[index])?.strides()))),
                ],
            )
        };
        let (x, w, y) = (tensor(0)?, tensor(1)?, tensor(2)?);
        let axes = &self.geometry.axes[self.unused_axes()..];
        let each = |field: fn(&Axis) -> usize| axes.iter().map(|axis| field(axis) as i64).collect::<Vec<_>>();
        let convolution = Descriptor::new(
            CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
            &[
                (CUDNN_ATTR_CONVOLUTION_COMP_TYPE, Value::DataType(dtype)),
                (CUDNN_ATTR_CONVOLUTION_CONV_MODE, Value::Mode(CUDNN_CROSS_CORRELATION)),
                (CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Value::Integers(&[axes.len() as i64])),
                (CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Value::Integers(&each(|axis| axis.pad))),
                (CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Value::Integers(&each(|axis| axis.pad))),
                (CUDNN_ATTR_CONVOLUTION_DILATIONS, Value::Integers(&each(|axis| axis.dilation))),
                (CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Value::Integers(&each(|axis| axis.stride))),
            ],
        )?;
        let (kind, names) = operation_names(self.pass);
        let [x_, w_, y_, convolution_] = [&x, &w, &y, &convolution].map(Value::Descriptor);
        let attributes: Vec<_> = names.into_iter().zip([x_, w_, y_, convolution_, one, zero]).collect();
        let operation = Descriptor::new(kind, &attributes)?;
        let graph = Descriptor::new(
            CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
            &[
                (CUDNN_ATTR_OPERATIONGRAPH_HANDLE, Value::Session(handle)),
                (CUDNN_ATTR_OPERATIONGRAPH_OPS, Value::Descriptor(&operation)),
            ],
        )?;
        Ok(vec![x, w, y, convolution, operation, graph])
    }

    /// Whether an engine is as exact as the precision asks, repeats its results, and starts without compiling.
    fn allows(&self, configuration: &Descriptor) -> Result<bool> {
        let engines = configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
        let Some(engine) = engines.first() else { return Ok(false) };
        let mut refused = vec![
            CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
            CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
            CUDNN_NUMERICAL_NOTE_FFT,
            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13,
        ];
        if (self.dtype, self.precision) == (DType::Float, Precision::Fp32) {
            refused.push(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
        }
        let numerics = engine.notes(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?;
        // Early versions of cuDNN 8 have no notes on behaviour.
        let behaviour = engine.notes(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE).unwrap_or_default();
        let compiles = behaviour.contains(&(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION as u32));
        Ok(!compiles && !refused.into_iter().any(|note| numerics.contains(&(note as u32))))
    }
}

/// A pass's kind of descriptor, and its attributes for `x`, `w`, `y`, the convolution, alpha and beta.
fn operation_names(pass: Pass) -> (cudarc::cudnn::sys::cudnnBackendDescriptorType_t, [descriptor::Name; 6]) {
    match pass {
        Pass::Forward => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            ],
        ),
        Pass::Data => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            ],
        ),
        Pass::Weights => (
            CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
            [
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
            ],
        ),
    }
}

/// One way to do a [`Task`]. Its fields drop in order, each before what it refers to.
pub struct Plan {
    plan: Descriptor,
    workspace: usize,
    _configuration: Descriptor,
    _graph: Arc<Vec<Descriptor>>,
}

/// A card's cuDNN handle, which one thread may use at a time.
pub struct Session {
    api: &'static Api,
    gpu: &'static Gpu,
    handle: Handle<cudnnContext>,
}

impl Session {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let (api, mut handle) = (Api::get()?, std::ptr::null_mut());
        gpu.enter()?;
        // SAFETY: the call writes only to its argument.
        api.check("cudnnCreate", unsafe { (api.cudnnCreate)(&mut handle) })?;
        Ok(Self { api, gpu, handle: Handle(handle) })
    }

    /// Up to `most` plans, in the order in which cuDNN's heuristic expects them to finish.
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
        let operand_bytes =
            task.sizes().iter().map(|sizes| sizes.iter().product::<usize>()).sum::<usize>() * task.dtype.width();
        let build = |configuration: Descriptor| {
            let attributes = [
                (CUDNN_ATTR_EXECUTION_PLAN_HANDLE, Value::Session(self.handle)),
                (CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, Value::Descriptor(&configuration)),
            ];
            // cuDNN also suggests engines that then turn the task down.
            let plan = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &attributes).ok()?;
            let workspace = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).ok()? as usize;
            let affordable = workspace <= WORKSPACE.max(2 * operand_bytes);
            affordable.then(|| Plan { plan, workspace, _configuration: configuration, _graph: graph.clone() })
        };
        Ok(suggested
            .into_iter()
            .filter(|each| task.allows(each).unwrap_or(false))
            .filter_map(build)
            .take(most)
            .collect())
    }

    /// `operands` are those of the plan's task.
    pub fn execute(&self, plan: &Plan, operands: &Operands) -> Result<()> {
        let workspace = self.gpu.allocate(plan.workspace)?;
        let stream = self.gpu.enter()?.raw();
        // SAFETY: the handle and the stream belong to the current context.
        self.api.check("cudnnSetStream", unsafe { (self.api.cudnnSetStream)(self.handle.0, stream) })?;
        let pack = Descriptor::new(
            CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
            &[
                (CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Value::Integers(&IDS)),
                (CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, Value::Addresses(&operands.0.each_ref().map(View::address))),
                (CUDNN_ATTR_VARIANT_PACK_WORKSPACE, Value::Addresses(&[workspace.address()])),
            ],
        )?;
        // SAFETY: the plan was made for these sizes and alignments, and has the workspace that it asked for.
        let status = unsafe { (self.api.cudnnBackendExecute)(self.handle.0, plan.plan.raw.0, pack.raw.0) };
        self.api.check("cudnnBackendExecute", status)
    }
}
