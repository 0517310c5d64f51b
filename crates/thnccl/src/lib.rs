//! Collectives: sums and copies among tensors of equal size, one for each rank.
//!
//! The ranks are either the devices of this process ([`across_devices`]) or processes (a [`Group`]). Tensors on cards
//! go through NCCL. For all others the same results are composed of tensor ops on the host.

mod collective;
mod nccl;
mod rendezvous;

pub use collective::Collective;
pub use nccl::version;
pub use rendezvous::Endpoint;

use nccl::Communicators;
use rendezvous::Rendezvous;
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::{Result, Tensor, ensure, invalid, lock};

/// Queues a collective among tensors that are each on a device of their own, on the current stream of each.
pub fn across_devices(collective: Collective, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    /// Keyed by the cards in order of rank, and kept for good: making them takes seconds.
    static CLIQUES: Mutex<BTreeMap<Vec<usize>, Communicators>> = Mutex::new(BTreeMap::new());
    let ranks = inputs.len();
    let first = inputs.first().ok_or_else(|| invalid!("expected at least one tensor"))?;
    ensure!(outputs.len() == ranks, "expected as many outputs as inputs, got {} and {ranks}", outputs.len());
    let mut places = Vec::new();
    for (input, output) in inputs.iter().zip(outputs) {
        collective.check(ranks, input, output)?;
        let (place, [a, b]) = (input.device()?.place(), [first, input].map(collective::describe));
        ensure!(input.kind().cuda, "expected Cuda tensors, got a {}Tensor", input.kind());
        ensure!(a == b, "expected tensors of one type and size, got {a} and {b}");
        ensure!(!places.contains(&place), "expected each tensor on a device of its own, got two on {place}");
        places.push(place);
    }
    let Some(cards) = inputs.iter().map(card_of).collect::<Result<Option<Vec<_>>>>()? else {
        let all = inputs.iter().map(collective::widened).collect::<Result<Vec<_>>>()?;
        return outputs.iter().enumerate().try_for_each(|(rank, output)| collective.compose(&all, rank, output));
    };
    let mut cliques = lock(&CLIQUES);
    if !cliques.contains_key(&cards) {
        cliques.insert(cards.clone(), Communicators::clique(&cards)?);
    }
    cliques[&cards].run(collective, inputs, outputs)
}

/// The index of a tensor's card, if it is on a real one.
fn card_of(tensor: &Tensor) -> Result<Option<usize>> {
    Ok(thc::Gpu::of(tensor.device()?).map(|gpu| gpu.index))
}

/// This process's place among several, each with one device.
pub struct Group {
    rendezvous: Rendezvous,
    /// Made by the first collective on a card, which it then belongs to.
    on_card: Option<(usize, Communicators)>,
}

impl Group {
    /// Returns when all have joined.
    pub fn join(endpoint: &Endpoint) -> Result<Self> {
        Ok(Self { rendezvous: Rendezvous::join(endpoint)?, on_card: None })
    }

    /// Returns when all have called it. `doing` says what this process is about to do, and all must say the same.
    pub fn agree(&mut self, doing: &str) -> Result<()> {
        let said = self.rendezvous.exchange(doing.as_bytes())?;
        let Some(rank) = said.iter().position(|other| *other != said[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&said[rank]));
        Err(invalid!("the ranks are out of step: rank 0 is at {first}, and rank {rank} at {other}"))
    }

    /// NCCL would wait for ever for a rank that has died or does something else, so the ranks agree first.
    pub fn run(&mut self, collective: Collective, input: &Tensor, output: &Tensor) -> Result<()> {
        let (rank, ranks) = (self.rendezvous.rank, self.rendezvous.ranks);
        collective.check(ranks, input, output)?;
        let card = card_of(input)?;
        let side = if card.is_some() { "a card" } else { "the host" };
        self.agree(&format!("{collective:?} of {} on {side}", collective::describe(input)))?;
        let Some(card) = card else {
            let own = collective::widened(input)?;
            let all = self.rendezvous.exchange(&collective::to_bytes(&own)?)?;
            let all = all.iter().map(|bytes| collective::from_bytes(&own, bytes)).collect::<Result<Vec<_>>>()?;
            return collective.compose(&all, rank, output);
        };
        let (own, communicators) = match &mut self.on_card {
            Some(made) => made,
            unmade => {
                let name = self.rendezvous.exchange(&if rank == 0 { nccl::unique_name()? } else { Vec::new() })?;
                unmade.insert((card, Communicators::member(card, &name[0], rank, ranks)?))
            }
        };
        ensure!(*own == card, "this rank works on GPU {}, and the tensor is on GPU {}", *own + 1, card + 1);
        communicators.run(collective, std::slice::from_ref(input), std::slice::from_ref(output))
    }
}
