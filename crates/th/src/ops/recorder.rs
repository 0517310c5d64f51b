//! The way from a contract to a primitive. If every operand's storage is private, the op joins the queue; otherwise it
//! runs at once. Either way the operands are checked now.

use crate::context::{self, Settings};
use crate::exec::{self, Entry, Format, Kernel, Kind, Operand, ReadSlot, Region, Value, Views, WriteSlot};
use crate::formula::{Formula, MAX_INPUTS};
use crate::view::check_bounds;
use crate::{Device, Layout, Result, Storage, Tensor, View, ViewMut};
use smallvec::SmallVec;
use std::sync::Arc;

/// Where an operand's elements are, and in what type.
pub(super) struct Located {
    storage: Arc<Storage>,
    pub format: Format,
    pub region: Region,
}

impl Located {
    /// As a view, from a storage that is not private.
    fn view(self) -> Result<View> {
        Tensor::over(self.storage, self.region.offset, self.region.layout).read()
    }
}

/// One op's operands. Inputs are named before outputs, and no output overlaps an input that the primitive forbids.
pub struct Recorder {
    device: Device,
    /// Each with its value, if its storage is private.
    pub(super) reads: SmallVec<[(Located, Option<Arc<Value>>); MAX_INPUTS]>,
    /// Each with the length of the value that it makes, if it does not update the old one.
    pub(super) writes: SmallVec<[(Located, Option<usize>); 1]>,
}

impl Recorder {
    #[inline]
    pub fn new(device: Device) -> Self {
        Self { device, reads: SmallVec::new(), writes: SmallVec::new() }
    }

    #[inline(always)]
    pub(super) fn locate(x: &Tensor, as_stored: bool) -> Result<(Located, Option<Arc<Value>>)> {
        let storage = x.filled_storage()?.clone();
        let Some(mut contents) = storage.contents() else {
            let region = Region { offset: x.offset(), layout: x.layout().clone() };
            return Ok((Located { storage: storage.clone(), format: Format::plain(x.dtype()), region }, None));
        };
        let end = check_bounds(x.offset(), x, contents.len())?;
        let Operand { value, region } = contents.locate(x.offset(), x, end, as_stored);
        drop(contents);
        Ok((Located { storage, format: value.format, region }, Some(value)))
    }

    fn add_read(&mut self, x: &Tensor, as_stored: bool) -> Result<ReadSlot> {
        self.reads.push(Self::locate(x, as_stored)?);
        Ok(ReadSlot(self.reads.len() - 1))
    }

    /// An input whose view has the tensor's own type and strides.
    pub fn read(&mut self, x: &Tensor) -> Result<ReadSlot> {
        self.add_read(x, false)
    }

    pub fn read_optional(&mut self, x: Option<&Tensor>) -> Result<Option<ReadSlot>> {
        x.map(|x| self.read(x)).transpose()
    }

    /// An input in its memory format: its view has the tensor's sizes, but perhaps other strides, and 16 bits.
    pub fn read_stored(&mut self, x: &Tensor) -> Result<ReadSlot> {
        self.add_read(x, true)
    }

    fn add_write(&mut self, located: Located, len: Option<usize>) -> WriteSlot {
        self.writes.push((located, len));
        WriteSlot(self.writes.len() - 1)
    }

    /// An output that the primitive also reads, or writes only some of.
    pub fn update(&mut self, out: &Tensor) -> Result<WriteSlot> {
        self.update_stored(out, false)
    }

    pub(super) fn update_stored(&mut self, out: &Tensor, as_stored: bool) -> Result<WriteSlot> {
        Self::locate(out, as_stored).map(|(located, _)| self.add_write(located, None))
    }

    /// An output whose every element the primitive sets.
    pub fn overwrite(&mut self, out: &Tensor) -> Result<WriteSlot> {
        self.overwrite_as(out, Format::plain(out.dtype()))
    }

    /// The same in a memory format, which is plain or has come from [`Tensor::nhwc`] for the elements of `out`.
    pub fn overwrite_as(&mut self, out: &Tensor, format: Format) -> Result<WriteSlot> {
        self.try_overwrite(out, format)?.map_or_else(|| self.update(out), Ok)
    }

    /// `None` unless `out` can have a new value to itself.
    pub(super) fn try_overwrite(&mut self, out: &Tensor, format: Format) -> Result<Option<WriteSlot>> {
        let storage = out.filled_storage()?;
        let is_shared = self.writes.iter().any(|write| Arc::ptr_eq(&write.0.storage, storage));
        let Some(mut contents) = storage.contents().filter(|_| out.starts_its_storage() && !is_shared) else {
            return Ok(None);
        };
        let len = check_bounds(0, out, contents.len())?;
        let region =
            contents.can_overwrite(len, format, self.is_in_place(storage)).then(|| format.locate(0, out)).flatten();
        Ok(region.map(|region| self.add_write(Located { storage: storage.clone(), format, region }, Some(len))))
    }

    pub(super) fn layouts(&mut self) -> impl Iterator<Item = &mut Layout> {
        let reads = self.reads.iter_mut().map(|read| &mut read.0);
        reads.chain(self.writes.iter_mut().map(|write| &mut write.0)).map(|located| &mut located.region.layout)
    }

    fn is_in_place(&self, storage: &Arc<Storage>) -> bool {
        self.reads.iter().any(|read| Arc::ptr_eq(&read.0.storage, storage))
    }

    fn can_wait(&self) -> bool {
        self.reads.iter().all(|read| read.1.is_some()) && self.writes.iter().all(|write| write.0.storage.is_private())
    }

    /// Has a kernel do the op. It makes about this many multiply-adds, if those are what it takes its time over.
    pub fn run(&mut self, multiplies: usize, kernel: impl Kernel) -> Result<()> {
        if self.can_wait() {
            return self.enqueue(Kind::Kernel(Box::new(kernel), multiplies));
        }
        let (device, views) = (self.device, self.views()?);
        let outcome = Settings::current().launch(|| kernel.launch(&views));
        if context::is_launching() { outcome } else { device.submit().and(outcome) }
    }

    /// Does a pointwise op on layouts that are merged.
    pub(super) fn map(&mut self, formula: &'static Formula, scalars: &[f64]) -> Result<()> {
        if self.can_wait() {
            return self.enqueue(Kind::Map(formula, SmallVec::from_slice(scalars)));
        }
        let (device, Views { reads, writes }) = (self.device, self.views()?);
        device.map(formula, &writes[0], &reads, scalars)
    }

    fn enqueue(&mut self, kind: Kind) -> Result<()> {
        self.device.check_compiler()?;
        let (mut targets, mut outputs) = (SmallVec::new(), SmallVec::<[usize; 8]>::new());
        for nth in 0..self.writes.len() {
            let (Located { storage, format, .. }, len) = &self.writes[nth];
            let is_same = |other: &(Located, _)| Arc::ptr_eq(&other.0.storage, storage);
            // Outputs in one storage, as the gradients of a weight and a bias often are, make one value.
            let output = match self.writes[..nth].iter().position(is_same) {
                Some(earlier) => outputs[earlier],
                None => {
                    let mut contents = storage.contents().expect("it is private");
                    targets.push(match len.filter(|_| !self.writes[nth + 1..].iter().any(is_same)) {
                        Some(len) => contents.overwrite(len, *format, self.is_in_place(storage)),
                        None => contents.update(),
                    });
                    targets.len() - 1
                }
            };
            outputs.push(output);
        }
        let reads = self.reads.iter_mut().map(|(located, value)| Operand {
            value: value.take().expect("it is private"),
            region: located.region.clone(),
        });
        let writes = outputs.iter().zip(&self.writes).map(|(&output, write)| (output, write.0.region.clone()));
        exec::push(Entry::new(self.device, kind, reads, targets, writes, false));
        exec::poll();
        Ok(())
    }

    fn views(&mut self) -> Result<Views> {
        let mut views = Views::default();
        for (located, value) in self.reads.drain(..) {
            let Some(value) = value else {
                views.reads.push(located.view()?);
                continue;
            };
            let Region { offset, layout } = located.region;
            views.reads.push(exec::for_reading(&value)?.view(value.device, value.format.dtype, offset, layout)?);
        }
        for (located, len) in self.writes.drain(..) {
            let span = located.storage.contents().map(|mut contents| match len {
                Some(len) => contents.write_over(len, located.format),
                None => contents.write_top(),
            });
            let (device, dtype) = (located.storage.device(), located.format.dtype);
            views.writes.push(ViewMut(match span {
                Some(span) => span?.view(device, dtype, located.region.offset, located.region.layout)?,
                None => located.view()?,
            }));
        }
        Ok(views)
    }
}
