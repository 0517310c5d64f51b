use super::*;
use crate::exec::{Format, History, Kernel, Operation, Views};
use crate::formula::IDENTITY;
use crate::{DType, Device, Layout, Result};
use smallvec::SmallVec;
use std::sync::LazyLock;

/// Elements that are too few to be computed again on the stand-in, and enough.
const FEW: usize = 16;
const MANY: usize = 1024;

static DEVICE: LazyLock<Device> = LazyLock::new(|| crate::cpu::stand_ins(1, usize::MAX)[0]);

struct Layer {
    takes_epilogue: bool,
}

impl Kernel for Layer {
    fn launch(&self, _: &Views) -> Result<()> {
        unreachable!("planning launches nothing")
    }

    fn takes_epilogue(&self) -> bool {
        self.takes_epilogue
    }
}

/// The planner does not look into a formula, so one serves for any number of inputs.
fn map() -> OpKind {
    OpKind::Map(&IDENTITY, SmallVec::new())
}

fn layer(takes_epilogue: bool) -> OpKind {
    OpKind::Kernel(Box::new(Layer { takes_epilogue }), 0)
}

fn blank(len: usize) -> Value {
    Value::new(*DEVICE, Format::plain(DType::Float), len, &History::default())
}

/// A value that is there before the queue's ops.
fn root(len: usize) -> Rc<Value> {
    let value = blank(len);
    value.set_buffer(Some(value.allocate().unwrap()));
    Rc::new(value)
}

#[derive(Clone)]
struct Operand {
    value: Rc<Value>,
    region: Region,
}

fn strided(value: &Rc<Value>, offset: usize, sizes: &[usize], strides: &[usize]) -> Operand {
    Operand { value: value.clone(), region: Region::new(offset, &Layout::strided(sizes, strides).unwrap()) }
}

fn part(value: &Rc<Value>, offset: usize, len: usize) -> Operand {
    strided(value, offset, &[len], &[1])
}

fn all(value: &Rc<Value>) -> Operand {
    part(value, 0, value.len)
}

fn transposed(value: &Rc<Value>) -> Operand {
    strided(value, 0, &[4, value.len / 4], &[1, 4])
}

/// Queues ops as storages do. Each method gives the value that its op makes.
#[derive(Default)]
struct Script(VecDeque<Entry>);

impl Script {
    fn push(&mut self, kind: OpKind, reads: &[Operand], target: Target, written: Region) -> Rc<Value> {
        let value = target.value.clone();
        target.previous.iter().for_each(|previous| previous.is_current.set(false));
        let reads = reads.iter().cloned().map(|read| (read.value, read.region));
        self.0.push_back(Entry::with_operands(Operation::new(*DEVICE, kind), reads, target, written));
        value
    }

    fn whole(&mut self, kind: OpKind, reads: &[Operand], value: Value, previous: Option<&Rc<Value>>) -> Rc<Value> {
        let target = Target { value: Rc::new(value), previous: previous.cloned(), is_partial: false };
        let written = all(&target.value).region;
        self.push(kind, reads, target, written)
    }

    /// Into a new storage, as long as the first input.
    fn fresh(&mut self, kind: OpKind, reads: &[Operand]) -> Rc<Value> {
        self.whole(kind, reads, blank(reads[0].region.len()), None)
    }

    /// Over all of a storage.
    fn over(&mut self, old: &Rc<Value>, kind: OpKind, reads: &[Operand]) -> Rc<Value> {
        self.whole(kind, reads, blank(old.len), Some(old))
    }

    fn in_place(&mut self, old: &Rc<Value>, others: &[Operand]) -> Rc<Value> {
        self.whole(map(), &[&[all(old)], others].concat(), old.successor(old.format), Some(old))
    }

    fn update(&mut self, Operand { value: old, region }: Operand, reads: &[Operand]) -> Rc<Value> {
        old.is_base.set(true);
        let value = Rc::new(old.successor(old.format));
        self.push(map(), reads, Target { value, previous: Some(old), is_partial: true }, region)
    }

    /// The places in the queue of the first group's ops.
    fn members(&self) -> Vec<usize> {
        plan(&self.0, true).members.iter().map(|member| member.index).collect()
    }

    /// Where each result of the first group goes.
    fn stores(&self) -> Vec<String> {
        let group = plan(&self.0, true);
        let describe = |(nth, member): (usize, &Member)| match member.is_stored {
            false => "nowhere".into(),
            true => match group.destination(nth, &group.entry(nth).targets[0]) {
                Destination::New => "new".into(),
                Destination::Reuse(_) => "reused".into(),
                Destination::CopyOf(_) => "copy".into(),
                Destination::Member(earlier) => format!("member {earlier}"),
            },
        };
        group.members.iter().enumerate().map(describe).collect()
    }
}

mod fusion {
    use super::*;

    #[test]
    fn a_chain_is_one_group_that_loads_each_operand_once() {
        let (mut script, x, y) = (Script::default(), root(FEW), root(FEW));
        let sum = script.fresh(map(), &[all(&x), all(&y)]);
        script.fresh(map(), &[all(&sum), all(&x)]);
        let group = plan(&script.0, true);
        assert_eq!(group.loads.len(), 2);
        assert_eq!(group.members[0].inputs[..2], [Input::Load(0), Input::Load(1)]);
        assert_eq!(group.members[1].inputs[..2], [Input::Step(0), Input::Load(0)]);
        assert_eq!(plan(&script.0, false).members.len(), 1);
    }

    #[test]
    fn an_op_of_another_length_stays_out() {
        let (mut script, x) = (Script::default(), root(FEW));
        script.fresh(map(), &[all(&x)]);
        script.fresh(map(), &[part(&x, 0, FEW / 2)]);
        assert_eq!(script.members(), [0]);
    }

    #[test]
    fn a_kernel_leads_a_group_only_if_it_takes_an_epilogue() {
        for (takes_epilogue, members) in [(true, &[0, 1][..]), (false, &[0])] {
            let mut script = Script::default();
            let sums = script.fresh(layer(takes_epilogue), &[all(&root(FEW))]);
            script.in_place(&sums, &[]);
            assert_eq!(script.members(), members);
        }
    }

    #[test]
    fn a_kernel_that_writes_part_of_a_value_takes_an_epilogue_over_that_part() {
        for (offset, members) in [(0, &[0, 1][..]), (1, &[0])] {
            let (mut script, old) = (Script::default(), root(2 * FEW));
            let target = Target { value: Rc::new(old.successor(old.format)), previous: Some(old), is_partial: true };
            let rows = strided(&target.value, 0, &[4, FEW / 4], &[FEW / 4, 1]).region;
            let sums = script.push(layer(true), &[all(&root(FEW))], target, rows);
            script.update(part(&sums, offset, FEW), &[all(&root(FEW))]);
            assert_eq!(script.members(), members);
        }
    }

    #[test]
    fn an_op_overtakes_another_only_to_follow_the_group_and_if_it_needs_nothing_of_that_one() {
        let members = |reads: fn([&Rc<Value>; 3]) -> Vec<Operand>| {
            let (mut script, x) = (Script::default(), root(FEW));
            let first = script.fresh(map(), &[all(&x)]);
            let between = script.fresh(layer(false), &[all(&x)]);
            script.fresh(map(), &reads([&x, &first, &between]));
            script.members()
        };
        assert_eq!(members(|[_, first, _]| vec![all(first)]), [0, 2]);
        assert_eq!(members(|[x, _, _]| vec![all(x)]), [0]);
        assert_eq!(members(|[_, first, between]| vec![all(first), all(between)]), [0]);
    }

    #[test]
    fn a_partial_write_overtakes_nothing() {
        let (mut script, wide) = (Script::default(), root(2 * FEW));
        let first = script.fresh(map(), &[all(&root(FEW))]);
        script.fresh(layer(false), &[all(&wide)]);
        script.update(part(&wide, 0, FEW), &[all(&first)]);
        assert_eq!(script.members(), [0]);
    }
}

mod dead_stores {
    use super::*;

    #[test]
    fn a_chain_in_place_stores_once_where_it_began() {
        let mut script = Script::default();
        (0..3).fold(root(FEW), |x, _| script.in_place(&x, &[]));
        assert_eq!(script.stores(), ["nowhere", "nowhere", "reused"]);
    }

    #[test]
    fn a_small_result_is_stored_while_lua_or_a_later_op_can_read_it() {
        let mut script = Script::default();
        let middle = script.fresh(map(), &[all(&root(FEW))]);
        script.fresh(map(), &[all(&middle)]);
        assert_eq!(script.stores(), ["new", "new"]);
        middle.is_current.set(false);
        assert_eq!(script.stores(), ["nowhere", "new"]);
        script.fresh(layer(false), &[all(&middle)]);
        assert_eq!(script.stores(), ["new", "new"]);
    }

    #[test]
    fn a_large_result_is_left_to_its_recipe_once_it_has_had_the_reads_of_last_time() {
        for (expected, store) in [(None, "new"), (Some(2), "new"), (Some(1), "nowhere")] {
            let (mut script, mut value) = (Script::default(), blank(MANY));
            value.expected = expected;
            let middle = script.whole(map(), &[all(&root(MANY))], value, None);
            script.fresh(map(), &[all(&middle)]);
            assert!(plan(&script.0, true).members[0].is_recipe);
            assert_eq!(script.stores(), [store, "new"]);
        }
    }

    #[test]
    fn a_state_that_is_updated_in_place_has_no_recipe() {
        let mut script = Script::default();
        script.in_place(&root(MANY), &[]);
        assert!(!plan(&script.0, true).members[0].is_recipe);
    }
}

mod aliasing {
    use super::*;

    #[test]
    fn a_result_that_is_read_in_another_order_ends_the_group() {
        let mut script = Script::default();
        let first = script.fresh(map(), &[all(&root(FEW))]);
        script.fresh(map(), &[transposed(&first)]);
        assert_eq!(script.members(), [0]);
    }

    #[test]
    fn a_buffer_is_reused_only_if_each_element_is_read_where_it_is_written() {
        for (read, store) in [(all as fn(&_) -> _, "reused"), (transposed, "new")] {
            let (mut script, x) = (Script::default(), root(FEW));
            script.over(&x, map(), &[read(&x)]);
            assert_eq!(script.stores(), [store]);
        }
    }

    #[test]
    fn an_epilogue_does_not_write_over_the_input_of_its_kernel() {
        let (mut script, x) = (Script::default(), root(FEW));
        let sums = script.fresh(layer(true), &[all(&x)]);
        script.in_place(&x, &[all(&sums)]);
        assert_eq!(script.stores(), ["new", "new"]);
    }

    #[test]
    fn an_op_that_overtakes_a_reader_leaves_it_its_buffer() {
        let (mut script, y) = (Script::default(), root(FEW));
        let first = script.fresh(map(), &[all(&root(FEW))]);
        script.fresh(layer(false), &[all(&y)]);
        script.in_place(&y, &[all(&first)]);
        assert_eq!((script.members(), script.stores()), (vec![0, 2], vec!["new".into(), "new".into()]));
    }

    #[test]
    fn a_root_that_a_recipe_needs_is_not_written_over() {
        let (mut whole, mut partial, x, y) = (Script::default(), Script::default(), root(FEW), root(FEW));
        whole.in_place(&x, &[]);
        partial.update(part(&y, 0, 4), &[]);
        assert_eq!([whole.stores(), partial.stores()], [["reused"], ["reused"]]);
        [x, y].iter().for_each(|root| root.dependents.add(1));
        assert_eq!([whole.stores(), partial.stores()], [["new"], ["copy"]]);
    }

    #[test]
    fn partial_writes_share_a_group_unless_one_is_shifted_into_the_other() {
        for (offset, stores) in [(FEW, &["reused", "member 0"][..]), (0, &["reused", "member 0"]), (1, &["reused"])] {
            let (mut script, x) = (Script::default(), root(FEW));
            let joined = script.update(part(&root(2 * FEW), 0, FEW), &[all(&x)]);
            script.update(part(&joined, offset, FEW), &[all(&x)]);
            assert_eq!(script.stores(), stores);
        }
    }

    #[test]
    fn a_partial_write_keeps_off_what_the_group_loads_at_other_positions() {
        for (offset, members) in [(FEW, &[0, 1][..]), (1, &[0])] {
            let (mut script, wide) = (Script::default(), root(2 * FEW));
            let first = script.fresh(map(), &[part(&wide, 0, FEW)]);
            script.update(part(&wide, offset, FEW), &[all(&first)]);
            assert_eq!(script.members(), members);
        }
    }
}

mod bounds {
    use super::*;

    #[test]
    fn members() {
        let mut script = Script::default();
        (0..2 * MOST_MEMBERS).fold(root(FEW), |x, _| script.in_place(&x, &[]));
        assert_eq!(script.members().len(), MOST_MEMBERS);
    }

    #[test]
    fn loads() {
        let mut script = Script::default();
        (0..MOST_MEMBERS).fold(root(FEW), |x, _| script.in_place(&x, &[all(&root(FEW))]));
        let group = plan(&script.0, true);
        assert_eq!((group.loads.len(), group.members.len()), (MOST_LOADS, MOST_LOADS - 1));
    }

    #[test]
    fn rank() {
        for (rank, members) in [(MOST_RANK, 2), (MOST_RANK + 1, 1)] {
            let (mut script, x) = (Script::default(), root(1 << rank));
            let first = script.fresh(map(), &[all(&x)]);
            let reversed: Vec<_> = (0..rank).map(|dim| 1 << dim).collect();
            script.in_place(&first, &[strided(&x, 0, &vec![2; rank], &reversed)]);
            assert_eq!(script.members().len(), members);
        }
    }

    #[test]
    fn ops_overtaken() {
        for (between, members) in [(MOST_OVERTAKEN, 2), (MOST_OVERTAKEN + 1, 1)] {
            let (mut script, x) = (Script::default(), root(FEW));
            let first = script.fresh(map(), &[all(&x)]);
            (0..between).for_each(|_| drop(script.fresh(layer(false), &[all(&x)])));
            script.in_place(&first, &[]);
            assert_eq!(script.members().len(), members);
        }
    }

    #[test]
    fn the_depth_of_a_recipe() {
        let mut script = Script::default();
        let first = script.fresh(map(), &[all(&root(MANY))]);
        (0..=MOST_DEPTH).fold(first, |x, _| script.in_place(&x, &[]));
        let recipes = plan(&script.0, true).members.iter().take_while(|member| member.is_recipe).count();
        assert_eq!((script.members().len(), recipes), (usize::from(MOST_DEPTH) + 2, usize::from(MOST_DEPTH) + 1));
    }
}
