//! The process to record: its threads and its files, and starting one that waits until all is ready.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, bail};
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use procfs_core::FromRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps, Stat};

use super::machine::read;
use crate::args;

#[derive(Clone, Copy)]
pub(super) struct Process(pub(super) Pid);

/// Code that a process has mapped from a file.
pub(super) struct Mapping {
    /// As this process can open it.
    pub(super) path: PathBuf,
    pub(super) addresses: Range<u64>,
    pub(super) offset: u64,
}

impl Process {
    fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub(super) fn threads(self) -> Vec<Pid> {
        let entries = self.file("task").read_dir().into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw)).collect()
    }

    /// A process whose first thread has exited is a zombie, although its others run.
    pub(super) fn is_alive(self) -> bool {
        Stat::from_file(self.file("stat")).is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
    }

    /// Those of the program come first.
    pub(super) fn mappings(self) -> Result<Vec<Mapping>> {
        let maps = std::fs::read(self.file("maps"))
            .with_context(|| format!("cannot see into process {}; run as its user, or with sudo", self.0))?;
        let maps = MemoryMaps::from_read(String::from_utf8_lossy(&maps).as_bytes())?;
        let program = self.file("exe").read_link().unwrap_or_default();
        let code = maps.into_iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        let mut files: Vec<_> = code
            .filter_map(|map| match map.pathname {
                MMapPath::Path(path) => Some((path, map.address.0..map.address.1, map.offset)),
                _ => None,
            })
            .collect();
        files.sort_by_key(|(path, ..)| *path != program);
        let mapping = |(path, addresses, offset)| Mapping { path: self.own_path(path), addresses, offset };
        Ok(files.into_iter().map(mapping).collect())
    }

    /// In a container, a path names another file than it does here.
    fn own_path(self, path: PathBuf) -> PathBuf {
        let inside = self.file("root").join(path.strip_prefix("/").unwrap_or(&path));
        if same_file::is_same_file(&path, &inside).unwrap_or(false) { path } else { inside }
    }

    /// The file whose code it is stopped in.
    fn stopped_in(self) -> Result<Option<PathBuf>> {
        let registers = read(self.file("syscall")).unwrap_or_default();
        let address = registers.rsplit(' ').next().and_then(|pc| args::number::<u64>(pc).ok());
        let holds_it =
            |mapping: &Mapping| address.is_some_and(|address| mapping.addresses.contains(&address));
        Ok(self.mappings()?.into_iter().find(holds_it).map(|mapping| mapping.path))
    }
}

/// A program that has been started, and is stopped before its own code has run. Dropping this kills it.
pub(super) struct Held {
    pub(super) process: Process,
    child: Option<Child>,
    /// The dynamic loader, if it has one.
    loader: Option<PathBuf>,
}

impl Held {
    /// `command` is not empty, and `program` is the file that its first word names.
    pub(super) fn start(program: &Path, command: &[OsString]) -> Result<Held> {
        let mut starter = Command::new(program);
        starter.arg0(&command[0]).args(&command[1..]);
        #[allow(unsafe_code)]
        // SAFETY: The closure makes one system call, and neither allocates nor takes a lock.
        unsafe {
            starter.pre_exec(|| Ok(ptrace::traceme()?))
        };
        let child = starter.spawn().with_context(|| {
            format!(
                "cannot start {} under ptrace; start it yourself, and record it with -p",
                program.display()
            )
        })?;
        let process = Process(Pid::from_raw(child.id() as i32));
        let mut held = Held { process, child: Some(child), loader: None };
        held.wait()?;
        ptrace::setoptions(process.0, Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_EXITKILL)?;
        let executable = process.file("exe");
        held.loader =
            process.stopped_in()?.filter(|path| !same_file::is_same_file(path, executable).unwrap_or(true));
        Ok(held)
    }

    fn wait(&mut self) -> Result<WaitStatus> {
        let status = waitpid(self.process.0, None)?;
        if matches!(status, WaitStatus::Exited(..) | WaitStatus::Signaled(..)) {
            self.child = None;
            bail!("the program ended while its libraries were loaded; check that it runs by itself");
        }
        Ok(status)
    }

    /// Lets the loader run to its next system call, and returns false once it has loaded all libraries.
    pub(super) fn load_more(&mut self) -> Result<bool> {
        if self.loader.is_none() {
            return Ok(false);
        }
        ptrace::syscall(self.process.0, None)?;
        while let WaitStatus::Stopped(_, signal) = self.wait()? {
            ptrace::syscall(self.process.0, signal)?;
        }
        Ok(self.process.stopped_in()? == self.loader)
    }

    pub(super) fn release(mut self) -> Result<Option<Child>> {
        ptrace::detach(self.process.0, None).context("cannot let the program run")?;
        Ok(self.child.take())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            // It fails only if the program has ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
