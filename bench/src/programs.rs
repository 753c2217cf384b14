//! Building and running the command and its peers.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::race::race;

/// A command line.
#[derive(Clone)]
pub struct Line(Vec<OsString>);

impl Line {
    pub fn new(program: impl AsRef<OsStr>) -> Line {
        Line(vec![program.as_ref().into()])
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Line {
        self.0.push(argument.as_ref().into());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Line {
        arguments.into_iter().fold(self, Line::arg)
    }

    /// Adds arguments that are separated by spaces.
    pub fn words(self, words: &str) -> Line {
        self.args(words.split_whitespace())
    }

    /// Has `wrapper` run it.
    pub fn under(self, wrapper: Line) -> Line {
        wrapper.args(self.0)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    fn finish(&self, stdout: Stdio) -> Result<Output> {
        let mut command = self.command();
        let output = command.stdout(stdout).output().with_context(|| format!("cannot run {command:?}"))?;
        ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(output)
    }

    /// Runs it, and discards what it prints.
    pub fn run(&self) -> Result<()> {
        self.finish(Stdio::null()).map(drop)
    }

    /// Runs it, and gives what it prints.
    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8(self.finish(Stdio::piped())?.stdout)?)
    }

    /// Its shortest time, and that of `peer`.
    pub fn race(&self, peer: &Line) -> Result<[Duration; 2]> {
        race(|| self.run(), || peer.run())
    }

    /// How long it takes to print its first line. It is then stopped.
    pub fn time_to_first_line(&self) -> Result<Duration> {
        let start = Instant::now();
        let mut child = self.command().stdout(Stdio::piped()).spawn()?;
        let mut stdout = BufReader::new(child.stdout.take().context("no pipe")?);
        let (read, time) = (stdout.read_line(&mut String::new()), start.elapsed());
        child.kill()?;
        child.wait()?;
        ensure!(read? > 0, "{:?} printed nothing", self.0);
        Ok(time)
    }

    /// Its greatest resident size in bytes, with the pages of mapped files, as GNU time gives it.
    pub fn peak_memory(self) -> Result<u64> {
        let stderr = self.under(Line::new("time").words("-f %M")).finish(Stdio::null())?.stderr;
        let kib: u64 = String::from_utf8(stderr)?.lines().last().context("no figure")?.parse()?;
        Ok(kib << 10)
    }
}

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn target() -> PathBuf {
    root().join("target")
}

/// Cargo, in the project's folder.
pub fn cargo() -> Line {
    Line::new("env").arg("-C").arg(root()).arg(env!("CARGO")).arg("--quiet")
}

/// The command, built as users build it.
pub fn unspool() -> Result<Line> {
    static BUILT: OnceLock<()> = OnceLock::new();
    if let Some(given) = env::var_os("UNSPOOL") {
        return Ok(Line::new(given));
    }
    if BUILT.set(()).is_ok() {
        cargo().words("build --release").run()?;
    }
    Ok(Line::new(target().join("release/unspool")))
}

/// A program that only counts the instructions that libipt's block decoder finds. It takes a trace and an ELF file.
pub fn libipt(corpus: &Path) -> Result<Line> {
    Ok(compile(&corpus.join("../tools/ipt-oracle.c"), "-lipt")?.arg("count"))
}

/// The same for OpenCSD. Its source says what it takes.
pub fn opencsd() -> Result<Line> {
    compile(&root().join("bench/peers/opencsd.c"), "-lopencsd_c_api -lopencsd")
}

fn compile(source: &Path, libraries: &str) -> Result<Line> {
    let folder = target().join("bench");
    fs::create_dir_all(&folder)?;
    let program = folder.join(source.file_stem().context("no file name")?);
    Line::new("cc").words("-O2 -o").arg(&program).arg(source).words(libraries).run()?;
    Ok(Line::new(program))
}

pub fn file_size(path: &Path) -> Result<usize> {
    Ok(fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.len() as usize)
}
