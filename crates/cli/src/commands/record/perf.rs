//! The `perf record` command, and its process.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::args::Args;
use super::buffers::{Buffers, perf_size};

pub(super) fn find(name: &Path) -> Result<PathBuf> {
    which::which(name).ok().with_context(|| {
        format!(
            "there is no {} to record with; install it (`linux-perf` on Debian, `linux-tools-$(uname -r)` on \
             Ubuntu, `perf` elsewhere), or give its path as --perf",
            name.display()
        )
    })
}

/// What perf is told, but for where it writes and what it records.
pub(super) struct Settings {
    pub(super) event: String,
    pub(super) filter: Option<String>,
    pub(super) buffers: Buffers,
}

/// Whether something must wait until perf records. It answers on its standard output then, which no command shares.
fn needs_answer(args: &Args) -> bool {
    args.trigger.is_some() || args.duration.is_some()
}

impl Settings {
    /// With no `pid`, perf starts the command.
    pub(super) fn arguments(&self, args: &Args, output: &Path, pid: Option<String>) -> Vec<OsString> {
        let sizes = format!("{},{}", perf_size(self.buffers.records), perf_size(self.buffers.trace));
        let mut words = vec!["record", "-e", &self.event];
        words.extend(self.filter.iter().flat_map(|filter| ["--filter", filter]));
        words.extend(["-m", &sizes]);
        words.extend(args.kernel.then_some("--kcore"));
        words.extend(args.is_snapshot().then_some("--snapshot=e"));
        words.extend(needs_answer(args).then_some("--control=fd:0,1"));
        let mut words: Vec<OsString> = words.into_iter().map(Into::into).collect();
        words.extend(["-o".into(), output.into()]);
        match pid {
            Some(pid) => words.extend(["-p".into(), pid.into()]),
            None => words.extend(std::iter::once("--".into()).chain(args.command.iter().cloned())),
        }
        words
    }
}

/// Dropping it ends the recording.
pub(super) struct Perf(Child);

impl Perf {
    pub(super) fn start(program: &Path, arguments: &[OsString], args: &Args) -> Result<Perf> {
        let mut command = Command::new(program);
        if needs_answer(args) {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        }
        let child = command.args(arguments).spawn();
        child.map(Perf).with_context(|| format!("cannot run {}", program.display()))
    }

    /// Waits until it records, if anything depends on that. Returns false if it has ended instead.
    pub(super) fn is_ready(&mut self) -> bool {
        let (Some(commands), Some(answers)) = (&mut self.0.stdin, &mut self.0.stdout) else { return true };
        let mut lines = BufReader::new(answers).lines().map_while(Result::ok);
        commands.write_all(b"enable\n").is_ok() && lines.any(|line| line == "ack")
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Has it write what it holds, and waits for that.
    pub(super) fn finish(&mut self) -> Result<ExitStatus> {
        if !self.has_ended() {
            kill(Pid::from_raw(self.0.id() as i32), Signal::SIGINT)?;
        }
        // Waiting would close the pipe of its commands, which it complains of.
        let _commands = self.0.stdin.take();
        Ok(self.0.wait()?)
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        // There is another error to report already, if this has anything to do.
        let _ = self.finish();
    }
}
