//! Stacks of recurrent layers, by the RNN functions that cuDNN 8 and 9 share.
//!
//! Sequences come packed: the rows of each step follow those of the step before, and no step has more rows than that
//! one. Parameters come as two vectors, the matrices and the biases, each by layer, direction and then cuDNN's
//! number for the block. They are copied to wherever cuDNN says that it wants each block.

mod api;
mod passes;

pub use api::is_available;

use api::{api, call, descriptor, tensor_descriptor, with_handle};
use cudarc::cudnn::sys::{
    cudnnDataType_t::*, cudnnDirectionMode_t::*, cudnnHandle_t, cudnnMathType_t::*, cudnnRNNAlgo_t::*,
    cudnnRNNBiasMode_t::*, cudnnRNNDataLayout_t::*, cudnnRNNInputMode_t::*, cudnnRNNMode_t, cudnnRNNMode_t::*,
};
use std::ffi::c_int;
use std::ptr::null_mut;
use th::context::Precision;
use th::{Backend, DType, Kind, Result, Tensor, ensure, invalid, ops};
use thc::Gpu;
use thc::library::Owned;

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    /// cuDNN's name for the cell, such as `CUDNN_LSTM`.
    pub mode: &'a str,
    pub hidden: usize,
    pub layers: usize,
    pub directions: usize,
    /// Whether the first layer adds its input to each gate, with no matrix.
    pub skips_input: bool,
}

impl Stack<'_> {
    /// The cell, and how many blocks of each kind a direction of a layer has.
    fn cell(&self) -> Result<(cudnnRNNMode_t, i32)> {
        match self.mode {
            "CUDNN_RNN_RELU" => Ok((CUDNN_RNN_RELU, 2)),
            "CUDNN_RNN_TANH" => Ok((CUDNN_RNN_TANH, 2)),
            "CUDNN_LSTM" => Ok((CUDNN_LSTM, 8)),
            "CUDNN_GRU" => Ok((CUDNN_GRU, 6)),
            other => Err(invalid!("unknown mode '{other}'")),
        }
    }
}

/// Elements of the weight space.
type Stretch = std::ops::Range<usize>;

/// A stack, described for one batch of sequences. Its descriptors drop in order, each before what it refers to.
pub struct Plan {
    stack: Owned,
    dropout: Owned,
    input: Owned,
    output: Owned,
    state: Owned,
    gpu: &'static Gpu,
    kind: Kind,
    /// Of each sequence, on the card.
    lengths: Tensor,
    /// The elements of the operands on the input's side, and on the output's.
    input_lens: [usize; 3],
    output_lens: [usize; 3],
    weight_bytes: usize,
    /// Where the matrices go, and the biases.
    placement: [Vec<Stretch>; 2],
}

fn narrow(size: usize) -> Result<c_int> {
    c_int::try_from(size).ok().filter(|&size| size > 0).ok_or_else(|| invalid!("cuDNN cannot take a size of {size}"))
}

/// The length of each sequence, from the rows of each step.
fn sequence_lengths(batch_sizes: &[usize]) -> Result<Vec<c_int>> {
    ensure!(batch_sizes.is_sorted_by(|a, b| a >= b), "expected no step to have more rows than the one before it");
    let batch = batch_sizes.first().copied().unwrap_or(0);
    (0..batch).map(|sequence| narrow(batch_sizes.partition_point(|&rows| rows > sequence))).collect()
}

impl Plan {
    /// For inputs like `x`, whose steps have `batch_sizes` rows.
    pub fn new(x: &Tensor, stack: Stack, batch_sizes: &[usize]) -> Result<Self> {
        let (device, api) = (x.device()?, api()?);
        let (Some(gpu), &[rows, inputs]) = (Gpu::of(device), x.sizes()) else {
            return Err(invalid!("expected a matrix on a GPU, got a {}Tensor of {}", x.kind(), x.shape()));
        };
        let given = batch_sizes.iter().fold(0usize, |total, &rows| total.saturating_add(rows));
        ensure!(given == rows, "the steps have {given} rows in all, and the input has {rows}");
        let lengths = sequence_lengths(batch_sizes)?;
        let (steps, batch) = (lengths[0], narrow(lengths.len())?);
        let (dtype, arithmetic, maths) = match x.dtype() {
            DType::Double => (CUDNN_DATA_DOUBLE, CUDNN_DATA_DOUBLE, CUDNN_DEFAULT_MATH),
            DType::Half => (CUDNN_DATA_HALF, CUDNN_DATA_FLOAT, CUDNN_TENSOR_OP_MATH),
            _ if Precision::current() == Precision::Fp32 => (CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH),
            _ => (CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_DEFAULT_MATH),
        };
        let (directions, direction) =
            if stack.directions == 2 { (2, CUDNN_BIDIRECTIONAL) } else { (1, CUDNN_UNIDIRECTIONAL) };
        let entry = if stack.skips_input { CUDNN_SKIP_INPUT } else { CUDNN_LINEAR_INPUT };
        let ((cell, blocks), hidden, layers) = (stack.cell()?, narrow(stack.hidden)?, narrow(stack.layers)?);
        let (units, outputs) = (narrow(stack.layers * directions)?, stack.hidden * directions);
        let per_unit = narrow(lengths.len() * stack.hidden)?;
        let state_len = units as usize * per_unit as usize;

        let sequences = |width: usize| {
            let made = descriptor(api.cudnnCreateRNNDataDescriptor, api.cudnnDestroyRNNDataDescriptor)?;
            let (packed, width) = (CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, narrow(width)?);
            // SAFETY: there is a length for each of the batch, which cuDNN copies.
            unsafe {
                call! { cudnnSetRNNDataDescriptor(
                    made.raw(), dtype, packed, steps, batch, width, lengths.as_ptr(), null_mut()
                ) }
            }
            .map(|()| made)
        };
        let on_card = Tensor::new(DType::Int, device, &[lengths.len()])?;
        if lengths.last() == Some(&steps) {
            ops::fill(&on_card, steps.into())?;
        } else {
            ops::copy(&on_card, &Tensor::from_values(&[lengths.len()], lengths.iter().copied())?)?;
        }
        let mut plan = Self {
            stack: descriptor(api.cudnnCreateRNNDescriptor, api.cudnnDestroyRNNDescriptor)?,
            dropout: descriptor(api.cudnnCreateDropoutDescriptor, api.cudnnDestroyDropoutDescriptor)?,
            input: sequences(inputs)?,
            output: sequences(outputs)?,
            state: tensor_descriptor()?,
            gpu,
            kind: x.kind(),
            lengths: on_card,
            input_lens: [x.len(), state_len, state_len],
            output_lens: [rows * outputs, state_len, state_len],
            weight_bytes: 0,
            placement: Default::default(),
        };
        let (raw, dropout, inputs) = (plan.stack.raw(), plan.dropout.raw(), narrow(inputs)?);
        let (sizes, strides) = ([units, batch, hidden], [per_unit, hidden, 1]);
        // SAFETY: the descriptors are alive, and the arrays have three elements. A dropout of 0 needs no state.
        with_handle(gpu, |handle| unsafe {
            call!(cudnnSetTensorNdDescriptor(plan.state.raw(), dtype, 3, sizes.as_ptr(), strides.as_ptr()))?;
            call!(cudnnSetDropoutDescriptor(dropout, handle, 0.0, 0, 0, 0))?;
            (call! { cudnnSetRNNDescriptor_v8(
                raw, CUDNN_RNN_ALGO_STANDARD, cell, CUDNN_RNN_DOUBLE_BIAS, direction, entry, dtype, arithmetic, maths,
                inputs, hidden, hidden, layers, dropout, 0,
            ) })?;
            call!(cudnnGetRNNWeightSpaceSize(handle, raw, &mut plan.weight_bytes))?;
            plan.locate_blocks(handle, units, blocks)
        })?;
        Ok(plan)
    }

    /// Asks where each block goes, and joins the neighbours.
    fn locate_blocks(&mut self, handle: cudnnHandle_t, units: i32, blocks: i32) -> Result<()> {
        let (memory, width) = (self.gpu.allocate(self.weight_bytes)?, self.kind.dtype.width());
        let (space, described) = (memory.address(), [tensor_descriptor()?, tensor_descriptor()?]);
        let (stack, [matrix, bias]) = (self.stack.raw(), described.each_ref().map(Owned::raw));
        for (unit, block) in (0..units).flat_map(|unit| (0..blocks).map(move |block| (unit, block))) {
            let (mut at_matrix, mut at_bias, bytes) = (0, 0, self.weight_bytes);
            // SAFETY: the call writes only to its last four arguments.
            unsafe {
                call! { cudnnGetRNNWeightParams(
                    handle, stack, unit, bytes, space, block, matrix, &mut at_matrix, bias, &mut at_bias,
                ) }
            }?;
            let found = [(matrix, at_matrix), (bias, at_bias)].into_iter().zip(&mut self.placement);
            for ((descriptor, address), stretches) in found.filter(|((_, address), _)| *address != 0) {
                let mut bytes = 0;
                // SAFETY: cuDNN has described the block.
                unsafe { call!(cudnnGetTensorSizeInBytes(descriptor, &mut bytes)) }?;
                let (start, end) = ((address - space) / width, (address - space + bytes) / width);
                match stretches.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => stretches.push(start..end),
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::sequence_lengths;

    #[test]
    fn lengths_follow_from_the_rows_of_each_step() {
        assert_eq!(sequence_lengths(&[5, 3, 2, 1]).unwrap(), [4, 3, 2, 1, 1]);
        assert_eq!(sequence_lengths(&[2, 2, 2]).unwrap(), [3, 3]);
        assert!(sequence_lengths(&[1, 2]).is_err());
    }
}
