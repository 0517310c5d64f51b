//! What a private storage holds, and how each kind of access changes that.
//!
//! A tensor that has shrunk overwrites only the start of its storage. So the contents are a stack of values, each of
//! which ends before the one beneath, whose rest shows. One that is largely covered is trimmed to that rest. An access
//! that reaches past the top merges them.

use crate::buffer::Span;
use crate::exec::{self, Entry, Format, History, OpKind, Operation, Planes, Region, Target, Value, Views, emplace};
use crate::{DType, Device, Layout, Result};
use smallvec::SmallVec;
use std::rc::Rc;

const FEW_PIECES: usize = 8;
const MOST_PIECES: usize = 256;
/// A value is trimmed if that saves at least one part in so many, which keeps the copying in proportion to the write.
const TRIMMED_SHARE: usize = 8;
/// From this size on, a value's memory matters more than the host's work on it.
const LARGE_BYTES: usize = 1 << 20;

/// A value, and where in its storage it starts. The top one starts at 0.
struct Piece {
    start: usize,
    value: Rc<Value>,
}

impl Piece {
    fn end(&self) -> usize {
        self.start + self.value.len
    }
}

pub(crate) struct Contents {
    device: Device,
    dtype: DType,
    /// The storage's. The lowest value may be longer, with room to grow.
    len: usize,
    pieces: SmallVec<[Piece; 2]>,
    history: History,
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.pieces.iter().for_each(|piece| piece.value.retire());
    }
}

/// Where a view starts that has all of `len` elements from `first` on, and that strides can describe in NHWC.
fn rest(nhwc: Option<Planes>, len: usize, first: usize) -> (usize, Layout) {
    let Some(Planes { batch, channels, positions }) = nhwc else { return (first, Layout::vector(len - first)) };
    let samples = batch - first / (channels * positions);
    let planes = if samples == 1 { channels - first / positions % channels } else { channels };
    let layout = Layout::contiguous(&[samples, planes, positions]).expect("they are a tensor's");
    (len - layout.len(), layout)
}

impl Contents {
    pub fn new(device: Device, dtype: DType) -> Self {
        Self { device, dtype, len: 0, pieces: SmallVec::new(), history: History::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.pieces.first().map_or(0, Piece::end)
    }

    /// The value that has the first elements.
    #[inline(always)]
    pub fn top(&self) -> &Rc<Value> {
        &self.pieces.last().expect("the storage has elements").value
    }

    pub fn plain(&self) -> Format {
        Format::plain(self.dtype)
    }

    /// All that decides which ops an access queues: some words, and the planes of NHWC. `None` if more than the top
    /// value may do so.
    #[inline(always)]
    pub fn replay_key(&self) -> Option<([usize; 4], Option<Planes>)> {
        let device = std::ptr::from_ref(self.device).addr();
        let Some(Piece { value: top, .. }) = self.pieces.last() else { return Some(([device, 0, 0, 0], None)) };
        let (Format { dtype, nhwc }, depth) = (top.format, top.depth.min(exec::MOST_DEPTH + 1));
        let flags = u32::from_le_bytes([dtype as u8, depth, top.is_undefined.into(), nhwc.is_some().into()]);
        (self.pieces.len() < FEW_PIECES).then_some(([device, self.len, top.len, flags as usize], nhwc))
    }

    /// Allocates now, so that a size that cannot be had is the error of the call that asked for it.
    pub fn resize(&mut self, len: usize, capacity: usize) -> Result<()> {
        if len == 0 {
            self.pieces.drain(..).for_each(|piece| piece.value.retire());
        } else if capacity != self.capacity() {
            let mut room = Value::new(self.device, self.plain(), capacity, &self.history);
            room.is_undefined = true;
            room.set_buffer(Some(room.allocate()?));
            self.pieces.retain(|piece| !piece.value.is_undefined);
            if self.is_crowded() || self.capacity() > capacity {
                self.merge(usize::MAX);
            }
            self.pieces.insert(0, Piece { start: 0, value: Rc::new(room) });
            if capacity < self.top().len {
                self.merge(usize::MAX);
            }
        }
        self.len = len;
        Ok(())
    }

    /// Puts in the place of the top value what `next` makes of it.
    #[inline(always)]
    fn replace(&mut self, is_partial: bool, next: impl FnOnce(&Value) -> Value) -> Target {
        let top = &mut self.pieces.last_mut().expect("the storage has elements").value;
        let value = emplace(|| next(top));
        let previous = std::mem::replace(top, value.clone());
        previous.is_base.set(is_partial);
        previous.is_current.set(false);
        Target { value, previous: Some(previous), is_partial }
    }

    /// Queues an op that the script did not ask for.
    fn push(&self, kind: OpKind, from: Option<(Rc<Value>, Region)>, target: Target, to: Region) {
        exec::call_log::abandon();
        exec::push(Entry::with_operands(Operation::implicit(self.device, kind), from, target, to));
    }

    fn copy(&self, target: Target, to: Region, from: (Rc<Value>, Region)) {
        let device = self.device;
        let copy = move |views: &Views| device.copy(&views.writes[0], &views.reads[0]);
        self.push(OpKind::Kernel(Box::new(copy), 0), Some(from), target, to);
    }

    /// Rewrites the top value in another format. If both are NHWC, the planes are the same.
    pub fn convert(&mut self, format: Format) {
        if self.top().format == format {
            return;
        }
        let value = self.top().clone();
        let layout = match format.nhwc.xor(value.format.nhwc) {
            Some(planes) => Layout::contiguous(&planes.sizes()).expect("they are a tensor's"),
            None => Layout::vector(value.len),
        };
        let locate = |format: Format| format.locate(0, &layout).unwrap_or_else(|| Region::vector(0, value.len));
        let (to, region) = (locate(format), locate(value.format));
        let mut next = value.successor(format);
        next.is_undefined = value.is_undefined;
        let target = self.replace(false, |_| next);
        self.copy(target, to, (value, region));
    }

    /// Whether the pieces should be merged, which computes again those that have no buffer.
    fn is_crowded(&self) -> bool {
        let resident = self.pieces.iter().filter(|piece| piece.value.is_resident.get());
        let is_wasteful = || 4 * resident.map(|piece| piece.value.len).sum::<usize>() > 5 * self.capacity();
        self.pieces.len() >= MOST_PIECES || self.pieces.len() >= FEW_PIECES && is_wasteful()
    }

    /// Makes one value, in the plain format, of the pieces that have the first `end` elements.
    fn merge(&mut self, end: usize) {
        let lowest = self.pieces.iter().rposition(|piece| piece.end() >= end).unwrap_or(0);
        if self.pieces[lowest].start > 0 {
            let mut base = Value::new(self.device, self.plain(), self.pieces[lowest].end(), &self.history);
            // As a state it keeps no recipe, which would reach back through every earlier merge.
            base.depth = 1;
            let value = Rc::new(base);
            let target = Target { value: value.clone(), previous: None, is_partial: false };
            self.push(OpKind::Kernel(Box::new(|_: &Views| Ok(())), 0), None, target, Region::vector(0, value.len));
            self.pieces.insert(lowest, Piece { start: 0, value });
        }
        let upper: Vec<_> = self.pieces.drain(lowest + 1..).collect();
        self.convert(self.plain());
        for piece in upper {
            self.pieces.push(piece);
            self.convert(self.plain());
            let Piece { start, value } = self.pieces.pop().expect("it was just pushed");
            value.is_current.set(false);
            match value.len.min(self.top().len.saturating_sub(start)) {
                0 => value.retire(),
                len => {
                    let target = self.update();
                    self.copy(target, Region::vector(start, len), (value, Region::vector(0, len)));
                }
            }
        }
    }

    /// Cuts off the start of the top value, whose elements below `end` are about to be covered.
    fn trim(&mut self, end: usize) {
        let Some(Piece { start, value }) = self.pieces.last().filter(|top| !top.value.is_undefined) else { return };
        let (cut, layout) = rest(value.format.nhwc, value.len, end.saturating_sub(*start));
        // It takes a launch, which dropping a buffer does not.
        let least_bytes = 4 * self.device.least_recomputed_bytes();
        if cut < value.len / TRIMMED_SHARE || cut * value.format.dtype.width() < least_bytes {
            return;
        }
        let from = (value.clone(), value.format.locate(cut, &layout).expect("it is whole planes"));
        let target = self.replace(false, |top| {
            Value::new(top.device, Format::plain(top.format.dtype), layout.len(), &History::default())
        });
        self.pieces.last_mut().expect("it is the top").start += cut;
        self.copy(target, Region::new(0, &layout), from);
    }

    /// The top value, once it holds the first `end` elements.
    #[inline]
    pub fn reaching(&mut self, end: usize) -> &Rc<Value> {
        if end > self.top().len {
            self.merge(end);
        }
        self.top()
    }

    /// Whether an op that writes just the first `len` elements should [`Self::overwrite`] them, rather than update.
    #[inline(always)]
    pub fn can_overwrite(&mut self, len: usize, format: Format, is_in_place: bool) -> bool {
        len >= self.top().len.min(self.len) || self.can_cover_part(format, is_in_place)
    }

    fn can_cover_part(&mut self, format: Format, is_in_place: bool) -> bool {
        if self.is_crowded() {
            self.merge(usize::MAX);
        }
        // A storage that is small, or is being filled piece by piece, stays one value.
        let top = self.top();
        let stays_whole =
            top.format == format && (top.bytes() < LARGE_BYTES || top.is_undefined || top.depth > exec::MOST_DEPTH);
        format != self.plain() || !is_in_place && !stays_whole
    }

    /// Takes the top piece, if none of it shows past the first `len` elements.
    fn pop_within(&mut self, len: usize) -> Option<Piece> {
        (self.pieces.last()?.end().min(self.len) <= len).then(|| self.pieces.pop())?
    }

    /// A new value for the first `len` elements. `is_in_place` says that it is computed from the old one.
    #[inline(always)]
    pub fn overwrite(&mut self, len: usize, format: Format, is_in_place: bool) -> Target {
        let top = &self.pieces.last().expect("the storage has elements").value;
        if is_in_place && top.len == len {
            return self.replace(false, |top| top.successor(format));
        }
        self.history.close(top);
        let (device, history) = (self.device, self.history);
        let next = move || Value::new(device, format, len, &history);
        let mut target = match top.len == len && self.pieces.len() == 1 {
            true => self.replace(false, |_| next()),
            false => self.cover(next(), is_in_place),
        };
        // One that has no buffer to pass on is let go, and with it what its recipe holds.
        let is_unstored = |old: &Value| old.is_evicted() && old.pending.get() == 0;
        // The ops that wait before this one may need the room.
        let is_large_and_fresh = |old: &Value| old.is_undefined && old.bytes() >= LARGE_BYTES;
        target.previous.take_if(|old| is_unstored(old) || is_large_and_fresh(old));
        target
    }

    /// Puts `next` on top, in the place of the pieces that it hides.
    #[inline(never)]
    fn cover(&mut self, next: Value, is_in_place: bool) -> Target {
        let (len, mut previous) = (next.len, None);
        while let Some(Piece { value: covered, .. }) = self.pop_within(len) {
            covered.is_current.set(false);
            previous.replace(covered).iter().for_each(|covered| covered.retire());
        }
        if previous.is_none() && !is_in_place {
            self.top().evict();
        }
        if !self.pieces.is_empty() {
            self.trim(len);
        }
        let value = Rc::new(next);
        self.pieces.push(Piece { start: 0, value: value.clone() });
        Target { value, previous, is_partial: false }
    }

    /// A new value that differs from the top one only where the op writes.
    pub fn update(&mut self) -> Target {
        self.replace(true, |top| top.successor(top.format))
    }

    fn plain_value(&mut self, end: usize) -> Option<Rc<Value>> {
        (self.len > 0).then(|| {
            self.reaching(end.min(self.len));
            self.convert(self.plain());
            self.top().clone()
        })
    }

    /// The first `end` elements in the plain format, once all that they depend on is launched.
    pub fn read(&mut self, end: usize) -> Result<Span> {
        let Some(value) = self.plain_value(end) else { return Ok(Span::default()) };
        exec::for_reading(&value)
    }

    /// Like [`Self::read`], for a write in place.
    pub fn write(&mut self, end: usize) -> Result<Span> {
        self.plain_value(end).map_or(Ok(Span::default()), |_| self.write_top())
    }

    /// The top value as it is stored, for a write in place.
    pub fn write_top(&mut self) -> Result<Span> {
        let value = self.top().clone();
        let span = exec::for_writing(&value)?;
        let target = self.replace(false, |top| top.successor(top.format));
        Ok(Self::settle(target, span))
    }

    /// Like [`Self::write`], in the place of [`Self::overwrite`].
    pub fn write_over(&mut self, len: usize, format: Format) -> Result<Span> {
        exec::flush()?;
        let top = self.top();
        let is_reusable = (top.len, top.format) == (len, format) && top.can_yield(0);
        let span = match top.buffer().filter(|_| is_reusable) {
            Some(buffer) => Span { buffer: Some(buffer), start: 0, len },
            None => Span::allocate(self.device, format.dtype, len)?,
        };
        let target = self.overwrite(len, format, false);
        Ok(Self::settle(target, span))
    }

    /// Makes a root of a value that code outside the queue is about to write.
    fn settle(Target { value, previous, .. }: Target, span: Span) -> Span {
        previous.iter().for_each(|previous| previous.retire());
        span.buffer.iter().for_each(|buffer| buffer.packed.reset(!crate::is_eager()));
        value.set_buffer(span.buffer.clone());
        span
    }
}
