//! The host's side of `cuda/thcunn/bundle.cuh`.

use th::View;

/// The bytes of the widest access.
const WIDEST: usize = 16;

/// The text of a kernel file in `cuda/thcunn`, after that of `bundle.cuh`.
macro_rules! with_bundles {
    ($name:literal) => {
        concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../cuda/thcunn/bundle.cuh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../cuda/thcunn/", $name)),
        )
    };
}
pub(crate) use with_bundles;

/// The elements of the first view that one access can move, if all views are made of runs of `run`: many, or 1.
pub fn width(views: &[&View], run: usize) -> usize {
    let width = WIDEST / views[0].dtype().width();
    if run.is_multiple_of(width) && views.iter().all(|view| view.address().is_multiple_of(WIDEST)) { width } else { 1 }
}

/// Whether `len` neighbours along the last dimension are always an aligned bundle.
pub fn in_bundles(view: &View, len: usize) -> bool {
    let mut dims = view.dims().rev();
    dims.next().is_some_and(|(size, stride)| stride == 1 && size.is_multiple_of(len))
        && dims.all(|(size, stride)| size == 1 || stride.is_multiple_of(len))
        && view.address().is_multiple_of(len * view.dtype().width())
}

/// The fields of a `FastDivmod`: `n / size` is `(n * reciprocal / 2^32 + n) >> shift` for all `n` below 2^31.
pub fn fast_divmod(size: usize) -> [usize; 3] {
    let (power, wide) = (size.next_power_of_two(), size as u128);
    [size, (((power as u128 - wide) << 32) / wide + 1) as usize, power.ilog2() as usize]
}

#[test]
fn reciprocals_divide_exactly() {
    for size in (1..200).chain([4095, 65_537, (1 << 30) - 1]) {
        let [_, reciprocal, shift] = fast_divmod(size);
        for n in [0, size - 1, size, ((1 << 31) - 1) / size * size - 1, (1 << 31) - 1] {
            assert_eq!((((n * reciprocal) >> 32) + n) >> shift, n / size, "{n} / {size}");
        }
    }
}
