//! When a kernel can move elements as the prelude's aligned `Vec`.

use th::View;

/// The bytes of the widest access.
pub const WIDEST: usize = 16;

/// The elements of the first view that one access can move, if all views are made of runs of `run`: many, or 1.
pub fn width(views: &[&View], run: usize) -> usize {
    let width = WIDEST / views[0].dtype().width();
    if run.is_multiple_of(width) && views.iter().all(|view| view.address().is_multiple_of(WIDEST)) { width } else { 1 }
}
