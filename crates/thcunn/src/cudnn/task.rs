//! A pass of a convolution as one of cuDNN's graphs.

use super::descriptor::{self, Descriptor, Value};
use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t::*, cudnnBackendAttributeType_t::*, cudnnBackendBehaviorNote_t::*,
    cudnnBackendDescriptorType_t::*, cudnnBackendNumericalNote_t::*, cudnnContext, cudnnConvolutionMode_t::*,
    cudnnDataType_t::*,
};
use std::fmt;
use th::context::Precision;
use th::{DType, Layout, Result, Shape};
use thc::library::Handle;
use thnn::convolution::{Axis, Geometry, MemoryFormat, OperandFormat, Pass};

/// The names by which a plan knows `x`, `w` and `y`.
pub const IDS: [i64; 3] = [1, 2, 3];
/// What tensor cores need, in bytes.
const ALIGNMENT: usize = 16;

/// All that a plan depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task {
    pub pass: Pass,
    geometry: Geometry,
    dtype: DType,
    order: MemoryFormat,
    precision: Precision,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, w, _] = self.sizes();
        write!(f, "{:?} pass of {} by {} at {}", self.pass, Shape(&x), Shape(&w), self.precision.name())
    }
}

impl Task {
    pub fn new(pass: Pass, geometry: Geometry, dtype: DType, order: MemoryFormat, precision: Precision) -> Self {
        Self { pass, geometry, dtype, order, precision }
    }

    pub fn format(&self) -> OperandFormat {
        OperandFormat { dtype: self.dtype, order: self.order, alignment: ALIGNMENT }
    }

    pub fn operand_bytes(&self) -> usize {
        self.sizes().iter().map(|sizes| sizes.iter().product::<usize>()).sum::<usize>() * self.dtype.width()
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

    fn tensor(&self, id: i64, sizes: &[usize]) -> Result<Descriptor> {
        let dtype = match self.dtype {
            DType::Double => CUDNN_DATA_DOUBLE,
            DType::Half => CUDNN_DATA_HALF,
            DType::BFloat16 => CUDNN_DATA_BFLOAT16,
            _ => CUDNN_DATA_FLOAT,
        };
        let mut strides = Layout::contiguous(sizes)?.strides().to_vec();
        if self.order == MemoryFormat::Nhwc {
            strides[1] = 1;
            strides[2..].iter_mut().for_each(|stride| *stride *= sizes[1]);
        }
        let signed = |values: &[usize]| values.iter().map(|&value| value as i64).collect::<Vec<_>>();
        Descriptor::new(
            CUDNN_BACKEND_TENSOR_DESCRIPTOR,
            &[
                (CUDNN_ATTR_TENSOR_UNIQUE_ID, Value::Integers(&[id])),
                (CUDNN_ATTR_TENSOR_DATA_TYPE, Value::DataType(dtype)),
                (CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Value::Integers(&[ALIGNMENT as i64])),
                (CUDNN_ATTR_TENSOR_DIMENSIONS, Value::Integers(&signed(sizes))),
                (CUDNN_ATTR_TENSOR_STRIDES, Value::Integers(&signed(&strides))),
            ],
        )
    }

    /// The descriptors of the task, each after those that it refers to; the last is the graph.
    pub fn describe(&self, handle: Handle<cudnnContext>) -> Result<Vec<Descriptor>> {
        let (dtype, one, zero) = match self.dtype {
            DType::Double => (CUDNN_DATA_DOUBLE, Value::Double(1.0), Value::Double(0.0)),
            _ => (CUDNN_DATA_FLOAT, Value::Float(1.0), Value::Float(0.0)),
        };
        let sizes = self.sizes();
        let (x, w, y) =
            (self.tensor(IDS[0], &sizes[0])?, self.tensor(IDS[1], &sizes[1])?, self.tensor(IDS[2], &sizes[2])?);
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
                (CUDNN_ATTR_OPERATIONGRAPH_HANDLE, Value::Handle(handle)),
                (CUDNN_ATTR_OPERATIONGRAPH_OPS, Value::Descriptor(&operation)),
            ],
        )?;
        Ok(vec![x, w, y, convolution, operation, graph])
    }

    /// Whether an engine is as exact as the precision asks, repeats its results, and starts without compiling.
    pub fn allows(&self, configuration: &Descriptor) -> Result<bool> {
        let engines = configuration.children(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
        let Some(engine) = engines.first() else { return Ok(false) };
        let mut refused = vec![
            CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
            CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
            CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
            // With these, an element has the errors and the NaNs of its neighbours' terms too.
            CUDNN_NUMERICAL_NOTE_FFT,
            CUDNN_NUMERICAL_NOTE_WINOGRAD,
            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
            CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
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
        Pass::Fprop => (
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
        Pass::Dgrad => (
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
        Pass::Wgrad => (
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
