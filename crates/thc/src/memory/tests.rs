//! The heap, under made-up workloads.

use super::heap::{BlockId, Heap, Span, block_size, segment_size};
use std::collections::BTreeMap;

/// A heap with a driver that never refuses. It checks that blocks lie apart, and within segments.
#[derive(Default)]
struct Card {
    heap: Heap,
    segments: BTreeMap<usize, usize>,
    taken: BTreeMap<usize, usize>,
    next_address: usize,
    peak: usize,
    most_held: usize,
}

impl Card {
    fn allocate(&mut self, bytes: usize) -> BlockId {
        let size = block_size(bytes);
        let id = self.heap.take(size).or_else(|| self.heap.borrow_unless_growing(size, false)).unwrap_or_else(|| {
            for segment in self.heap.make_way(size) {
                assert_eq!(self.segments.remove(&segment.address), Some(segment.size));
                assert!(self.taken.range(segment.address..segment.address + segment.size).next().is_none());
            }
            let segment = Span { address: self.next_address, size: segment_size(size) };
            self.next_address += segment.size;
            self.segments.insert(segment.address, segment.size);
            self.heap.grow(segment, size)
        });
        let start = self.heap.span(id).address;
        let end_before = |spans: &BTreeMap<_, _>, at| spans.range(..at).next_back().map_or(0, |(at, len)| at + len);
        assert!(end_before(&self.taken, start + size) <= start);
        assert!(end_before(&self.segments, start + 1) >= start + size);
        self.taken.insert(start, size);
        self.peak = self.peak.max(self.taken.values().sum());
        self.most_held = self.most_held.max(self.segments.values().sum());
        id
    }

    fn free(&mut self, id: BlockId) {
        self.taken.remove(&self.heap.span(id).address);
        self.heap.give_back(id);
    }

    /// Sizes from bytes to 256 MiB, with up to 60 alive at once. Returns their addresses.
    fn churn(&mut self, mut random: Random, count: usize) -> Vec<usize> {
        let (mut alive, mut addresses) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let most = 1 << random.below(29);
            let id = self.allocate(random.below(most));
            addresses.push(self.heap.span(id).address);
            alive.push(id);
            if alive.len() > 60 {
                self.free(alive.swap_remove(random.below(alive.len())));
            }
        }
        alive.into_iter().for_each(|id| self.free(id));
        addresses
    }
}

struct Random(usize);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % bound
    }
}

#[test]
fn freed_blocks_merge_into_whole_segments() {
    let mut card = Card::default();
    card.churn(Random(0), 5000);
    let segments = card.heap.shed(usize::MAX);
    assert_eq!(segments.iter().map(|span| (span.address, span.size)).collect::<BTreeMap<_, _>>(), card.segments);
    assert_eq!(card.heap.held(), 0);
}

#[test]
fn a_repeating_sequence_soon_gets_repeating_addresses() {
    for seed in 0..20 {
        let mut card = Card::default();
        let steps: Vec<_> = (0..12).map(|_| card.churn(Random(seed), 600)).collect();
        assert!(steps[8..].iter().all(|step| *step == steps[8]), "seed {seed}");
    }
}

#[test]
fn pictures_of_mixed_sizes_hold_at_most_half_their_peak_again() {
    for seed in 0..20 {
        let (mut card, mut random) = (Card::default(), Random(seed));
        for _ in 0..200 {
            let plane = 4 * (100 + random.below(900)) * (100 + random.below(900));
            let mut input = card.allocate(3 * plane);
            for channels in [16, 32, 64, 128, 128, 256, 12] {
                let output = card.allocate(channels * plane);
                card.free(std::mem::replace(&mut input, output));
                // Something that stays, as repacked weights do.
                if random.below(40) == 0 {
                    card.allocate(512 << random.below(15));
                }
            }
            card.free(input);
        }
        assert!(2 * card.most_held <= 3 * card.peak, "seed {seed}: {} for {}", card.most_held, card.peak);
    }
}

#[test]
fn small_blocks_share_the_memory_of_a_large_one() {
    let mut card = Card::default();
    let large = card.allocate(1 << 30);
    card.free(large);
    for _ in 0..256 {
        card.allocate(4 << 20);
    }
    assert!(card.most_held <= 3 << 29);
}

#[test]
fn a_request_beyond_any_card_finds_nothing() {
    let mut card = Card::default();
    card.allocate(1);
    assert_eq!(card.heap.borrow(block_size(usize::MAX)), None);
}

#[test]
fn scratch_space_is_lent_only_while_all_of_it_is_free() {
    let mut card = Card::default();
    let [first, second, _] = [4096, 8192, 512].map(|bytes| card.allocate(bytes));
    let spans = [first, second].map(|id| card.heap.span(id).addresses());
    card.free(first);
    assert!(card.heap.lend(&spans[..1], 0) && !card.heap.lend(&spans, 0));
    card.free(second);
    assert!(card.heap.lend(&spans, 0));
    card.allocate(4096 + 512);
    assert!(!card.heap.lend(&spans[1..], 0));
}
