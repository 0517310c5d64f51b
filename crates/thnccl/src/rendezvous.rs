//! How processes find each other: rank 0 listens, the others connect to it, and every message goes by way of it.
//!
//! Rank 0 speaks first, and names the job. So ranks that were given no port can try several, and pass over other
//! programs and jobs without having sent them anything.
//!
//! No wait outlasts the timeout. The links are neither encrypted nor authenticated, and neither are NCCL's.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::num::NonZero;
use std::ops::{Range, RangeInclusive};
use std::thread::sleep;
use std::time::{Duration, Instant};
use th::{Error, Result, ensure, invalid};

/// Begins each message of joining, to tell them from other traffic.
const GREETING: &str = "torch7-rs group";
/// How long either side waits to be greeted, and the pause between two tries.
const GREETING_TIME: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(20);
/// A job's name leads to a few of these ports, which are below those that the system hands out.
const FREE_PORTS: Range<u16> = 20000..30000;
const PORTS_PER_JOB: u16 = 8;

#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    /// Of rank 0.
    pub host: &'a str,
    /// Without one, rank 0 takes the first that is free of those that the job's name leads to.
    pub port: Option<NonZero<u16>>,
    pub job: &'a str,
    pub rank: usize,
    pub ranks: usize,
    pub timeout: Duration,
}

pub struct Rendezvous {
    pub rank: usize,
    pub ranks: usize,
    timeout: Duration,
    /// By rank: to all the others on rank 0, and to rank 0 on those. Gone once one has failed.
    links: std::result::Result<Vec<(usize, TcpStream)>, String>,
}

fn send(mut link: &TcpStream, message: &[u8]) -> io::Result<()> {
    link.write_all(&(message.len() as u64).to_le_bytes())?;
    link.write_all(message)
}

/// Memory grows with what arrives, not with the length that is announced.
fn receive(mut link: &TcpStream, most: u64) -> io::Result<Vec<u8>> {
    let (mut header, mut message) = ([0; 8], Vec::new());
    link.read_exact(&mut header)?;
    let len = Some(u64::from_le_bytes(header)).filter(|&len| len <= most).ok_or(ErrorKind::InvalidData)?;
    if link.take(len).read_to_end(&mut message)? as u64 == len {
        Ok(message)
    } else {
        Err(ErrorKind::UnexpectedEof.into())
    }
}

/// What follows the greeting in the next message.
fn receive_greeting(link: &TcpStream) -> io::Result<String> {
    let message = String::from_utf8_lossy(&receive(link, 1024)?).into_owned();
    Ok(message.strip_prefix(GREETING).ok_or(ErrorKind::InvalidData)?.trim().into())
}

fn prepare(link: &TcpStream, timeout: Duration) -> io::Result<()> {
    link.set_nodelay(true)?;
    link.set_read_timeout(Some(timeout))?;
    link.set_write_timeout(Some(timeout))
}

fn explain(rank: usize, error: &io::Error, timeout: Duration) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("rank {rank} did not answer in {timeout:?}"),
        ErrorKind::InvalidData => format!("what answers as rank {rank} is some other program"),
        _ => format!("rank {rank} has left the group ({error})"),
    }
}

impl Endpoint<'_> {
    fn ports(&self) -> RangeInclusive<u16> {
        let mut hasher = DefaultHasher::new();
        self.job.hash(&mut hasher);
        let first = FREE_PORTS.start + (hasher.finish() % FREE_PORTS.len() as u64) as u16;
        self.port.map_or(first..=first + PORTS_PER_JOB - 1, |port| port.get()..=port.get())
    }

    /// What errors call the place.
    fn place(&self) -> String {
        let (first, last) = self.ports().into_inner();
        format!("{}:{first}{}", self.host, if first == last { String::new() } else { format!("-{last}") })
    }

    fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        let hosts: Vec<_> = (self.host, 0).to_socket_addrs()?.collect();
        let at = |port| hosts.iter().map(move |host| SocketAddr::new(host.ip(), port));
        Ok(self.ports().flat_map(at).collect())
    }

    /// A machine's own name may mean loopback to itself alone, so only an explicit one keeps other machines out.
    fn listen(&self) -> io::Result<TcpListener> {
        if self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
            return TcpListener::bind(&self.addresses()?[..]);
        }
        let four = self.addresses()?.iter().any(SocketAddr::is_ipv4);
        let any = if four { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
        TcpListener::bind(&self.ports().map(|port| SocketAddr::new(any, port)).collect::<Vec<_>>()[..])
    }

    /// Adds a link for each of the other ranks as it calls, and for one that has the wrong settings.
    fn admit(&self, links: &mut Vec<(usize, TcpStream)>) -> Result<()> {
        let (Self { job, ranks, timeout, .. }, place) = (*self, self.place());
        let listener = self.listen().map_err(|error| invalid!("rank 0 cannot listen at {place}: {error}"))?;
        listener.set_nonblocking(true)?;
        let start = Instant::now();
        while links.len() + 1 < ranks {
            if start.elapsed() > timeout {
                let missing = (1..ranks).filter(|rank| links.iter().all(|link| link.0 != *rank)).take(16);
                return Err(invalid!(
                    "in {timeout:?}, ranks {:?} of {ranks} did not join",
                    missing.collect::<Vec<_>>()
                ));
            }
            let Ok((link, _)) = listener.accept() else {
                sleep(PAUSE);
                continue;
            };
            let greet = || {
                prepare(&link, timeout.min(GREETING_TIME))?;
                send(&link, format!("{GREETING} {job}").as_bytes())?;
                receive_greeting(&link)
            };
            let said = greet().unwrap_or_default();
            let Some((Ok(rank), Ok(of))) = said.split_once(' ').map(|(a, b)| (a.parse(), b.parse::<usize>())) else {
                continue;
            };
            let is_new = (1..ranks).contains(&rank) && links.iter().all(|link| link.0 != rank);
            prepare(&link, timeout)?;
            links.push((rank, link));
            ensure!(of == ranks, "rank {rank} has a world size of {of}, and rank 0 one of {ranks}");
            ensure!(is_new, "two processes have rank {rank}");
        }
        Ok(())
    }

    /// Those who came are told the outcome, whichever it is.
    fn host(&self) -> Result<Vec<(usize, TcpStream)>> {
        let mut links = Vec::new();
        let outcome = self.admit(&mut links);
        let answer = format!("{GREETING} {}", outcome.as_ref().err().map(Error::to_string).unwrap_or_default());
        // A rank that has left by now is noticed by the first exchange.
        links.iter().for_each(|(_, link)| send(link, answer.as_bytes()).unwrap_or_default());
        links.sort_by_key(|link| link.0);
        outcome.map(|()| links)
    }

    /// Rank 0 may start last, so a refusal is tried again.
    fn call(&self) -> Result<TcpStream> {
        let (Self { job, rank, ranks, timeout, .. }, place, start) = (*self, self.place(), Instant::now());
        let connect = || {
            let attempt = |at| {
                let link = TcpStream::connect_timeout(&at, timeout.min(GREETING_TIME))?;
                prepare(&link, timeout.min(GREETING_TIME))?;
                if receive_greeting(&link)? == job { Ok(link) } else { Err(ErrorKind::InvalidData.into()) }
            };
            let none = Err(ErrorKind::NotFound.into());
            self.addresses()?.into_iter().fold(none, |link: io::Result<_>, at| link.or_else(|_| attempt(at)))
        };
        let link = loop {
            match connect() {
                Ok(link) => break link,
                Err(error) if error.kind() == ErrorKind::InvalidData && self.port.is_some() => {
                    return Err(invalid!("cannot join at {place}: {}", explain(0, &error, timeout)));
                }
                Err(_) if start.elapsed() < timeout => sleep(PAUSE),
                Err(error) => {
                    return Err(invalid!("in {timeout:?}, rank {rank} did not reach rank 0 at {place}: {error}"));
                }
            }
        };
        let greet = || {
            // Rank 0's own time runs out first, so that its answer can name the ranks that are missing.
            prepare(&link, timeout + GREETING_TIME)?;
            send(&link, format!("{GREETING} {rank} {ranks}").as_bytes())?;
            receive_greeting(&link)
        };
        let problem = greet().unwrap_or_else(|error| explain(0, &error, timeout));
        ensure!(problem.is_empty(), "cannot join at {place}: {problem}");
        prepare(&link, timeout)?;
        Ok(link)
    }
}

impl Rendezvous {
    pub fn join(endpoint: &Endpoint) -> Result<Self> {
        let Endpoint { rank, ranks, timeout, .. } = *endpoint;
        ensure!(rank < ranks, "expected a rank below the world size of {ranks}, got {rank}");
        let links = match (rank, ranks) {
            (_, 1) => Vec::new(),
            (0, _) => endpoint.host()?,
            _ => vec![(0, endpoint.call()?)],
        };
        Ok(Self { rank, ranks, timeout, links: Ok(links) })
    }

    /// Gives each rank's message to all, in order of rank. A failure closes every link, so that the others fail too.
    pub fn exchange(&mut self, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        let links = self.links.as_ref().map_err(|problem| invalid!("the group has broken up: {problem}"))?;
        let failed = |rank| move |error| (rank, error);
        let relay = || match &links[..] {
            [(0, link)] => send(link, message)
                .and_then(|()| (0..self.ranks).map(|_| receive(link, u64::MAX)).collect())
                .map_err(failed(0)),
            _ => {
                let mut all = vec![message.to_vec()];
                for (rank, link) in links {
                    all.push(receive(link, u64::MAX).map_err(failed(*rank))?);
                }
                for (rank, link) in links {
                    all.iter().try_for_each(|message| send(link, message)).map_err(failed(*rank))?;
                }
                Ok(all)
            }
        };
        relay().map_err(|(rank, error)| {
            let problem = explain(rank, &error, self.timeout);
            self.links = Err(problem.clone());
            Error::Invalid(problem)
        })
    }
}
