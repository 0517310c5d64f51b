//! The native part of the `cudnn` package: recurrent stacks. Its other layers are those of `nn`.

use crate::boundary::{self, Class, FUNCTION};
use mlua::{Lua, Table};
use signature::{Instance, Library, Shared, args::*, define, library};
use std::sync::LazyLock;
use th::Family;
use thcunn::recurrent::{self, Stack};

static FUNCTIONS: LazyLock<Library> = library!(define);

struct Plan(recurrent::Plan);

impl Instance for Plan {
    const CLASS: &'static str = "cudnn.Plan";
}

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    boundary::metatable(lua, &lua.create_table()?, Class::Named(Plan::CLASS))?;
    boundary::functions(lua, &FUNCTIONS, FUNCTION)
}

fn define(library: &mut Library) {
    define! { library, Family::Floats;
        "serves"(x: In) => Ok(thc::Gpu::of(x.device()?).is_some() && recurrent::is_available());
        "plan"(x: In, mode: &str, hidden: usize, layers: usize, directions: usize, skips_input: bool, steps: List) => {
            let batch_sizes: Vec<_> = steps.iter().map(|rows| rows.number().unwrap_or(0.0) as usize).collect();
            let stack = Stack { mode, hidden, layers, directions, skips_input };
            recurrent::Plan::new(x, stack, &batch_sizes).map(|plan| Shared::new(Plan(plan)))
        };
        "forward"(plan: Obj<Plan>, y: In, hy: In, cy: In, x: In, hx: In, cx: In, matrices: In, biases: In,
                reserve: Option<Mut>) =>
            plan.0.forward([y, hy, cy], [x, hx, cx], [matrices, biases], reserve);
        "backward"(plan: Obj<Plan>, dx: In, dhx: In, dcx: In, dy: In, dhy: In, dcy: In, x: In, hx: In, cx: In, y: In,
                matrices: In, biases: In, reserve: In) =>
            plan.0.backward([[dx, dhx, dcx], [dy, dhy, dcy]], [x, hx, cx], y, [matrices, biases], reserve);
        "accumulate"(plan: Obj<Plan>, matrices: In, biases: In, scale: f64, x: In, hx: In, cx: In, y: In,
                reserve: In) =>
            plan.0.accumulate([matrices, biases], scale, [x, hx, cx], y, reserve);
    }
}
