//! The way from a contract to a primitive. If every operand's storage is private, the op joins the queue; otherwise it
//! runs at once. Either way the operands are checked now.

use crate::context::{self, Settings};
use crate::exec::{self, Entry, Format, Inputs, Kernel, OpKind, Operation, Region, Target, Value};
use crate::exec::{ReadSlot, Views, WriteSlot, call_log, emplace};
use crate::formula::{Formula, MAX_INPUTS};
use crate::view::check_bounds;
use crate::{Device, Result, Storage, Tensor, View, ViewMut};
use smallvec::SmallVec;
use std::rc::Rc;
use std::sync::Arc;

/// Where an operand's elements are.
pub(super) struct Located {
    storage: Arc<Storage>,
    /// Set if the storage is private.
    pub value: Option<Rc<Value>>,
    pub region: Region,
}

impl Located {
    #[inline]
    pub fn format(&self) -> Format {
        self.value.as_ref().map_or(Format::plain(self.storage.kind().dtype), |value| value.format)
    }
}

pub(super) struct Written {
    storage: Arc<Storage>,
    format: Format,
    pub region: Region,
    /// The length of the value that it makes, if it does not update the old one.
    len: Option<usize>,
}

/// A region of a storage that is not private.
fn view_of(storage: Arc<Storage>, region: &Region) -> Result<View> {
    Tensor::over(storage, region.offset, region.layout()).read()
}

/// One op's operands. Inputs are named before outputs, and no output overlaps an input that the primitive forbids.
pub struct Recorder {
    device: Device,
    pub(super) reads: SmallVec<[Located; MAX_INPUTS]>,
    pub(super) writes: SmallVec<[Written; 4]>,
}

impl Recorder {
    #[inline]
    pub fn new(device: Device) -> Self {
        Self { device, reads: SmallVec::new(), writes: SmallVec::new() }
    }

    /// With `as_stored`, the value may be in any format.
    #[inline(always)]
    pub(super) fn locate(&self, x: &Tensor, as_stored: bool) -> Result<Located> {
        let (storage, plain) = (x.filled_storage()?, Format::plain(x.dtype()));
        let plainly = || Region::new(x.offset(), x);
        let Some(mut contents) = storage.contents() else {
            return Ok(Located { storage: storage.clone(), value: None, region: plainly() });
        };
        let end = check_bounds(x.offset(), x, contents.len())?;
        let format = contents.reaching(end).format;
        let stored = if as_stored || format == plain { format.locate(x.offset(), x) } else { None };
        let region = stored.unwrap_or_else(|| {
            contents.convert(plain);
            plainly()
        });
        Ok(Located { storage: storage.clone(), value: Some(contents.top().clone()), region })
    }

    fn add_read(&mut self, x: &Tensor, as_stored: bool) -> Result<ReadSlot> {
        let located = self.locate(x, as_stored)?;
        self.reads.push(located);
        Ok(ReadSlot(self.reads.len() - 1))
    }

    /// An input whose view has the tensor's own type and strides.
    #[inline]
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

    #[inline(always)]
    fn add_write(&mut self, written: Written) -> WriteSlot {
        self.writes.push(written);
        WriteSlot(self.writes.len() - 1)
    }

    /// An output that the primitive also reads, or writes only some of.
    pub fn update(&mut self, out: &Tensor) -> Result<WriteSlot> {
        self.update_stored(out, false)
    }

    pub(super) fn update_stored(&mut self, out: &Tensor, as_stored: bool) -> Result<WriteSlot> {
        let located = self.locate(out, as_stored)?;
        Ok(self.add_write(Written {
            format: located.format(),
            storage: located.storage,
            region: located.region,
            len: None,
        }))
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
        let is_shared = self.writes.iter().any(|write| Arc::ptr_eq(&write.storage, storage));
        let Some(mut contents) = storage.contents().filter(|_| out.starts_its_storage() && !is_shared) else {
            return Ok(None);
        };
        let len = check_bounds(0, out, contents.len())?;
        let region =
            contents.can_overwrite(len, format, self.is_in_place(storage)).then(|| format.locate(0, out)).flatten();
        Ok(region.map(|region| self.add_write(Written { storage: storage.clone(), format, region, len: Some(len) })))
    }

    fn is_in_place(&self, storage: &Arc<Storage>) -> bool {
        self.reads.iter().any(|read| Arc::ptr_eq(&read.storage, storage))
    }

    fn can_wait(&self) -> bool {
        self.reads.iter().all(|read| read.value.is_some()) && self.writes.iter().all(|write| write.storage.is_private())
    }

    /// Has a kernel do the op. It makes about this many multiply-adds, if those are what it takes its time over.
    pub fn run(&mut self, multiplies: usize, kernel: impl Kernel) -> Result<()> {
        if self.can_wait() {
            return self.enqueue(OpKind::Kernel(Box::new(kernel), multiplies));
        }
        self.run_now(kernel)
    }

    /// For a kernel whose errors belong to the call.
    pub fn run_now(&mut self, kernel: impl Kernel) -> Result<()> {
        let (device, views) = (self.device, self.views()?);
        let outcome = Settings::current().launch(|| kernel.launch(&views));
        if context::is_launching() { outcome } else { device.submit().and(outcome) }
    }

    /// Does a pointwise op on layouts that are merged.
    pub(super) fn map(&mut self, formula: &'static Formula, scalars: &[f64]) -> Result<()> {
        if self.can_wait() {
            return self.enqueue(OpKind::Map(formula, SmallVec::from_slice(scalars)));
        }
        let (device, Views { reads, writes }) = (self.device, self.views()?);
        device.map(formula, &writes[0], &reads, scalars)
    }

    fn enqueue(&mut self, kind: OpKind) -> Result<()> {
        self.device.check_compiler()?;
        let (mut shared, mut inputs) = (emplace(|| Operation::new(self.device, kind)), Inputs::default());
        let operation = Rc::get_mut(&mut shared).expect("it is new");
        operation.reads.reserve_exact(self.reads.len());
        for Located { value, region, .. } in &mut self.reads {
            let value = value.take().expect("it is private");
            // A replay would take the later one.
            if !value.is_current.get() {
                call_log::abandon();
            }
            inputs.add(value);
            operation.reads.push(std::mem::take(region));
        }
        let mut targets = SmallVec::<[Target; 1]>::new();
        for nth in 0..self.writes.len() {
            let Written { storage, format, len, .. } = &self.writes[nth];
            let is_same = |other: &Written| Arc::ptr_eq(&other.storage, storage);
            // Outputs in one storage, as the gradients of a weight and a bias often are, make one value.
            let output = match self.writes[..nth].iter().position(is_same) {
                Some(earlier) => operation.writes[earlier].0,
                None => {
                    let mut contents = storage.contents().expect("it is private");
                    targets.push(match len.filter(|_| !self.writes[nth + 1..].iter().any(is_same)) {
                        Some(len) => contents.overwrite(len, *format, self.is_in_place(storage)),
                        None => contents.update(),
                    });
                    targets.len() - 1
                }
            };
            operation.write(output, std::mem::take(&mut self.writes[nth].region));
        }
        operation.outputs.extend(targets.iter().map(Target::output));
        let read = self.reads.iter().map(|read| read.storage.identity());
        call_log::note_op(&shared, read, self.writes.iter().map(|write| write.storage.identity()));
        exec::push(Entry::new(shared, inputs, targets));
        Ok(())
    }

    fn views(&mut self) -> Result<Views> {
        let mut views = Views::default();
        for Located { storage, value, region } in self.reads.drain(..) {
            views.reads.push(match value {
                Some(value) => {
                    exec::for_reading(&value)?.view(value.device, value.format.dtype, region.offset, region.layout())?
                }
                None => view_of(storage, &region)?,
            });
        }
        for Written { storage, format, region, len } in self.writes.drain(..) {
            let span = storage.contents().map(|mut contents| match len {
                Some(len) => contents.write_over(len, format),
                None => contents.write_top(),
            });
            views.writes.push(ViewMut(match span {
                Some(span) => span?.view(storage.device(), format.dtype, region.offset, region.layout())?,
                None => view_of(storage, &region)?,
            }));
        }
        Ok(views)
    }
}
