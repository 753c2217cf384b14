//! Puts the binaries of a recording into it.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use unspool::input::perf;
use unspool::{Module, Options, Recording};

/// Makes the recording a directory, with a symfs that holds all that was found of its code and names.
pub(super) fn bundle(path: &Path) -> Result<()> {
    if !path.is_dir() {
        let file = path.with_extension("file");
        fs::rename(path, &file)?;
        fs::create_dir(path)?;
        fs::rename(file, perf::data_file(path))?;
    }
    // Half a symfs would hide the binaries that it lacks.
    let draft = path.with_extension("symfs");
    fs::create_dir(&draft)?;
    let recording = Recording::open(path, &Options::default())?;
    let mut copied = Vec::new();
    for module in recording.modules() {
        // The kernel's code is in the recording already.
        let Some(file) = module.path().ok().filter(|file| !file.starts_with(path)) else { continue };
        if !copied.contains(&(module.name(), file)) {
            copied.push((module.name(), file));
            add_module(module, file, &draft).with_context(|| format!("cannot copy {}", file.display()))?;
        }
    }
    // What is left are the perf maps of JIT compilers.
    for file in recording.files().iter().filter(|file| file.extension().is_some_and(|it| it == "map")) {
        let name = Path::new("tmp").join(file.file_name().unwrap_or_default());
        copy(file, &draft.join(name)).with_context(|| format!("cannot copy {}", file.display()))?;
    }
    Ok(fs::rename(draft, path.join(perf::SYMFS_DIRECTORY))?)
}

fn add_module(module: Module<'_>, file: &Path, symfs: &Path) -> io::Result<()> {
    let name = module.name().trim_end_matches(" (deleted)");
    let by_path = symfs.join(relative(name));
    if name.starts_with("[vdso") {
        // It can come from this process's memory, which is no file to copy.
        return fs::write(by_path, module.binary().map_or(&[][..], |binary| binary.bytes_at(0)));
    }
    if !name.starts_with('/') {
        return Ok(());
    }
    let Some(id) = module.build_id() else { return copy(file, &by_path) };
    let by_id = format!(".build-id/{}/{}", &id[..2], &id[2..]);
    // Two builds can run under one path, and a name with escapes is not the path.
    let is_unfit = by_path.exists() || name.contains('\\');
    copy(file, &if is_unfit { symfs.join(".debug").join(&by_id) } else { by_path })?;
    let debug_file = format!("/usr/lib/debug/{by_id}.debug");
    match Path::new(&debug_file) {
        file if file.is_file() => copy(file, &symfs.join(relative(&debug_file))),
        _ => Ok(()),
    }
}

/// Leaves out whatever could lead out of the symfs.
fn relative(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

/// The copy has none of the file's modes, such as setuid.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    io::copy(&mut fs::File::open(from)?, &mut fs::File::create(to)?).map(drop)
}
