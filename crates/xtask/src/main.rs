//! The project's chores, one to a module: `cargo xtask CHORE`.

mod cortex_m;
mod libipt;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
Usage: cargo xtask CHORE

  cortex-m   make the files of samples/cortex-m anew, with arm-none-eabi-gcc and qemu-system-arm
  libipt     lay out libipt and libipt-sb, with headers and pkg-config files, in target/libipt";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["cortex-m"] => cortex_m::make(),
        ["libipt"] => libipt::lay_out(),
        _ => bail!(USAGE),
    }
}

/// The root of the workspace.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// Cargo's target directory, which holds this program as `debug/xtask`.
fn target() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.into())
}

fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    cargo
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
