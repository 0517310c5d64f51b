//! Chooses the memory formats of Cuda tensors, and lets pointwise ops follow them.

use super::recorder::{Located, Recorder};
use crate::context::Precision;
use crate::exec::{self, Format, Planes, Views};
use crate::formula::{Formula, IDENTITY};
use crate::{DType, Device, Layout, Result, Tensor};

impl Tensor {
    /// That of the value which holds the first elements of its storage.
    #[inline]
    pub fn format(&self) -> Format {
        let contents = self.storage().and_then(|storage| storage.contents()).filter(|contents| contents.len() > 0);
        contents.map_or(Format::plain(self.dtype()), |contents| contents.top().format)
    }

    /// The type and the strides that its elements have in memory.
    pub fn stored(&self) -> Result<(DType, Layout)> {
        Recorder::new(self.device()?)
            .locate(self, true)
            .map(|located| (located.format().dtype, located.region.layout()))
    }

    /// NHWC with the channels along `dim`, if this tensor can be written so. It is in `dtype` if it is of floats.
    pub fn nhwc(&self, dim: usize, dtype: DType) -> Option<Format> {
        let planes = Planes::around(self.sizes(), dim);
        let dtype = match self.dtype() {
            DType::Float => dtype,
            // The indices of a pooling.
            DType::Long => DType::Long,
            _ => return None,
        };
        let suits = self.is_private() && self.offset() == 0 && self.is_contiguous() && planes.suit_nhwc();
        suits.then_some(Format { dtype, nhwc: Some(planes) })
    }

    /// Rewrites the storage as NHWC, if it is plain, is just this tensor, and there is room. Later copies and fills
    /// leave it so.
    pub fn make_nhwc(&self, dim: usize) {
        /// With fewer elements than this, a convolution's scratch space would not fit where their copy does not.
        const HUGE: usize = 1 << 26;
        let Some(format) = self.nhwc(dim, self.dtype()) else { return };
        let contents = self.storage().and_then(|storage| storage.contents());
        if let Some(mut contents) = contents.filter(|contents| contents.len() >= self.len())
            && (contents.top().len, contents.top().format) == (self.len(), contents.plain())
            && (self.len() < HUGE || contents.top().allocate().is_ok())
        {
            contents.convert(format);
        }
    }

    /// Rewrites a storage that is held in 16 bits in its own type, unless that is `allowed`.
    pub fn widen_storage(&self, allowed: DType) {
        let format = self.format();
        if ![self.dtype(), allowed].contains(&format.dtype)
            && let Some(mut contents) = self.storage().and_then(|storage| storage.contents())
        {
            contents.convert(Format { dtype: self.dtype(), ..format });
        }
    }

    /// Whether it is all of a storage that nothing has written, and whose value could do without a buffer.
    pub(super) fn is_new_and_evictable(&self) -> bool {
        let contents = self.storage().and_then(|storage| storage.contents()).filter(|_| self.starts_its_storage());
        contents.filter(|contents| contents.len() == self.len() && !crate::is_eager()).is_some_and(|contents| {
            contents.top().is_undefined && contents.top().bytes() >= contents.top().device.least_recomputed_bytes()
        })
    }

    /// Gives up the buffer of what was just written, until it is read.
    pub(super) fn evict(&self) -> Result<()> {
        exec::flush()?;
        self.storage().and_then(|storage| storage.contents()).iter().for_each(|contents| contents.top().evict());
        Ok(())
    }

    /// Says that the elements are about to be overwritten piece by piece, from `sources`, whose format they then take.
    pub(super) fn discard(&self, sources: &[&Self]) -> Result<()> {
        let formats = || sources.iter().map(|source| source.format());
        let dim = sources.iter().find_map(|source| source.channel_dim(source.format()));
        let dtype = formats().map(|format| format.dtype).reduce(|a, b| if a == b { a } else { DType::Float });
        let format = dim.or_else(|| self.channel_dim(self.format())).and_then(|dim| self.nhwc(dim, dtype?));
        let mut op = Recorder::new(self.device()?);
        match op.try_overwrite(self, format.unwrap_or(Format::plain(self.dtype())))? {
            Some(_) => op.run(0, |_: &Views| Ok(())),
            None => Ok(()),
        }
    }

    /// The dimension that a format has as its channels, if it is NHWC of this tensor's planes.
    fn channel_dim(&self, format: Format) -> Option<usize> {
        let planes = format.nhwc?;
        (0..self.rank()).find(|&dim| Planes::around(self.sizes(), dim) == planes)
    }
}

/// The format of a pointwise result that overwrites `out`: that of an input, where one is NHWC.
fn result_format(op: &Recorder, formula: &Formula, out: &Tensor) -> Format {
    let nhwc = op.reads.iter().filter(|read| read.format().nhwc.is_some()).map(|read| read.region.layout());
    let mut alike = nhwc.filter(|layout| layout.has_sizes(out.sizes()));
    let inherited = alike.find_map(|layout| layout.dims().position(|(size, stride)| size > 1 && stride == 1));
    // A copy or a fill keeps the NHWC that `out` had, or the layer that reads it would convert it at every step.
    let is_source = op.reads.is_empty() || std::ptr::eq(formula, &IDENTITY);
    let Some(dim) = inherited.or_else(|| is_source.then(|| out.channel_dim(out.format()))?) else {
        return Format::plain(out.dtype());
    };

    let narrow = Precision::current().activations();
    let is_broadcast = |layout: &Layout| layout.dims().any(|(size, stride)| size > 1 && stride == 0);
    let allows = |read: &Located| {
        let (held, depth) = (read.format().dtype, read.value.as_ref().map_or(0, |value| value.depth));
        // A running total gets its 32 bits after a few steps.
        let is_total = held.is_narrow() && depth >= exec::MOST_DEPTH;
        (held == narrow || read.region.strided().is_some_and(is_broadcast)) && !is_total
    };
    let is_narrow = inherited.is_some() && formula.suits_16_bits && op.reads.iter().all(allows);
    out.nhwc(dim, if is_narrow { narrow } else { DType::Float }).unwrap_or(Format::plain(out.dtype()))
}

#[derive(Clone, Copy)]
pub(super) enum Output<'a> {
    /// It may get a value of its own.
    Whole(&'a Tensor),
    /// A piece of a tensor that was [discarded](Tensor::discard), whose format it keeps.
    Piece(&'a Tensor),
}

/// `out = formula(inputs; scalars)` on a Cuda device, in the order of `out`'s memory. An input is `out` or clear of it.
pub(super) fn pointwise(
    device: Device,
    formula: &'static Formula,
    output: Output,
    inputs: &[&Tensor],
    scalars: &[f64],
) -> Result<()> {
    let (Output::Whole(out) | Output::Piece(out)) = output;
    let (mut op, is_copy) = (Recorder::new(device), std::ptr::eq(formula, &IDENTITY));
    inputs.iter().try_for_each(|input| op.read_stored(input).map(drop))?;
    let format = result_format(&op, formula, out);
    if matches!(output, Output::Piece(_)) || op.try_overwrite(out, format)?.is_none() {
        // Part of a value of 16 bits takes only what fits it exactly.
        out.widen_storage(if is_copy { op.reads[0].format().dtype } else { out.dtype() });
        op.update_stored(out, true)?;
    }
    if merge_layouts(&mut op, out, inputs, is_copy)? {
        return op.map(formula, scalars);
    }
    let scalars = scalars.to_vec();
    op.run(0, move |views: &Views| device.map(formula, &views.writes[0], &views.reads, &scalars))
}

/// Merges the layouts of a pointwise op, in the order of `out`'s memory. `false` if it should run alone, as it is.
fn merge_layouts(op: &mut Recorder, out: &Tensor, inputs: &[&Tensor], is_copy: bool) -> Result<bool> {
    let written = op.writes[0].region.layout();
    let is_alike = inputs.iter().all(|input| input.has_sizes(out.sizes()));
    let order = written.memory_order(out.rank()).filter(|_| is_alike);
    let merged =
        |layout: &Layout| order.as_ref().map_or_else(|| layout.merged(), |order| Layout::merge(layout.dims_in(order)));
    let written = merged(&written);
    if written.may_repeat() {
        return Ok(false);
    }
    for (nth, &input) in inputs.iter().enumerate() {
        let region = &mut op.reads[nth].region;
        let Some(layout) = region.strided().map(merged) else { continue };
        // A copy turns a tensor round much faster than a formula reads across it.
        if is_alike && layout.is_transposed() && !layout.may_repeat() {
            if is_copy {
                return Ok(false);
            }
            let source = order.as_ref().map_or(Ok(input.clone()), |order| input.permute(order))?;
            op.read(&source.converted_plainly(source.dtype())?.view(&[out.len()])?)?;
            op.reads.swap_remove(nth);
        } else {
            region.relay(layout);
        }
    }
    op.writes[0].region.relay(written);
    Ok(true)
}
