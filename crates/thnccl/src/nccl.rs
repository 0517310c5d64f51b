//! NVIDIA's NCCL 2, opened at first use.
#![allow(unsafe_code)]

use crate::Collective;
use cudarc::driver::sys::CUstream;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use th::{DType, Error, Result, Tensor, invalid};
use thc::library::{Handle, Once, text};

type Communicator = *mut c_void;
/// Of memory on a card.
type Address = usize;

/// `ncclUniqueId`, by which processes name the communicator that they share.
#[repr(C)]
struct Name([u8; 128]);

/// `ncclSum`.
const SUM: c_int = 0;

thc::api! {
    struct Api {
        fn ncclGetVersion(*mut c_int) -> c_int;
        fn ncclGetErrorString(c_int) -> *const c_char;
        fn ncclGetUniqueId(*mut Name) -> c_int;
        fn ncclCommInitRank(*mut Communicator, c_int, Name, c_int) -> c_int;
        fn ncclCommInitAll(*mut Communicator, c_int, *const c_int) -> c_int;
        fn ncclGroupStart() -> c_int;
        fn ncclGroupEnd() -> c_int;
        fn ncclAllReduce(Address, Address, usize, c_int, c_int, Communicator, CUstream) -> c_int;
        fn ncclReduce(Address, Address, usize, c_int, c_int, c_int, Communicator, CUstream) -> c_int;
        fn ncclBroadcast(Address, Address, usize, c_int, c_int, Communicator, CUstream) -> c_int;
        fn ncclAllGather(Address, Address, usize, c_int, Communicator, CUstream) -> c_int;
        fn ncclReduceScatter(Address, Address, usize, c_int, c_int, Communicator, CUstream) -> c_int;
    }
}

fn api() -> Result<&'static Api> {
    static API: Once<Api> = Once::new();
    API.get(|| thc::catalog::NCCL.find(Api::resolve))
}

fn check(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: NCCL returns a static string for any status.
    let cause = unsafe { text((api()?.ncclGetErrorString)(status)) };
    Err(Error::Device(format!("NCCL failed: {cause}. Set NCCL_DEBUG=WARN for its own account.")))
}

/// As in 21403 for 2.14.3. An error says why there is no NCCL.
pub fn version() -> Result<usize> {
    let mut version = 0;
    // SAFETY: the call writes only to its argument.
    check(unsafe { (api()?.ncclGetVersion)(&mut version) }).map(|()| version as usize)
}

/// What one process makes, and all give to [`Communicators::member`].
pub fn unique_name() -> Result<Vec<u8>> {
    let mut name = Name([0; 128]);
    // SAFETY: the call writes only to its argument.
    check(unsafe { (api()?.ncclGetUniqueId)(&mut name) }).map(|()| name.0.into())
}

/// `ncclDataType_t`.
fn element(dtype: DType) -> c_int {
    match dtype {
        DType::Char => 0,
        DType::Byte => 1,
        DType::Int => 2,
        DType::Long => 4,
        DType::Half => 6,
        DType::Float => 7,
        DType::Double => 8,
        DType::Short | DType::BFloat16 => unreachable!("the contract refuses Shorts, and no class has the other"),
    }
}

/// The ranks that this process has in one communicator, each with its card.
/// They last as long as the process, since destroying one waits for peers that may be gone.
pub struct Communicators(Vec<(&'static thc::Gpu, Handle<c_void>)>);

impl Communicators {
    /// A rank for each of these cards.
    pub fn clique(cards: &[usize]) -> Result<Self> {
        let (gpus, mut raw) = (thc::gpus()?, vec![null_mut(); cards.len()]);
        let numbers: Vec<_> = cards.iter().map(|&card| gpus[card].ordinal).collect();
        // NCCL takes its buffers from the driver.
        cards.iter().try_for_each(|&card| gpus[card].empty_cache())?;
        // NCCL leaves the thread on the card that it found it on.
        gpus[cards[0]].enter()?;
        // SAFETY: both arrays have as many elements as it is told.
        check(unsafe { (api()?.ncclCommInitAll)(raw.as_mut_ptr(), cards.len() as c_int, numbers.as_ptr()) })?;
        Ok(Self(cards.iter().zip(raw).map(|(&card, raw)| (&gpus[card], Handle(raw))).collect()))
    }

    /// One rank of several processes'. Returns when all have come.
    pub fn member(card: usize, name: &[u8], rank: usize, ranks: usize) -> Result<Self> {
        let name = Name(name.try_into().map_err(|_| invalid!("rank 0 sent no name for NCCL"))?);
        let (gpu, mut raw) = (&thc::gpus()?[card], null_mut());
        gpu.empty_cache().and_then(|()| gpu.enter())?;
        // SAFETY: the call writes only to its first argument.
        check(unsafe { (api()?.ncclCommInitRank)(&mut raw, ranks as c_int, name, rank as c_int) })?;
        Ok(Self(vec![(gpu, Handle(raw))]))
    }

    /// Queues the collective. There is an input and an output on each rank's card, which its contract has checked.
    pub fn run(&self, collective: Collective, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (api, mut ranks) = (api()?, Vec::new());
        for ((gpu, raw), (input, output)) in self.0.iter().zip(inputs.iter().zip(outputs)) {
            ranks.push((input.read()?, output.write()?, raw.0, gpu.enter()?.raw()));
        }
        // SAFETY: the call takes nothing.
        check(unsafe { (api.ncclGroupStart)() })?;
        let queued = ranks.iter().try_for_each(|&(ref input, ref output, raw, stream)| {
            let (from, to, len, of) = (input.address(), output.address(), input.len(), element(input.dtype()));
            // SAFETY: the contract checked that both views are contiguous, and as long as the collective needs.
            check(unsafe {
                match collective {
                    Collective::AllReduce => (api.ncclAllReduce)(from, to, len, of, SUM, raw, stream),
                    Collective::Reduce(root) => (api.ncclReduce)(from, to, len, of, SUM, root as c_int, raw, stream),
                    Collective::Broadcast(root) => (api.ncclBroadcast)(from, to, len, of, root as c_int, raw, stream),
                    Collective::AllGather => (api.ncclAllGather)(from, to, len, of, raw, stream),
                    Collective::ReduceScatter => (api.ncclReduceScatter)(from, to, output.len(), of, SUM, raw, stream),
                }
            })
        });
        // SAFETY: it ends the group that began above, while the views are alive.
        queued.and(check(unsafe { (api.ncclGroupEnd)() }))
    }
}
