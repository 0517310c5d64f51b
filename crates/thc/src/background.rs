//! Threads that use NVRTC beside a script's own work.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use th::lock;

type Task = Box<dyn FnOnce() + Send>;

/// The tasks that have yet to begin, and the threads at work on them.
static TASKS: Mutex<(VecDeque<Task>, usize)> = Mutex::new((VecDeque::new(), 0));
static ENDED: Condvar = Condvar::new();

pub fn spare_cores() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1).max(1)
}

pub fn start(task: Task) {
    /// `exit` runs a thread's destructors before those of NVRTC, which must not be at work by then.
    struct Joiner;
    impl Drop for Joiner {
        fn drop(&mut self) {
            await_all();
        }
    }
    thread_local!(static JOINER: Joiner = const { Joiner });
    JOINER.with(|_| ());

    let (tasks, threads) = &mut *lock(&TASKS);
    tasks.push_back(task);
    if *threads < spare_cores() && std::thread::Builder::new().spawn(work_through_tasks).is_ok() {
        *threads += 1;
    }
}

fn work_through_tasks() {
    let next = || {
        let (tasks, threads) = &mut *lock(&TASKS);
        let task = tasks.pop_front();
        *threads -= usize::from(task.is_none());
        task
    };
    std::iter::from_fn(next).for_each(|task| task());
    ENDED.notify_all();
}

pub fn await_all() {
    drop(ENDED.wait_while(lock(&TASKS), |(_, threads)| *threads > 0).unwrap_or_else(PoisonError::into_inner));
}
