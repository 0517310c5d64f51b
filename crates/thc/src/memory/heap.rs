//! Cuts segments into blocks, and merges free neighbours again. It only does the arithmetic, and calls no driver.
//!
//! A request takes the smallest free block that fits, and of equal ones the lowest. That depends only on what is free,
//! so a sequence of requests that repeats gets the same addresses once the heap has stopped growing.
//!
//! Only a wholly free segment can be given back, so a small block that stays must not settle in a large one. Hence each
//! tier of sizes has its own segments, and borrows from those of higher tiers only when the heap may not grow.

use std::ops::Range;

/// Every block's size and address is a multiple of this.
const ALIGNMENT: usize = 512;
/// The driver's page, of which segments are multiples.
const PAGE: usize = 2 << 20;
/// The largest request of each tier but the last. Those of the first two share segments of twice that size.
const TIERS: [usize; 4] = [1 << 20, 8 << 20, 64 << 20, 512 << 20];
const SHARING_TIERS: usize = 2;
/// What any heap may hold beyond its peak.
const LEAST_SPARE: usize = 32 << 20;
const BINS: usize = u128::BITS as usize;

pub type BlockId = usize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub size: usize,
    pub address: usize,
}

impl Span {
    pub fn addresses(self) -> Range<usize> {
        self.address..self.address + self.size
    }
}

#[derive(Clone, Copy, Default)]
struct Block {
    span: Span,
    /// Its neighbours in the segment.
    before: Option<BlockId>,
    after: Option<BlockId>,
    tier: usize,
    is_free: bool,
}

impl Block {
    fn is_whole_segment(&self) -> bool {
        self.before.or(self.after).is_none()
    }
}

/// A tier's free blocks, in falling order within each bin. The lists are short, and mostly change at the end.
struct FreeList {
    bins: [Vec<(Span, BlockId)>; BINS],
    /// A bit for each bin that is not empty.
    occupied: u128,
}

impl Default for FreeList {
    fn default() -> Self {
        Self { bins: std::array::from_fn(|_| Vec::new()), occupied: 0 }
    }
}

impl FreeList {
    #[inline]
    fn insert(&mut self, span: Span, id: BlockId) {
        let bin = &mut self.bins[bin_of(span.size)];
        match bin.last() {
            Some(last) if last.0 < span => bin.insert(bin.partition_point(|other| other.0 > span), (span, id)),
            _ => bin.push((span, id)),
        }
        self.occupied |= 1 << bin_of(span.size);
    }

    #[inline]
    fn remove(&mut self, span: Span) {
        let bin = &mut self.bins[bin_of(span.size)];
        if bin.pop_if(|last| last.0 == span).is_none() {
            bin.remove(bin.partition_point(|other| other.0 > span));
        }
        self.occupied ^= u128::from(bin.is_empty()) << bin_of(span.size);
    }

    #[inline]
    fn best_fit(&self, size: usize) -> Option<BlockId> {
        let own = bin_of(size);
        let near = &self.bins[own][..self.bins[own].partition_point(|other| other.0.size >= size)];
        let higher = || self.bins.get(own + 1 + (self.occupied >> own >> 1).trailing_zeros() as usize)?.last();
        near.last().or_else(higher).map(|&(_, id)| id)
    }

    /// Whether one block has all of these addresses. It looks at the best fits first.
    fn contains(&self, wanted: &Range<usize>) -> bool {
        let covers = |free: Span| free.address <= wanted.start && wanted.end <= free.addresses().end;
        let mut bins = self.occupied & u128::MAX << bin_of(wanted.len());
        while bins != 0 {
            if self.bins[bins.trailing_zeros() as usize].iter().rev().any(|&(free, _)| covers(free)) {
                return true;
            }
            bins &= bins - 1;
        }
        false
    }
}

#[derive(Default)]
pub struct Heap {
    blocks: Vec<Block>,
    /// Places in `blocks` that merging has left empty.
    vacant: Vec<BlockId>,
    free: [FreeList; TIERS.len() + 1],
    /// Bytes in blocks that are taken: now, and at most so far.
    used: usize,
    peak: usize,
    /// Bytes in segments.
    held: usize,
    /// An idle segment is not cut if more than this would be left over, since that could not go back.
    pub most_stranded: Option<usize>,
}

/// Each power of two has four bins.
fn bin_of(size: usize) -> usize {
    let power = size.ilog2();
    (4 * (power - ALIGNMENT.ilog2()) as usize + (size >> (power - 2) & 3)).min(BINS - 1)
}

/// Whether a block's segment would be the driver's smallest.
pub fn is_small(size: usize) -> bool {
    tier_of(size) == 0
}

fn tier_of(size: usize) -> usize {
    TIERS.iter().filter(|&&largest| size > largest).count()
}

/// The size of the block that serves a request. No card is near the cap, which keeps sums from overflowing.
pub fn block_size(bytes: usize) -> usize {
    bytes.clamp(1, 1 << 60).next_multiple_of(ALIGNMENT)
}

/// The size of a new segment for a block. One of its own is up to a sixteenth larger, so that near sizes can reuse it.
pub fn segment_size(size: usize) -> usize {
    match tier_of(size) {
        tier @ ..SHARING_TIERS => 2 * TIERS[tier],
        _ => size.next_multiple_of((size.next_power_of_two() / 32).clamp(PAGE, 16 * PAGE)),
    }
}

impl Heap {
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn span(&self, id: BlockId) -> Span {
        self.blocks[id].span
    }

    /// The bytes by which a new segment for a block of this size would take the heap past its bound.
    /// Large blocks stop short of the bound, so that small ones seldom have to borrow.
    fn excess(&self, size: usize) -> usize {
        let peak = self.peak.max(self.used + size);
        let spare = if size > peak / 32 { peak / 8 } else { peak / 2 };
        (self.held + segment_size(size)).saturating_sub(peak + spare.max(LEAST_SPARE))
    }

    /// Takes a block from the segments of its own tier.
    #[inline]
    pub fn take(&mut self, size: usize) -> Option<BlockId> {
        self.best_fit(tier_of(size), size).map(|id| self.cut(id, size))
    }

    /// Takes a block from the segments of any tier, the lowest first.
    pub fn borrow(&mut self, size: usize) -> Option<BlockId> {
        (0..self.free.len()).find_map(|tier| self.best_fit(tier, size)).map(|id| self.cut(id, size))
    }

    /// Borrows if a new segment would pass the bound, or is more than a card that `is_short` can spare.
    pub fn borrow_unless_growing(&mut self, size: usize, is_short: bool) -> Option<BlockId> {
        (self.excess(size) > 0 || is_short && !is_small(size)).then(|| self.borrow(size))?
    }

    /// Whether all these former blocks are free. If so, `bytes` of them count as having been taken.
    pub fn lend(&mut self, blocks: &[Range<usize>], bytes: usize) -> bool {
        let is_free = |block: &Range<usize>| {
            let (lower, own) = self.free.split_at(tier_of(block.len()));
            own.iter().chain(lower).any(|list| list.contains(block))
        };
        blocks.iter().all(is_free).then(|| self.peak = self.peak.max(self.used + bytes)).is_some()
    }

    /// Removes the idle segments that a new one for a block of this size leaves no room for.
    pub fn make_way(&mut self, size: usize) -> Vec<Span> {
        self.shed(self.excess(size))
    }

    /// Adds a segment, and takes a block from it.
    pub fn grow(&mut self, segment: Span, size: usize) -> BlockId {
        self.held += segment.size;
        let id = self.add_free(Block { span: segment, tier: tier_of(size), ..Block::default() });
        self.cut(id, size)
    }

    #[inline]
    pub fn give_back(&mut self, id: BlockId) {
        let mut block = self.blocks[id];
        self.used -= block.span.size;
        self.vacant.push(id);
        if let Some(before) = block.before.filter(|&other| self.blocks[other].is_free) {
            let Block { span, before, .. } = self.remove_free(before);
            (block.span, block.before) = (Span { size: span.size + block.span.size, ..span }, before);
        }
        if let Some(after) = block.after.filter(|&other| self.blocks[other].is_free) {
            let Block { span, after, .. } = self.remove_free(after);
            (block.span.size, block.after) = (block.span.size + span.size, after);
        }
        self.add_free(block);
    }

    /// Removes wholly free segments, the lowest tier's first, until they come to `bytes` or there are no more.
    pub fn shed(&mut self, bytes: usize) -> Vec<Span> {
        let free = self.free.iter().flat_map(|list| &list.bins).flat_map(|bin| bin.iter().rev()).map(|free| free.1);
        let idle: Vec<_> = free.filter(|&id| self.blocks[id].is_whole_segment()).collect();
        let (goal, mut segments) = (self.held.saturating_sub(bytes), Vec::new());
        for id in idle {
            if self.held > goal {
                let segment = self.remove_free(id).span;
                self.held -= segment.size;
                segments.push(segment);
            }
        }
        segments
    }

    #[inline]
    fn best_fit(&self, tier: usize, size: usize) -> Option<BlockId> {
        let strands = |block: &Block, most| block.is_whole_segment() && block.span.size - size > most;
        self.free[tier]
            .best_fit(size)
            .filter(|&id| !self.most_stranded.is_some_and(|most| strands(&self.blocks[id], most)))
    }

    /// Takes the first `size` bytes of a free block.
    #[inline]
    fn cut(&mut self, id: BlockId, size: usize) -> BlockId {
        let whole = self.blocks[id];
        self.free[whole.tier].remove(whole.span);
        (self.blocks[id].span.size, self.blocks[id].is_free) = (size, false);
        if whole.span.size > size {
            let span = Span { address: whole.span.address + size, size: whole.span.size - size };
            self.add_free(Block { span, before: Some(id), ..whole });
        }
        self.used += size;
        self.peak = self.peak.max(self.used);
        id
    }

    /// Stores a free block, and makes its neighbours point at it.
    #[inline]
    fn add_free(&mut self, block: Block) -> BlockId {
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(block);
            self.blocks.len() - 1
        });
        self.blocks[id] = Block { is_free: true, ..block };
        block.before.inspect(|&before| self.blocks[before].after = Some(id));
        block.after.inspect(|&after| self.blocks[after].before = Some(id));
        self.free[block.tier].insert(block.span, id);
        id
    }

    #[inline]
    fn remove_free(&mut self, id: BlockId) -> Block {
        let block = self.blocks[id];
        self.free[block.tier].remove(block.span);
        self.vacant.push(id);
        block
    }
}
