//! Gathers the launches that the op queue makes, and replays the lists that repeat as CUDA graphs.
//!
//! A list is submitted before anything else is done with its stream, so it keeps its place in the stream's order. A
//! list that comes back unchanged gets a graph of its own. Others share the graph of their kernels, whose grids and
//! arguments are patched. A stream has at most [`MOST_GRAPHS`] and [`MOST_SIGHTED`] lists; one more, and all are
//! forgotten.
#![allow(unsafe_code)]

use crate::driver::{DependentLaunch, Driver, KernelNode, call};
use crate::function::{Function, THREADS};
use crate::library::Handle;
use cudarc::driver::sys::{
    CUgraph_st, CUgraphExec_st, CUgraphNode_st, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue,
    CUlaunchConfig, CUstream,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ffi::c_void;
use std::hash::BuildHasher;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use th::{Result, lock};

const MOST_GRAPHS: usize = 1024;
const MOST_SIGHTED: usize = 4096;
/// Past so many graphs, lists only share, so that a long loop does not keep building them anew.
const MOST_FOR_OWN: usize = 768;
/// Shorter lists gain nothing. Building a graph costs about as much as launching it twice, kernel by kernel.
const LEAST_LAUNCHES: usize = 4;
const LEAST_SIGHTINGS: usize = 3;
/// An edge by which a kernel starts once the one before says that it may: programmatic dependent launch.
const PROGRAMMATIC: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

#[derive(Clone, Default)]
pub struct List {
    /// The address of each kernel's `Function`.
    key: Vec<usize>,
    launches: Vec<Launch>,
    words: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Launch {
    function: &'static Function,
    grid: [u32; 2],
    /// Where in the list's words its two arguments start, and where they end.
    bounds: [usize; 3],
}

impl Launch {
    /// The means to start it while the kernel before it still runs, if it may.
    fn overlap(&self, driver: &'static Driver) -> Option<&'static DependentLaunch> {
        driver.dependent_launch.as_ref().filter(|_| self.function.awaits_earlier && !th::is_eager())
    }

    /// Starts it with no graph.
    fn start(&self, driver: &'static Driver, stream: CUstream, kernel: &KernelNode) -> Result<()> {
        let &KernelNode { function, grid: [x, y, z], block: [threads, ..], shared_bytes, arguments, extra } = kernel;
        let Some(dependent) = self.overlap(driver) else {
            // SAFETY: the caller of `push` vouched for it. The driver copies arguments before it returns.
            return unsafe {
                call!(driver, cuLaunchKernel(function, x, y, z, threads, 1, 1, shared_bytes, stream, arguments, extra))
            };
        };
        let mut attribute = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; _],
            value: CUlaunchAttributeValue { programmaticStreamSerializationAllowed: 1 },
        };
        let config = CUlaunchConfig {
            gridDimX: x,
            gridDimY: y,
            gridDimZ: z,
            blockDimX: threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: &raw mut attribute,
            numAttrs: 1,
        };
        // SAFETY: as above.
        driver.check("cuLaunchKernelEx", unsafe { (dependent.cuLaunchKernelEx)(&config, function, arguments, extra) })
    }
}

impl List {
    pub fn push(&mut self, function: &'static Function, grid: [u32; 2], arguments: [&[usize]; 2]) {
        let start = self.words.len();
        arguments.iter().for_each(|argument| self.words.extend_from_slice(argument));
        self.key.push(std::ptr::from_ref(function).addr());
        self.launches.push(Launch { function, grid, bounds: [start, start + arguments[0].len(), self.words.len()] });
    }

    fn clear(&mut self) {
        self.key.clear();
        self.launches.clear();
        self.words.clear();
    }

    fn words(&self, launch: &Launch) -> &[usize] {
        &self.words[launch.bounds[0]..launch.bounds[2]]
    }

    /// Gives `work` a launch as the driver takes it.
    fn describe<R>(&self, launch: &Launch, work: impl FnOnce(&KernelNode) -> R) -> R {
        let mut arguments = [0, 1].map(|nth| self.words[launch.bounds[nth]..].as_ptr().cast_mut().cast::<c_void>());
        work(&KernelNode {
            function: launch.function.handle.0,
            grid: [launch.grid[0], launch.grid[1], 1],
            block: [THREADS as u32, 1, 1],
            shared_bytes: launch.function.shared_bytes,
            arguments: arguments.as_mut_ptr(),
            extra: null_mut(),
        })
    }
}

struct Graph {
    driver: &'static Driver,
    graph: Handle<CUgraph_st>,
    executable: Handle<CUgraphExec_st>,
    nodes: Vec<Handle<CUgraphNode_st>>,
    /// What its nodes are set to.
    list: List,
}

impl Graph {
    fn new(driver: &'static Driver, list: &List) -> Result<Self> {
        let (graph, executable) = (Handle(null_mut()), Handle(null_mut()));
        let mut made = Self { driver, graph, executable, nodes: Vec::new(), list: list.clone() };
        // SAFETY: each handle comes from an earlier call, and the driver copies a node's arguments.
        unsafe {
            call!(driver, cuGraphCreate(&mut made.graph.0, 0))?;
            for launch in &list.launches {
                let (graph, before, mut node) = (made.graph.0, made.nodes.last().map(|node| node.0), null_mut());
                let edges = launch.overlap(driver);
                let plain = before.filter(|_| edges.is_none());
                let (after, count) = plain.as_ref().map_or((null(), 0), |before| (std::ptr::from_ref(before), 1));
                list.describe(launch, |kernel| {
                    call!(driver, cuGraphAddKernelNode(&mut node, graph, after, count, kernel))
                })?;
                if let Some((edges, before)) = edges.zip(before) {
                    let status = (edges.cuGraphAddDependencies_v2)(graph, &before, &node, &PROGRAMMATIC, 1);
                    driver.check("cuGraphAddDependencies", status)?;
                }
                made.nodes.push(Handle(node));
            }
            call!(driver, cuGraphInstantiate_v2(&mut made.executable.0, made.graph.0, null_mut(), null_mut(), 0))?;
        }
        Ok(made)
    }

    /// Patches the nodes that differ from a list of the same kernels, and swaps lists with it.
    fn update(&mut self, list: &mut List) -> Result<()> {
        for ((new, old), node) in list.launches.iter().zip(&self.list.launches).zip(&self.nodes) {
            if new.grid != old.grid || list.words(new) != self.list.words(old) {
                // SAFETY: the node is of this graph, and the driver copies its arguments.
                list.describe(new, |kernel| unsafe {
                    call!(self.driver, cuGraphExecKernelNodeSetParams(self.executable.0, node.0, kernel))
                })?;
            }
        }
        std::mem::swap(&mut self.list, list);
        Ok(())
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the driver refuses a null handle, and keeps a graph that is running until it ends.
        unsafe {
            (self.driver.api.cuGraphExecDestroy)(self.executable.0);
            (self.driver.api.cuGraphDestroy)(self.graph.0);
        }
    }
}

#[derive(Default)]
pub struct Launches {
    state: Mutex<State>,
    is_waiting: AtomicBool,
}

#[derive(Default)]
struct State {
    list: List,
    /// Both are by the hash of a list's kernels, with their arguments or without.
    graphs: FxHashMap<u64, Graph>,
    sightings: FxHashMap<u64, usize>,
}

impl State {
    /// The graph for the list, if it is worth one and can have one.
    fn graph(&mut self, driver: &'static Driver) -> Option<&Graph> {
        let Self { list, graphs, sightings } = self;
        (list.launches.len() >= LEAST_LAUNCHES && !th::is_eager()).then_some(())?;
        if sightings.len() > MOST_SIGHTED || graphs.len() > MOST_GRAPHS {
            sightings.clear();
        }
        if graphs.len() > MOST_GRAPHS {
            graphs.clear();
        }
        let shared = FxBuildHasher.hash_one(&list.key);
        let own = FxBuildHasher.hash_one((shared, &list.words));
        let is_due = |&key: &u64| {
            let mut sight = || *sightings.entry(key).and_modify(|count| *count += 1).or_insert(1);
            graphs.contains_key(&key) || (key == shared || graphs.len() < MOST_FOR_OWN) && sight() == LEAST_SIGHTINGS
        };
        let key = [own, shared].into_iter().find(is_due);
        let outcome = match graphs.remove(&key?).filter(|known| known.list.key == list.key) {
            Some(mut known) => known.update(list).map(|()| known),
            None => Graph::new(driver, list),
        };
        let graph = outcome.inspect_err(|error| crate::log!("launching without a graph: {error}")).ok()?;
        Some(graphs.entry(key?).or_insert(graph))
    }
}

impl Launches {
    /// Adds the launch of a kernel with one or two arguments.
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and it stays within the memory that they describe.
    pub unsafe fn push(&self, function: &'static Function, grid: [u32; 2], arguments: [&[usize]; 2]) {
        lock(&self.state).list.push(function, grid, arguments);
        self.is_waiting.store(true, Ordering::Release);
    }

    /// Adds the launches of a list.
    ///
    /// # Safety
    /// As for [`Self::push`].
    pub unsafe fn extend(&self, more: &List) {
        let list = &mut lock(&self.state).list;
        let moved = |launch: &Launch| Launch { bounds: launch.bounds.map(|bound| list.words.len() + bound), ..*launch };
        list.launches.extend(more.launches.iter().map(moved));
        list.key.extend(more.key.iter().copied());
        list.words.extend_from_slice(&more.words);
        self.is_waiting.store(true, Ordering::Release);
    }

    /// Starts the launches that wait, on their stream, whose card is bound.
    #[inline]
    pub fn submit(&self, driver: &'static Driver, stream: CUstream) -> Result<()> {
        if !self.is_waiting.load(Ordering::Acquire) {
            return Ok(());
        }
        let state = &mut *lock(&self.state);
        let outcome = match state.graph(driver) {
            // SAFETY: the caller of `push` vouched for each kernel.
            Some(graph) => unsafe { call!(driver, cuGraphLaunch(graph.executable.0, stream)) },
            None => (state.list.launches.iter())
                .try_for_each(|launch| state.list.describe(launch, |kernel| launch.start(driver, stream, kernel))),
        };
        state.list.clear();
        self.is_waiting.store(false, Ordering::Release);
        outcome
    }
}
