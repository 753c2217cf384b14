//! A hardware breakpoint that counts a function's calls, in all threads of a process and of those that it forks.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use perf_event::data::Record;
use perf_event::events::{Breakpoint, Software};
use perf_event::{Builder, Counter, SampleFlag, Sampler};

use super::process::Process;

/// For each CPU.
pub(super) const RING_BYTES: u64 = 32 << 10;
/// A sample is a header, the ids and the time.
const RING_CALLS: u64 = RING_BYTES / 24;

// `PERF_EVENT_IOC_SET_OUTPUT`
nix::ioctl_write_int_bad!(set_output, nix::request_code_none!(b'$', 5));

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hit {
    /// In perf's nanoseconds.
    pub(super) time: u64,
    pub(super) tid: u32,
    pub(super) cpu: u32,
}

pub(super) struct Trigger {
    rings: Vec<(u32, Sampler)>,
    /// They count for as long as they are open.
    breakpoints: Vec<Counter>,
    wanted: u64,
    pub(super) calls: u64,
    /// Whether calls came faster than they were read, so that only their number is known.
    has_lost: bool,
    /// The call that was waited for.
    pub(super) hit: Option<Hit>,
}

impl Trigger {
    pub(super) fn arm(process: Process, address: u64, wanted: u64, cpus: &[u32]) -> io::Result<Trigger> {
        // Only an event that is bound to a CPU can both pass to new threads and write to a ring, so these are many.
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let (mut rings, mut breakpoints) = (Vec::new(), Vec::new());
        let threads = process.threads();
        let sample = SampleFlag::TID | SampleFlag::TIME;
        for &cpu in cpus {
            let owner = Builder::new(Software::DUMMY).one_cpu(cpu as usize).sample(sample).build()?;
            let ring = owner.sampled(RING_BYTES as usize)?;
            let mut event = Builder::new(Breakpoint::execute(address));
            event.one_cpu(cpu as usize).inherit(true).sample(sample).sample_period(1).wakeup_events(1);
            for thread in &threads {
                let Some(breakpoint) = open(event.observe_pid(thread.as_raw()))? else { continue };
                // SAFETY: The request takes a number, and touches no memory of this process.
                unsafe { set_output(breakpoint.as_raw_fd(), ring.as_raw_fd()) }?;
                breakpoints.push(breakpoint);
            }
            rings.push((cpu, ring));
        }
        breakpoints.iter_mut().try_for_each(Counter::enable)?;
        Ok(Trigger { rings, breakpoints, wanted, calls: 0, has_lost: false, hit: None })
    }

    pub(super) fn has_fired(&self) -> bool {
        self.calls >= self.wanted
    }

    /// Waits for calls, for so long at most or until a signal comes, and counts them.
    pub(super) fn wait(&mut self, timeout: Duration) -> io::Result<()> {
        // SAFETY: The rings stay open while they are polled.
        let borrow = |ring: &Sampler| unsafe { BorrowedFd::borrow_raw(ring.as_raw_fd()) };
        let mut rings: Vec<_> =
            self.rings.iter().map(|it| PollFd::new(borrow(&it.1), PollFlags::POLLIN)).collect();
        match poll(&mut rings, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut hits = Vec::new();
        for (cpu, ring) in &mut self.rings {
            // The bound is for a function that is called as fast as this reads.
            for _ in 0..RING_CALLS {
                let Some(record) = ring.next_record() else { break };
                match record.parse_record().map_err(io::Error::other)? {
                    Record::Sample(sample) => {
                        hits.extend(sample.time().zip(sample.tid()).map(|(time, tid)| Hit {
                            time,
                            tid,
                            cpu: *cpu,
                        }));
                    }
                    Record::Lost(lost) => {
                        self.calls += lost.lost;
                        self.has_lost = true;
                    }
                    _ => {}
                }
            }
        }
        hits.sort_unstable();
        for hit in hits {
            self.calls += 1;
            if self.calls == self.wanted && !self.has_lost {
                self.hit = Some(hit);
            }
        }
        Ok(())
    }

    /// Takes the breakpoints out, so that the program runs on at full speed.
    pub(super) fn disarm(&mut self) {
        self.breakpoints.clear();
    }
}

/// `None` if the thread has exited.
fn open(event: &mut Builder<'_>) -> io::Result<Option<Counter>> {
    // After an exec the address is another program's. Linux has the flag from 5.13 on.
    match event.remove_on_exec(true).build().or_else(|_| event.remove_on_exec(false).build()) {
        Err(error) if error.raw_os_error() == Some(Errno::ESRCH as i32) => Ok(None),
        other => other.map(Some),
    }
}
