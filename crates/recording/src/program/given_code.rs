//! Code that the caller maps over the recording's.

use std::sync::Arc;

use unspool_base::{Error, ErrorKind, Warning, WarningKind};
use unspool_flow::{CodeId, Isa};
use unspool_input::Stream;
use unspool_sideband::{File, FileKind, NoticeKind};
use unspool_symbols::{Binary, BuildId};

use super::host_path::host_path;
use super::{Module, Program, Region};
use crate::CodeFile;

impl Program {
    /// Maps a file that the caller names over all other code.
    pub(crate) fn map_file(&mut self, file: &CodeFile) -> Result<(), Error> {
        let unusable = |missing| Error::new(ErrorKind::UnusableCode, missing);
        match *file {
            CodeFile::Elf { ref path, bias } => {
                self.map_binary(Binary::open_elf(path).map_err(unusable)?, bias)
            }
            CodeFile::Hex { ref path } => {
                let binary = Binary::open_hex(path).map_err(unusable)?;
                for range in binary.ranges() {
                    self.given.push(self.region(range.start, range.end - range.start, range.start));
                }
                self.add_module(binary);
                Ok(())
            }
            CodeFile::Raw { ref path, offset, size, address } => {
                let binary = Binary::raw(path).map_err(unusable)?;
                let rest = binary.bytes_at(offset).len() as u64;
                if rest == 0 {
                    let problem =
                        format_args!("there are no bytes at offset {offset:#x}; check `CodeFile::Raw`");
                    return Err(Error::in_file(ErrorKind::UnusableCode, path, problem));
                }
                self.given.push(self.region(address, size.unwrap_or(rest).min(rest), offset));
                self.add_module(binary);
                Ok(())
            }
        }
    }

    /// Maps the segments of an ELF file, or all of any other, over all other code.
    pub(crate) fn map_binary(&mut self, binary: Arc<Binary>, bias: u64) -> Result<(), Error> {
        if binary.machine().is_some() {
            let segments = binary.segments().iter();
            let regions: Vec<_> = segments
                .map(|segment| self.region(segment.address.wrapping_add(bias), segment.size, segment.offset))
                .collect();
            self.check_build(&binary, &regions)?;
            self.given.extend(regions);
        } else {
            let size = binary.bytes_at(0).len() as u64;
            if size == 0 {
                let problem = "this is no ELF file, and has no bytes at offset 0; give the code with `Binary::from_bytes`";
                return Err(Error::in_file(ErrorKind::UnusableCode, binary.path(), problem));
            }
            self.given.push(self.region(bias, size, 0));
        }
        self.add_module(binary);
        Ok(())
    }

    /// The ELF files that the caller mapped, each with what was added to its addresses.
    pub(crate) fn given_files(&self) -> impl Iterator<Item = (&Binary, u64)> {
        self.given.chunk_by(|a, b| a.module == b.module).filter_map(|regions| {
            let binary = Module::new(self, regions[0].module).binary()?;
            Some((binary, regions[0].addresses.start.wrapping_sub(binary.address_of(regions[0].position)?)))
        })
    }

    /// A part of the binary that is about to be added as a module.
    fn region(&self, address: u64, size: u64, position: u64) -> Region {
        Region { addresses: address..address.saturating_add(size), module: self.modules.len(), position }
    }

    /// Takes `binary` for the files that the sideband maps by this path, except those that are other builds. Returns
    /// whether there are any.
    pub(crate) fn supply(&mut self, path: &[u8], binary: &Arc<Binary>) -> Result<bool, Error> {
        let mut other_build = None;
        let mut is_taken = false;
        for module in 0..self.modules.len() {
            match self.recorded_file(module) {
                Some(file) if file.path != path => {}
                Some(file) if is_another_build(file, binary) => other_build = Some(file.clone()),
                Some(_) => {
                    self.modules[module].binary = Ok(Arc::clone(binary)).into();
                    is_taken = true;
                }
                None => {}
            }
        }
        match other_build {
            Some(file) if !is_taken => Err(wrong_build(binary, &file, "give the build that ran")),
            _ => Ok(is_taken),
        }
    }

    /// Refuses an ELF file that stands for recorded files, by address or else by name, if all are other builds.
    fn check_build(&self, binary: &Binary, regions: &[Region]) -> Result<(), Error> {
        let mut recorded = self.files_under(regions);
        if recorded.is_empty() {
            let files = self.timeline.files().iter();
            recorded
                .extend(files.filter(|file| host_path(&file.path).file_name() == binary.path().file_name()));
        }
        let Some(other) = recorded.first() else { return Ok(()) };
        if recorded.iter().any(|file| !is_another_build(file, binary)) {
            return Ok(());
        }
        Err(wrong_build(
            binary,
            other,
            "give `CodeFile::Elf` the build that ran, at the address where it ran",
        ))
    }

    /// The files that any process had in these regions.
    fn files_under(&self, regions: &[Region]) -> Vec<&File> {
        let timeline = &self.timeline;
        let (start, end) =
            (regions.iter().map(|it| it.addresses.start), regions.iter().map(|it| it.addresses.end));
        let span = start.min().unwrap_or(0)..end.max().unwrap_or(0);
        let files = timeline.notices().iter().filter_map(|notice| {
            let NoticeKind::Map { file, address } = notice.kind() else { return None };
            let space = match notice.thread() {
                Some(thread) => timeline.space(thread.pid, notice.time()),
                None => timeline.kernel_space(notice.time()),
            };
            let end = space.mapping_at(address).map_or(address, |mapping| mapping.end);
            (address < span.end && span.start < end).then(|| timeline.file(file))
        });
        files.collect()
    }

    /// Processes can have different programs at one address, and an ELF file stands only for its own build.
    pub(super) fn would_hide_another_build(&self, region: &Region, code: CodeId, address: u64) -> bool {
        let elf = Module::new(self, region.module).binary().filter(|binary| binary.machine().is_some());
        elf.is_some_and(|binary| {
            let mapping = self.mapping_at(code, address);
            mapping.is_some_and(|mapping| is_another_build(self.timeline.file(mapping.file), binary))
        })
    }

    /// Whether the recording has this build id for a module, or for any file if the caller mapped the module.
    pub(super) fn has_recorded(&self, module: usize, id: &BuildId) -> bool {
        let has_id =
            |file: &File| file.build_id.as_deref().and_then(BuildId::new).is_some_and(|it| it.matches(id));
        match self.recorded_file(module) {
            Some(file) => has_id(file),
            None => self.timeline.files().iter().any(has_id),
        }
    }

    /// A warning for each ELF file that the caller mapped and the traced processor cannot have run.
    pub(crate) fn foreign_files(&self, streams: &[Stream]) -> Vec<Warning> {
        let traced: Vec<Isa> =
            streams.iter().flat_map(|stream| stream.trace_protocol().instruction_sets()).copied().collect();
        let mut modules: Vec<_> = self.given.iter().map(|region| region.module).collect();
        modules.dedup();
        let mut warnings = Vec::new();
        for module in modules.into_iter().map(|module| Module::new(self, module)) {
            let Some(machine) = module.binary().and_then(Binary::machine) else { continue };
            let own = machine.instruction_sets();
            if own.is_empty() || traced.is_empty() || own.iter().any(|isa| traced.contains(isa)) {
                continue;
            }
            let family = match own[0] {
                Isa::A64 => "64-bit Arm",
                Isa::A32 | Isa::T32 => "Arm",
                _ => "x86",
            };
            let protocol = streams[0].protocol().name();
            let message = format!(
                "{} is {family} code, and the trace is {protocol}; check `CodeFile::Elf`",
                module.name()
            );
            warnings.push(Warning::new(WarningKind::Code, message));
        }
        warnings
    }
}

fn wrong_build(binary: &Binary, recorded: &File, remedy: &str) -> Error {
    let found = binary.build_id().map_or("no build id".into(), |id| format!("build id {id}"));
    let id = recorded.build_id.as_deref().and_then(BuildId::new).expect("it is another build");
    let problem =
        format_args!("this has {found}, but the recording has {id} for {}; {remedy}", recorded.name());
    Error::in_file(ErrorKind::WrongBuild, binary.path(), problem)
}

fn is_another_build(file: &File, binary: &Binary) -> bool {
    // The id that a vdso is recorded with may be that of another kind of process.
    let recorded = file.build_id.as_deref().and_then(BuildId::new);
    file.kind != FileKind::Vdso
        && recorded.is_some_and(|recorded| !binary.build_id().is_some_and(|id| id.matches(&recorded)))
}
