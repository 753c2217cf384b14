//! Makes the Cortex-M sample: runs its firmware in QEMU, and encodes what that did as a trace unit would.

mod etm;
mod log;
mod swo;

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use unspool_symbols::Binary;

use crate::{root, run, target};

pub(crate) fn make() -> Result<()> {
    let (sample, log) = (root().join("samples/cortex-m"), target()?.join("cortex-m.log"));
    let elf = sample.join("firmware.elf");
    run(Command::new("arm-none-eabi-gcc")
        .args(["-mcpu=cortex-m7", "-mthumb", "-O1", "-fno-inline", "-ffreestanding", "-nostdlib", "-Wl,-n"])
        .args([
            "-Wall",
            "-Wextra",
            "-Werror",
            "-gdwarf-4",
            &format!("-fdebug-prefix-map={}=.", root().display()),
        ])
        .args(["-T", "samples/cortex-m/firmware.ld", "samples/cortex-m/firmware.c", "-o"])
        .arg(&elf)
        .current_dir(root()))?;
    // With `-icount`, time goes by instructions, so every run is the same.
    run(Command::new("qemu-system-arm")
        .args(["-M", "mps2-an500", "-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"])
        .args(["-semihosting", "-icount", "shift=6", "-singlestep", "-d", "cpu,int,exec,nochain", "-D"])
        .args([&log, std::path::Path::new("-kernel"), &elf]))?;

    let firmware = Binary::open_elf(&elf)?;
    let steps = log::read(&fs::read_to_string(log)?, &firmware)?;
    let watched =
        firmware.variables().iter().find(|it| it.name == "temperature").context("nothing to watch")?;
    fs::write(sample.join("etm.bin"), etm::encode(&steps)?)?;
    fs::write(sample.join("swo.bin"), swo::encode(&steps, watched.address as u32))?;
    Ok(())
}
