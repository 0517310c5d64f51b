//! Streams and events. The stand-in finishes each op as it is launched, so there they are only checked.

use signature::{Instance, Library, Shared, args::*, define};
use th::{Family, Result, device};
use thc::stream::{self, Stream};
use thc::{current_card, flushed_card};

pub struct Event(Option<stream::Event>);

impl Instance for Event {
    const CLASS: &'static str = "cutorch.Event";
}

fn stream_of(device: usize, number: usize) -> Result<Option<&'static Stream>> {
    stream::check(number)?;
    flushed_card(device)?.map(|gpu| gpu.stream(number)).transpose()
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "reserveStreams"(count: usize, non_blocking: bool = false) => stream::reserve(count, non_blocking);
        "getNumStreams"() => Ok(stream::count());
        "getStream"() => Ok(stream::current());
        "setStream"(number: usize) => stream::set_current(number);
        "streamSynchronize"(number: usize) => stream_of(device::current(), number)?.map_or(Ok(()), Stream::synchronize);
        "_sleep"(cycles: usize) => current_card()?.map_or(Ok(()), |gpu| gpu.sleep(cycles));
    }
}

/// An event is recorded when it is made. Both methods take the current stream, unless they are given another.
pub fn define_event(library: &mut Library) {
    define! { library, Family::All;
        "new"(device: Position = device::current(), number: usize = stream::current()) =>
            Ok(Shared::new(Event(stream_of(device, number)?.map(Stream::record).transpose()?)));
        "waitOn"(event: Obj<Event>, device: Position = device::current(), number: usize = stream::current()) =>
            stream_of(device, number)?.zip(event.0.as_ref()).map_or(Ok(()), |(stream, event)| stream.wait_for(event));
    }
}
