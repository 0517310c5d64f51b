//! Keeps each thread's freed small blocks for reuse, in front of `malloc`.
//!
//! The op queue frees hundreds of ops and values at a time, and glibc's own cache for a thread has seven blocks of each
//! size; past those it takes a lock. Keyed by size. At [`MOST_BYTES`] a thread gives them all back, so that sizes
//! which are no longer asked for do not keep the others out.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::NonNull;

/// Blocks have 8, 24, 40 and so on bytes, which is what glibc rounds to.
const CLASSES: usize = 65;
const MOST_BYTES: usize = 2 << 20;

#[global_allocator]
static ALLOCATOR: Caching = Caching;

struct Caching;

/// A free block, whose first word leads to the next.
type Link = Option<NonNull<u8>>;

struct Cache {
    lists: [Cell<Link>; CLASSES],
    bytes: Cell<usize>,
}

thread_local! {
    static CACHE: Cache = const { Cache { lists: [const { Cell::new(None) }; CLASSES], bytes: Cell::new(0) } };
}

fn class_of(layout: Layout) -> Option<usize> {
    Some((layout.size() + 7) / 16).filter(|&class| class < CLASSES && layout.align() <= align_of::<Link>())
}

fn layout_of(class: usize) -> Layout {
    Layout::array::<Link>(2 * class + 1).expect("it is small")
}

impl Cache {
    fn pop(&self, class: usize) -> Link {
        let block = self.lists[class].get()?;
        // SAFETY: `push` wrote a link there, and nothing else has had the block since.
        self.lists[class].set(unsafe { block.cast().read() });
        self.bytes.set(self.bytes.get() - layout_of(class).size());
        Some(block)
    }

    /// # Safety
    /// The block is of this class, and is free.
    unsafe fn push(&self, class: usize, block: *mut u8) {
        if self.bytes.get() >= MOST_BYTES {
            self.empty();
        }
        // SAFETY: every class has the size and the alignment for a link.
        unsafe { block.cast::<Link>().write(self.lists[class].replace(NonNull::new(block))) };
        self.bytes.set(self.bytes.get() + layout_of(class).size());
    }

    #[cold]
    fn empty(&self) {
        for class in 0..CLASSES {
            while let Some(block) = self.pop(class) {
                // SAFETY: it came from the system with this layout.
                unsafe { System.dealloc(block.as_ptr(), layout_of(class)) };
            }
        }
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.empty();
    }
}

// SAFETY: every block is the system's, under the layout of its class if it has one, and a list holds only free blocks.
#[allow(unsafe_op_in_unsafe_fn)]
unsafe impl GlobalAlloc for Caching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class_of(layout) else { return System.alloc(layout) };
        let cached = CACHE.try_with(|cache| cache.pop(class)).ok().flatten();
        cached.map_or_else(|| System.alloc(layout_of(class)), NonNull::as_ptr)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(class) = class_of(layout) else { return System.dealloc(block, layout) };
        if CACHE.try_with(|cache| cache.push(class, block)).is_err() {
            System.dealloc(block, layout_of(class));
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        System.alloc_zeroed(class_of(layout).map_or(layout, layout_of))
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let wanted = Layout::from_size_align_unchecked(size, layout.align());
        if class_of(layout).or(class_of(wanted)).is_none() {
            return System.realloc(block, layout, size);
        }
        let moved = self.alloc(wanted);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, size.min(layout.size()));
            self.dealloc(block, layout);
        }
        moved
    }
}
