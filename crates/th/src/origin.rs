//! Who is asking for work on this thread. A GPU finds a bad index after the call has returned, and its error names them.

use std::cell::{Cell, RefCell};

thread_local! {
    static FUNCTION: Cell<&'static str> = const { Cell::new("call") };
    static LAYER: RefCell<String> = const { RefCell::new(String::new()) };
}

#[inline]
pub fn set_function(name: &'static str) {
    FUNCTION.set(name);
}

/// An empty text means that no layer is at work.
pub fn set_layer(description: &str) {
    LAYER.with_borrow_mut(|layer| description.clone_into(layer));
}

/// As in `gather`, or `index by nn.LookupTable`.
pub fn describe() -> String {
    let function = FUNCTION.get().trim_matches('_');
    LAYER.with_borrow(|layer| if layer.is_empty() { function.into() } else { [function, " by ", layer].concat() })
}
