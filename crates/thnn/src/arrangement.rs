//! Lets a layer that treats every channel alike run on NHWC, and in 16 bits.

use smallvec::SmallVec;
use th::context::Precision;
use th::exec::{Kernel, ReadSlot, WriteSlot};
use th::ops::{self, Recorder};
use th::{DType, Result, Tensor};

/// Records an op whose kernel gets all of its whole operands contiguous, in one order, and its floats in one type.
pub struct Arranged {
    pub op: Recorder,
    /// The dimension that is moved to the end, if any.
    channels: Option<usize>,
    floats: DType,
    inputs: SmallVec<[Tensor; 2]>,
    /// The outputs that the kernel cannot write where they are, and what it writes in their place.
    staged: SmallVec<[[Tensor; 2]; 1]>,
}

impl Arranged {
    /// It is NHWC if one of the operands is, as an output is that the next layer has rearranged before.
    pub fn new(channels: Option<usize>, inputs: &[&Tensor], outputs: &[&Tensor]) -> Result<Self> {
        let channels = channels.filter(|_| inputs.iter().chain(outputs).any(|x| x.format().nhwc.is_some()));
        let is_narrow = |x: &&Tensor| x.dtype() != DType::Float || x.format().dtype == DType::Half;
        let floats = match Precision::current() {
            Precision::Bf16 if channels.is_some() => DType::BFloat16,
            Precision::Fp16 if channels.is_some() && inputs.iter().all(is_narrow) => DType::Half,
            _ => DType::Float,
        };
        let (op, (inputs, staged)) = (Recorder::new(inputs[0].device()?), Default::default());
        Ok(Self { op, channels, floats, inputs, staged })
    }

    pub fn is_nhwc(&self) -> bool {
        self.channels.is_some()
    }

    fn dtype(&self, x: &Tensor) -> DType {
        if x.dtype() == DType::Float { self.floats } else { x.dtype() }
    }

    pub fn read(&mut self, x: &Tensor) -> Result<ReadSlot> {
        self.inputs.push(x.clone());
        let Some(dim) = self.channels else { return self.op.read(&*x.contiguous()?) };
        x.make_nhwc(dim);
        x.widen_storage(self.floats);
        let x = x.with_last(dim)?;
        match x.stored()? {
            (dtype, layout) if dtype == self.dtype(&x) && layout.is_contiguous() => self.op.read_stored(&x),
            _ => self.op.read(&x.converted_plainly(self.dtype(&x))?),
        }
    }

    pub fn overwrite(&mut self, out: &Tensor) -> Result<WriteSlot> {
        let (ordered, dtype) = (self.channels.map_or(Ok(out.clone()), |dim| out.with_last(dim))?, self.dtype(out));
        if !self.inputs.iter().any(|input| input.may_overlap(out)) {
            match self.channels.and_then(|dim| out.nhwc(dim, dtype)) {
                Some(format) => return self.op.overwrite_as(&ordered, format),
                None if ordered.is_contiguous() && dtype == out.dtype() => return self.op.overwrite(&ordered),
                None => {}
            }
        }
        let staged = Tensor::new(dtype, out.device()?, ordered.sizes())?;
        let slot = self.op.overwrite(&staged)?;
        self.staged.push([ordered, staged]);
        Ok(slot)
    }

    pub fn run(&mut self, kernel: impl Kernel) -> Result<()> {
        self.op.run(0, kernel)?;
        self.staged.iter().try_for_each(|[out, staged]| ops::copy(out, staged))
    }
}
