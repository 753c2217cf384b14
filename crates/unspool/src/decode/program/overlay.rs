//! Code that the caller maps over the recording's.

use object::elf;

use super::{Module, Placed, Program};
use crate::decode::{CodeFile, Error, Protocol};
use crate::symbols::Binary;

impl Program {
    /// Maps a file that the caller names over all other code.
    pub(in crate::decode) fn map(&mut self, file: &CodeFile) -> Result<(), Error> {
        let slot = self.slots.len();
        let place = |address: u64, size: u64, position| Placed {
            addresses: address..address.saturating_add(size),
            slot,
            position,
        };
        let binary = match *file {
            CodeFile::Elf { ref path, bias } => {
                let binary = Binary::open_elf(path).map_err(Error::new)?;
                let segments = binary.segments().iter();
                self.overlay
                    .extend(segments.map(|it| place(it.address.wrapping_add(bias), it.size, it.offset)));
                binary
            }
            CodeFile::Raw { ref path, offset, size, address } => {
                let binary = Binary::raw(path).map_err(Error::new)?;
                let rest = binary.bytes_at(offset).len() as u64;
                if rest == 0 {
                    return Err(Error::in_file(
                        path,
                        format_args!("there are no bytes at offset {offset:#x}; check --raw"),
                    ));
                }
                self.overlay.push(place(address, size.unwrap_or(rest).min(rest), offset));
                binary
            }
        };
        self.add_slot(binary);
        Ok(())
    }

    /// A warning for each ELF file that the caller mapped and the traced processor cannot have run.
    pub(in crate::decode) fn foreign_files(&self, protocol: Protocol) -> Vec<String> {
        let (foreign, name) = match protocol {
            Protocol::IntelPt => ([elf::EM_ARM, elf::EM_AARCH64], "Arm"),
            Protocol::CoreSight(_) => ([elf::EM_386, elf::EM_X86_64], "x86"),
        };
        let mut modules: Vec<_> = self.overlay.iter().map(|placed| placed.slot).collect();
        modules.dedup();
        let is_foreign = |module: &Module<'_>| {
            module.binary().and_then(Binary::machine).is_some_and(|it| foreign.contains(&it.number))
        };
        let files = modules.into_iter().map(|slot| Module::new(self, slot)).filter(is_foreign);
        files
            .map(|it| {
                format!("{} is {name} code, and the trace is {}; check --elf", it.name(), protocol.name())
            })
            .collect()
    }
}
