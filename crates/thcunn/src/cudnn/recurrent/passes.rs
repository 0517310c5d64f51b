//! The three passes of a [`Plan`].

use super::api::{api, call, launch, with_handle};
use super::{Plan, Stretch};
use cudarc::cudnn::sys::{cudnnForwardMode_t, cudnnForwardMode_t::*, cudnnWgradMode_t::*};
use th::ops::{self, formulas::CADD};
use th::{Backend, Result, Tensor, View, ensure};

/// A sequence of rows, with the hidden state and the cell state at one of its ends. Only an LSTM uses the last.
type Operands<'a> = [&'a Tensor; 3];

impl Plan {
    fn vector(&self, bytes: usize) -> Result<Tensor> {
        Tensor::new(self.kind.dtype, self.gpu, &[self.elements(bytes)])
    }

    fn elements(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.kind.dtype.width()).max(1)
    }

    /// Calls `visit` on each stretch of the weight space, and the part of the parameters that belongs there.
    fn pair(
        &self,
        space: &Tensor,
        parameters: [&Tensor; 2],
        visit: impl Fn(&Tensor, &Tensor) -> Result<()>,
    ) -> Result<()> {
        for (vector, stretches) in parameters.into_iter().zip(&self.placement) {
            let (wanted, mut done) = (stretches.iter().map(Stretch::len).sum(), 0);
            ensure!(
                vector.sizes() == [wanted],
                "cuDNN expects a vector of {wanted} parameters, got {}",
                vector.shape()
            );
            for stretch in stretches {
                visit(&space.narrow(0, stretch.start, stretch.len())?, &vector.narrow(0, done, stretch.len())?)?;
                done += stretch.len();
            }
        }
        Ok(())
    }

    fn weight_space(&self, parameters: [&Tensor; 2]) -> Result<View> {
        let space = self.vector(self.weight_bytes)?;
        self.pair(&space, parameters, ops::copy)?;
        space.read()
    }

    /// The bytes of the workspace and of the reserve.
    fn scratch_bytes(&self, mode: cudnnForwardMode_t) -> Result<(usize, usize)> {
        let (stack, input, mut work, mut reserve) = (self.stack.raw(), self.input.raw(), 0, 0);
        // SAFETY: the call writes only to its last two arguments.
        with_handle(self.gpu, |handle| unsafe {
            call!(cudnnGetRNNTempSpaceSizes(handle, stack, mode, input, &mut work, &mut reserve))
        })?;
        Ok((work, reserve))
    }

    /// cuDNN trusts its addresses, so everything that it assumes of them is checked here.
    fn access<V>(&self, tensor: &Tensor, len: usize, accessor: fn(&Tensor) -> Result<V>) -> Result<V> {
        let (kind, place) = (self.kind, self.gpu.place());
        let fits = tensor.kind() == kind && tensor.len() == len && tensor.is_contiguous();
        ensure!(fits && tensor.device()?.place() == place, "expected a contiguous {kind}Tensor of {len} on {place}");
        accessor(tensor)
    }

    fn access_all<V>(
        &self,
        operands: Operands,
        lens: [usize; 3],
        accessor: fn(&Tensor) -> Result<V>,
    ) -> Result<[V; 3]> {
        let [rows, hidden, cell] = [0, 1, 2].map(|i| self.access(operands[i], lens[i], accessor));
        Ok([rows?, hidden?, cell?])
    }

    /// With a `reserve`, it keeps there what [`Self::backward`] needs.
    pub fn forward(
        &self,
        output: Operands,
        input: Operands,
        parameters: [&Tensor; 2],
        reserve: Option<&mut Tensor>,
    ) -> Result<()> {
        let mode = if reserve.is_some() { CUDNN_FWD_MODE_TRAINING } else { CUDNN_FWD_MODE_INFERENCE };
        let (work_bytes, reserve_bytes) = self.scratch_bytes(mode)?;
        let reserve = reserve.map(|reserve| {
            reserve.resize_on(self.gpu, &[self.elements(reserve_bytes)])?;
            self.access(reserve, reserve.len(), Tensor::write)
        });
        let (reserve, work, weights) =
            (reserve.transpose()?, self.vector(work_bytes)?.write()?, self.weight_space(parameters)?);
        let [x, hx, cx] = self.access_all(input, self.input_lens, Tensor::read)?;
        let [y, hy, cy] = self.access_all(output, self.output_lens, Tensor::write)?;
        let (lengths, state) = (self.lengths.read()?, self.state.raw());
        let (reserve_bytes, reserve_address) = reserve.as_ref().map_or((0, 0), |view| (reserve_bytes, view.address()));
        // SAFETY: `access` checked each operand against the descriptors, and the spaces have the sizes asked for.
        launch(self.gpu, |handle| unsafe {
            call! { cudnnRNNForward(
                handle, self.stack.raw(), mode, lengths.address(), self.input.raw(), x.address(), self.output.raw(),
                y.address(), state, hx.address(), hy.address(), state, cx.address(), cy.address(), self.weight_bytes,
                weights.address(), work_bytes, work.address(), reserve_bytes, reserve_address,
            ) }
        })
    }

    /// Turns `reserve` into what [`Self::accumulate`] needs, so each call must follow a forward pass of its own.
    pub fn backward(
        &self,
        [grad_input, grad_output]: [Operands; 2],
        input: Operands,
        y: &Tensor,
        parameters: [&Tensor; 2],
        reserve: &Tensor,
    ) -> Result<()> {
        let (work_bytes, reserve_bytes) = self.scratch_bytes(CUDNN_FWD_MODE_TRAINING)?;
        let (work, weights) = (self.vector(work_bytes)?.write()?, self.weight_space(parameters)?);
        let [_, hx, cx] = self.access_all(input, self.input_lens, Tensor::read)?;
        let [dy, dhy, dcy] = self.access_all(grad_output, self.output_lens, Tensor::read)?;
        let [dx, dhx, dcx] = self.access_all(grad_input, self.input_lens, Tensor::write)?;
        let (y, lengths, state) = (self.access(y, dy.len(), Tensor::read)?, self.lengths.read()?, self.state.raw());
        let reserve = self.access(reserve, self.elements(reserve_bytes), Tensor::write)?;
        // SAFETY: as in `forward`.
        launch(self.gpu, |handle| unsafe {
            call! { cudnnRNNBackwardData_v8(
                handle, self.stack.raw(), lengths.address(), self.output.raw(), y.address(), dy.address(),
                self.input.raw(), dx.address(), state, hx.address(), dhy.address(), dhx.address(), state, cx.address(),
                dcy.address(), dcx.address(), self.weight_bytes, weights.address(), work_bytes, work.address(),
                reserve_bytes, reserve.address(),
            ) }
        })
    }

    /// Adds `scale` times the parameters' gradients to `gradients`.
    pub fn accumulate(
        &self,
        gradients: [&Tensor; 2],
        scale: f64,
        input: Operands,
        y: &Tensor,
        reserve: &Tensor,
    ) -> Result<()> {
        let (work_bytes, reserve_bytes) = self.scratch_bytes(CUDNN_FWD_MODE_TRAINING)?;
        let (work, space) = (self.vector(work_bytes)?.write()?, self.vector(self.weight_bytes)?);
        ops::fill(&space, 0.0)?;
        let [x, hx, _] = self.access_all(input, self.input_lens, Tensor::read)?;
        let (y, lengths, sums) =
            (self.access(y, self.output_lens[0], Tensor::read)?, self.lengths.read()?, space.write()?);
        let reserve = self.access(reserve, self.elements(reserve_bytes), Tensor::write)?;
        // SAFETY: as in `forward`.
        launch(self.gpu, |handle| unsafe {
            call! { cudnnRNNBackwardWeights_v8(
                handle, self.stack.raw(), CUDNN_WGRAD_MODE_ADD, lengths.address(), self.input.raw(), x.address(),
                self.state.raw(), hx.address(), self.output.raw(), y.address(), self.weight_bytes, sums.address(),
                work_bytes, work.address(), reserve_bytes, reserve.address(),
            ) }
        })?;
        self.pair(&space, gradients, |sum, gradient| ops::apply(&CADD, gradient, &[gradient, sum], &[scale]))
    }
}
