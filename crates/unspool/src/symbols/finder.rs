//! The search for a recording's user-mode files.

use std::path::Path;
use std::sync::Arc;

use unspool_sideband::Anchor;

use super::binary::{Binary, Code};
use super::build_id::BuildId;
use super::debug_file::DebugInfo;
use super::elf::Header;
use super::elf_names::{LinkedElf, Placement};
use super::jitdump::JitDump;
use super::kernel::Kernel;
use super::missing::{Missing, Problem};
use super::perf_map;
use super::places::Places;
use crate::bytes::Bytes;

const FILE_REMEDY: &str = "copy the recorded file to the same path under a directory and pass --symfs DIR, \
    or unpack what `perf archive` makes on the recording machine and pass --buildid-dir DIR";
const VDSO_REMEDY: &str = "unpack what `perf archive` makes on the recording machine and pass \
    --buildid-dir DIR, or copy its vdso under this name into the --symfs directory";
const ANONYMOUS_REMEDY: &str = "have the program's JIT compiler write a jitdump file while it is recorded";
const JIT_REMEDY: &str = "copy it to the same path under a directory and pass --symfs DIR";

pub(crate) type Found = Result<Arc<Binary>, Missing>;

/// Finds recorded files. Each call searches anew, so keep what it gives.
pub(crate) struct Finder {
    places: Arc<Places>,
}

impl Finder {
    pub(crate) fn new(places: Places) -> Finder {
        Finder { places: Arc::new(places) }
    }

    /// The file of a user-mode mapping. Positions are file offsets.
    pub(crate) fn user_file(&self, recorded: &Path, build_id: Option<&[u8]>) -> Found {
        let (path, id) = (undeleted(recorded).unwrap_or(recorded), build_id.and_then(BuildId::new));
        let candidates = self.places.with_cached([path], id.as_ref());
        let is_replaced = path != recorded && id.is_none() && self.places.symfs.is_none();
        Missing::new(recorded, FILE_REMEDY).unless_any(candidates, |candidate| {
            let bytes = Bytes::map_path(candidate)?;
            if is_replaced {
                return Err(Problem::unusable(
                    "replaced the recorded file, and no build id shows them equal",
                ));
            }
            self.user_code(candidate, bytes, id.as_ref(), path)
        })
    }

    /// The vdso of this name, which never comes from this machine's kernel. Positions count from its start.
    pub(crate) fn vdso(&self, name: &Path, build_id: Option<&[u8]>) -> Found {
        let (places, id) = (&self.places, build_id.and_then(BuildId::new));
        let in_symfs = places.symfs.is_some().then(|| places.rooted(name));
        let candidates = in_symfs.into_iter().chain(places.cached(id.as_ref(), "vdso"));
        Missing::new(name, VDSO_REMEDY)
            .unless_any(candidates, |path| self.user_code(path, Bytes::map_path(path)?, id.as_ref(), name))
    }

    /// Why there is no code for memory with no file behind it.
    pub(crate) fn anonymous(name: &Path) -> Missing {
        Missing::new(name, ANONYMOUS_REMEDY)
    }

    /// The recorded kernel, of which nothing is opened yet. Keep the value, since it keeps what it opens.
    pub(crate) fn kernel(&self, anchor: Option<Anchor>, build_id: Option<&[u8]>) -> Kernel {
        Kernel::new(Arc::clone(&self.places), anchor, build_id.and_then(BuildId::new))
    }

    /// The `jit-PID.dump` that a process mapped at this path.
    pub(crate) fn jitdump(&self, path: &Path) -> Result<JitDump, Missing> {
        let mut missing = Missing::new(path, JIT_REMEDY);
        missing.try_each([self.places.rooted(undeleted(path).unwrap_or(path))], JitDump::open).ok_or(missing)
    }

    /// The names in `/tmp/perf-PID.map`. Positions are run-time addresses, and there are no bytes.
    pub(crate) fn perf_map(&self, pid: u32) -> Found {
        let path = format!("/tmp/perf-{pid}.map");
        Missing::new(&path, JIT_REMEDY).unless_any([self.places.rooted(&path)], perf_map::open)
    }

    fn user_code(
        &self,
        path: &Path,
        bytes: Bytes,
        id: Option<&BuildId>,
        recorded: &Path,
    ) -> Result<Binary, Problem> {
        // A process can run code from any file, such as a runtime's code cache.
        if id.is_none() && !bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(Binary::nameless(path, Code::whole(bytes)));
        }
        user_elf(path, bytes, id, recorded, &self.places)
    }
}

/// The path without the mark that Linux adds once a mapped file is unlinked.
fn undeleted(path: &Path) -> Option<&Path> {
    path.to_str()?.strip_suffix(" (deleted)").map(Path::new)
}

fn user_elf(
    path: &Path,
    bytes: Bytes,
    id: Option<&BuildId>,
    recorded_path: &Path,
    places: &Arc<Places>,
) -> Result<Binary, Problem> {
    let header = Header::parse_code(&bytes, id)?;
    let names = LinkedElf {
        machine: header.machine,
        placement: Placement::InFile(header.segments.clone()),
        debug: DebugInfo::new(bytes.clone(), recorded_path, places),
    };
    Ok(Binary::new(path, Code::whole(bytes), Some(header), names))
}

impl Binary {
    /// Opens an ELF file that the user named. Positions are file offsets: see [`Binary::segments`].
    pub(crate) fn open_elf(path: &Path) -> Found {
        let missing = Missing::new(path, "give an executable or a shared library, or map bytes with --raw");
        missing.unless_any([path.to_owned()], |path| {
            let (bytes, places) = (Bytes::map_path(path)?, Arc::new(Places::usual()));
            let binary = user_elf(path, bytes, None, &std::path::absolute(path)?, &places)?;
            if binary.segments().is_empty() {
                return Err(Problem::unusable("has no loadable segment"));
            }
            Ok(binary)
        })
    }

    /// Opens a file of bare code. Positions are file offsets, and there are no names.
    pub(crate) fn raw(path: &Path) -> Found {
        let open = |path: &Path| Ok(Binary::nameless(path, Code::whole(Bytes::map_path(path)?)));
        Missing::new(path, "give a regular file that holds the code").unless_any([path.to_owned()], open)
    }

    /// Bare code that is already in memory, under a name for messages. Positions are offsets.
    pub(crate) fn from_bytes(name: &Path, bytes: Bytes) -> Arc<Binary> {
        Arc::new(Binary::nameless(name, Code::whole(bytes)))
    }
}
