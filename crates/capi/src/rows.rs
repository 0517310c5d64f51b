//! The rows that only C needs. Addresses come as numbers.

use crate::storage::{self, Callbacks};
use crate::{enter_device, registry};
use signature::{Library, args::*, define};
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::device::{self, Store};
use th::ops::{self, Source};
use th::{Error, Family, Kind, Layout, Memory, Result, Tensor, cpu, ensure, invalid, lock};
use thc::{card, current_card};

/// The blocks that `THCudaMalloc` and `THCudaHostAlloc` have given out, by address.
static BLOCKS: Mutex<BTreeMap<usize, Box<dyn Memory>>> = Mutex::new(BTreeMap::new());

type MaybeLongs = Option<Longs<false>>;

unsafe extern "C" {
    safe fn lgamma(x: f64) -> f64;
}

pub fn define(library: &mut Library) {
    objects(library);
    views(library);
    devices(library);
    define! { library, Family::Numbers;
        "scatterAdd"(x: In, dim: Position, positions: Indices, source: In) =>
            ops::scatter(x, dim, positions, Source::Elements(source), Store::Add);
        "medianall"(x: In) => {
            let (mut values, mut positions) = (Tensor::empty(x.kind()), Tensor::empty(x.kind().with(th::DType::Long)));
            let line = x.contiguous()?.view(&[x.len()])?;
            ops::Ranked { values: &mut values, positions: &mut positions }.median(&line, None)?;
            values.item()
        };
    }
    define! { library, Family::Floats;
        "lgamma"(out: Mut, x: In) => {
            let values = Tensor::from_values(x.sizes(), x.to_vec()?.into_iter().map(|value| lgamma(value)))?;
            out.resize(x.sizes()).and_then(|()| ops::copy(out, &values))
        };
    }
}

fn objects(library: &mut Library) {
    define! { library, Family::All;
        "count"(address: usize, change: i64) => registry::count(address, change as isize).map(drop);
        "check"(x: AnyTensor) => if x.is_empty() { Ok(()) } else { x.write().map(drop) };
        "check"(_storage: AnyStorage) => Ok(());
        "swap"(a: Storage, b: Storage) => {
            let contents = [Tensor::whole(b)?.duplicate()?, Tensor::whole(a)?.duplicate()?];
            [a, b].into_iter().zip(contents).try_for_each(|(storage, values)| {
                storage.resize(values.len())?;
                ops::copy(&Tensor::whole(storage)?, &values)
            })
        };
        "adopt"(kind: Kind, address: usize, len: usize, callbacks: usize) =>
            // SAFETY: the callbacks are our own library's, and its caller vouches for the memory.
            unsafe { storage::adopt(kind, address, len, *(callbacks as *const Callbacks)) };
    }
}

/// Each makes a new tensor, or changes the one that it is given.
fn views(library: &mut Library) {
    define! { library, Family::All;
        "resize"(x: Mut, sizes: MaybeLongs, strides: MaybeLongs) => match strides {
            Some(_) => x.relay(as_layout(sizes.unwrap_or_default(), strides)?),
            None => x.resize(&as_sizes(sizes.unwrap_or_default())),
        };
        "over"(out: Out, storage: Option<Storage>, offset: usize, sizes: MaybeLongs, strides: MaybeLongs) => {
            let layout = as_layout(sizes.unwrap_or_default(), strides)?;
            let start = storage.map(|storage| Tensor::over(storage.clone(), offset, Layout::default()));
            *out = start.unwrap_or_else(|| Tensor::empty(out.kind()));
            out.relay(layout)
        };
        "narrow"(out: Out, x: In, dim: usize, first: usize, len: usize) =>
            x.narrow(dim, first, len).map(|view| *out = view);
        "select"(out: Out, x: In, dim: usize, index: usize) => {
            ensure!(x.rank() > 1, "cannot select on a vector");
            x.select(dim, index).map(|view| *out = view)
        };
        "transpose"(out: Out, x: In, a: usize, b: usize) => x.transpose(a, b).map(|view| *out = view);
        "unfold"(out: Out, x: In, dim: usize, len: usize, step: usize) =>
            x.unfold(dim, len, step).map(|view| *out = view);
        "unsqueeze"(out: Out, x: In, dim: usize) => x.unsqueeze(dim).map(|view| *out = view);
        "expand"(out: Out, x: In, sizes: Sizes) => {
            let padded = (x.rank()..sizes.len()).try_fold(x.clone(), |x, _| x.unsqueeze(0))?;
            padded.expand(sizes).map(|view| *out = view)
        };
    }
}

fn devices(library: &mut Library) {
    define! { library, Family::All;
        "stream"(index: usize = device::current(), number: usize = thc::stream::current()) => {
            enter_device().and_then(|()| thc::stream::check(number))?;
            card(index)?.map_or(Ok(0), |gpu| Ok::<_, Error>(gpu.stream(number)?.raw().addr()))
        };
        "allocate"(bytes: usize) => device::accelerator(device::current())?.allocate(bytes).map(hand_out);
        "allocatePinned"(bytes: usize) => match current_card()? {
            Some(_) => thc::memory::pinned(bytes).map(hand_out),
            None => cpu::HOST.allocate(bytes).map(hand_out),
        };
        "deallocate"(address: usize) => take_back(address);
    }
}

fn hand_out(block: Box<dyn Memory>) -> usize {
    let address = block.address();
    lock(&BLOCKS).insert(address, block);
    address
}

fn take_back(address: usize) -> Result<()> {
    lock(&BLOCKS).remove(&address).map(drop).ok_or_else(|| invalid!("no block was allocated at {address:#x}"))
}
