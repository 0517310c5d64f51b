//! Waits that end after a moment.

use super::exit;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use th::lock;

const MOMENT: Duration = Duration::from_millis(100);

/// A value that threads wait on.
pub struct Monitor<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    pub const fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    /// For a look, or a change that nobody waits for.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    pub fn change<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let result = work(&mut lock(&self.value));
        self.changed.notify_all();
        result
    }

    /// Does `work` if the value is `ready` within a moment.
    pub fn change_when<R>(&self, ready: impl Fn(&T) -> bool, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let waited = exit::idly(|| self.changed.wait_timeout_while(lock(&self.value), MOMENT, |value| !ready(value)));
        let (mut value, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        (!wait.timed_out()).then(|| {
            self.changed.notify_all();
            work(&mut value)
        })
    }
}
