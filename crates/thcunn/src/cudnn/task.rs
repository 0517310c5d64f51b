//! A pass of a convolution as one of cuDNN's graphs.

use super::descriptor::{self, Descriptor, Value};
use cudarc::cudnn::sys::{
    cudnnBackendAttributeName_t::*, cudnnBackendAttributeType_t::*, cudnnBackendBehaviorNote_t::*,
    cudnnBackendDescriptorType_t::*, cudnnBackendNumericalNote_t::*, cudnnContext, cudnnConvolutionMode_t::*,
    cudnnDataType_t::*, cudnnPointwiseMode_t::*,
};
use std::fmt;
use th::deferral::Slope;
use th::device::Precision;
use th::{DType, Layout, Result, Shape};
use thc::library::Handle;
use thnn::convolution::{Axis, Epilogue, Geometry, MemoryFormat, OperandFormat, Pass};

/// The names by which a plan knows `x`, `w`, `y` and the bias. Those of intermediate results follow them.
pub const IDS: [i64; 4] = [1, 2, 3, 4];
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
    has_bias: bool,
    slope_bits: u64,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, w, _] = self.sizes();
        write!(f, "{:?} pass of {} by {} at {}", self.pass, Shape(&x), Shape(&w), self.precision.name())
    }
}

impl Task {
    pub fn new(pass: Pass, geometry: Geometry, dtype: DType, order: MemoryFormat, epilogue: Epilogue) -> Self {
        let (has_bias, slope_bits) = (epilogue.bias.is_some(), epilogue.slope.0.to_bits());
        Self { pass, geometry, dtype, order, precision: Precision::current(), has_bias, slope_bits }
    }

    pub fn format(&self) -> OperandFormat {
        OperandFormat { dtype: self.dtype, order: self.order, alignment: ALIGNMENT }
    }

    pub fn operand_bytes(&self) -> usize {
        self.sizes().iter().map(|sizes| sizes.iter().product::<usize>()).sum::<usize>() * self.dtype.width()
    }

    /// Whether cuDNN may have an engine that also does the epilogue.
    pub fn may_fuse(&self) -> bool {
        self.pass == Pass::Fprop && self.has_bias && self.order == MemoryFormat::Nhwc
    }

    /// Whether the task has sums so long that some engines miss the bound of fp32 on them, with no note to say so.
    pub fn strains_accuracy(&self) -> bool {
        (self.pass, self.dtype, self.precision) == (Pass::Wgrad, DType::Float, Precision::Fp32)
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

    /// `intermediate` is for a tensor that is never stored.
    fn tensor(&self, id: i64, sizes: &[usize], intermediate: bool) -> Result<Descriptor> {
        let dtype = match self.dtype {
            DType::Double => CUDNN_DATA_DOUBLE,
            DType::Half if !intermediate => CUDNN_DATA_HALF,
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
                (CUDNN_ATTR_TENSOR_IS_VIRTUAL, Value::Flag(intermediate)),
            ],
        )
    }

    /// The descriptors of the task, each after those that it refers to; the last is the graph.
    pub fn describe(&self, handle: Handle<cudnnContext>, fused: bool) -> Result<Vec<Descriptor>> {
        let (dtype, one, zero) = match self.dtype {
            DType::Double => (CUDNN_DATA_DOUBLE, Value::Double(1.0), Value::Double(0.0)),
            _ => (CUDNN_DATA_FLOAT, Value::Float(1.0), Value::Float(0.0)),
        };
        let (sizes, slope) = (self.sizes(), Slope(f64::from_bits(self.slope_bits)));
        let (x, w) = (self.tensor(IDS[0], &sizes[0], false)?, self.tensor(IDS[1], &sizes[1], false)?);
        // The result of each operation; the last is `y`.
        let count = if fused { 2 + i64::from(slope != Slope::ONE) } else { 1 };
        let result = |nth: i64| self.tensor(if nth == count { IDS[2] } else { IDS[3] + nth }, &sizes[2], nth < count);
        let results = (1..=count).map(result).collect::<Result<Vec<_>>>()?;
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
        let [x_, w_, y_, convolution_] = [&x, &w, &results[0], &convolution].map(Value::Descriptor);
        let attributes: Vec<_> = names.into_iter().zip([x_, w_, y_, convolution_, one, zero]).collect();
        let mut operations = vec![Descriptor::new(kind, &attributes)?];
        let mut parts = vec![x, w, convolution];
        for (nth, pair) in results.windows(2).enumerate() {
            let mode = if nth == 0 { CUDNN_POINTWISE_ADD } else { CUDNN_POINTWISE_RELU_FWD };
            let mut settings = vec![
                (CUDNN_ATTR_POINTWISE_MODE, Value::Pointwise(mode)),
                (CUDNN_ATTR_POINTWISE_MATH_PREC, Value::DataType(dtype)),
            ];
            settings.extend((nth == 1).then_some((CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, Value::Double(slope.0))));
            let pointwise = Descriptor::new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, &settings)?;
            let along_channels: Vec<_> =
                (0..sizes[2].len()).map(|dim| if dim == 1 { sizes[2][1] } else { 1 }).collect();
            let bias = (nth == 0).then(|| self.tensor(IDS[3], &along_channels, false)).transpose()?;
            let mut attributes = vec![
                (CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Value::Descriptor(&pointwise)),
                (CUDNN_ATTR_OPERATION_POINTWISE_XDESC, Value::Descriptor(&pair[0])),
                (CUDNN_ATTR_OPERATION_POINTWISE_YDESC, Value::Descriptor(&pair[1])),
            ];
            attributes
                .extend(bias.as_ref().map(|bias| (CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Value::Descriptor(bias))));
            operations.push(Descriptor::new(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, &attributes)?);
            parts.extend(bias.into_iter().chain([pointwise]));
        }
        let graph = Descriptor::new(
            CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
            &[
                (CUDNN_ATTR_OPERATIONGRAPH_HANDLE, Value::Handle(handle)),
                (
                    CUDNN_ATTR_OPERATIONGRAPH_OPS,
                    Value::Descriptors(&operations.iter().map(|each| each.raw.0).collect::<Vec<_>>()),
                ),
            ],
        )?;
        Ok(parts.into_iter().chain(results).chain(operations).chain([graph]).collect())
    }

    /// Whether an engine is as exact as the precision asks, repeats its results, and starts without compiling.
    pub fn allows(&self, configuration: &Descriptor) -> Result<bool> {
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
