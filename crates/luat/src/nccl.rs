//! The native part of the `nccl` package.

use crate::boundary::{self, Class, FUNCTION};
use mlua::{Lua, Table};
use signature::{Instance, Library, Shared, Value, args::*, define, library};
use std::num::NonZero;
use std::sync::LazyLock;
use std::time::Duration;
use th::{Family, invalid};
use thnccl::{Collective, Endpoint};

static FUNCTIONS: LazyLock<Library> = library!(define);

struct Group(thnccl::Group);

impl Instance for Group {
    const CLASS: &'static str = "nccl.Links";
}

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    boundary::metatable(lua, &lua.create_table()?, Class::Named(Group::CLASS))?;
    boundary::functions(lua, &FUNCTIONS, FUNCTION)
}

fn define(library: &mut Library) {
    define! { library, Family::All;
        "version"() => thnccl::version();
        "join"(host: &str, port: usize, job: &str, rank: usize, ranks: usize, seconds: f64) => {
            let port = NonZero::new(port.try_into().map_err(|_| invalid!("invalid port {port}"))?);
            let timeout = Duration::try_from_secs_f64(seconds).map_err(|_| invalid!("invalid timeout {seconds}"))?;
            thnccl::Group::join(&Endpoint { host, port, job, rank, ranks, timeout })
                .map(|group| Shared::new(Group(group)))
        };
        "barrier"(group: Obj<Group>) => group.0.agree("a barrier");
    }
    for name in ["allReduce", "reduce", "bcast", "allGather", "reduceScatter"] {
        define! { library, Family::All;
            name(inputs: List, outputs: List, root: Position = 0) =>
                thnccl::across_devices(Collective::named(name, root)?, &Value::tensors(inputs)?, &Value::tensors(outputs)?);
            name(group: Obj<Group>, input: In, output: In, root: usize = 0) =>
                group.0.run(Collective::named(name, root)?, input, output);
        }
    }
}
