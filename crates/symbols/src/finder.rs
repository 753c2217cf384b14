//! The search for a recording's user-mode files.

use std::path::Path;
use std::sync::Arc;

use unspool_base::Bytes;
use unspool_sideband::Anchor;

use crate::binary::{Binary, Code, Extent};
use crate::build_id::BuildId;
use crate::debug_file::DebugInfo;
use crate::elf::Header;
use crate::elf_names::{LinkedElf, Placement};
use crate::kernel::Kernel;
use crate::missing::{Found, Missing};
use crate::places::Places;
use crate::problem::Problem;

const ANONYMOUS_REMEDY: &str = "have the program's JIT compiler write a jitdump file while it is recorded";

/// Finds recorded files. Each call searches anew, so keep what it gives.
pub struct Finder {
    pub(crate) places: Arc<Places>,
}

impl Finder {
    /// One that looks in these places.
    pub fn new(places: Places) -> Finder {
        Finder { places: Arc::new(places) }
    }

    /// Why there is no code for memory with no file behind it.
    pub fn anonymous(name: &Path) -> Missing {
        Missing::new(name, ANONYMOUS_REMEDY)
    }

    /// The recorded kernel, of which nothing is opened yet. Keep the value, since it keeps what it opens.
    pub fn kernel(&self, anchor: Option<Anchor>, build_id: Option<&[u8]>) -> Kernel {
        Kernel::new(Arc::clone(&self.places), anchor, build_id.and_then(BuildId::new))
    }

    pub(crate) fn user_code(
        &self,
        path: &Path,
        bytes: Bytes,
        id: Option<&BuildId>,
        recorded: &Path,
    ) -> Result<Binary, Problem> {
        // A process can run code from any file, such as a runtime's code cache.
        if id.is_none() && !bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(unverified_bytes(path, bytes));
        }
        user_elf(path, bytes, id, recorded, &self.places)
    }
}

/// The path without the mark that Linux adds once a mapped file is unlinked.
pub(crate) fn undeleted(path: &Path) -> Option<&Path> {
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        let rest = path.as_os_str().as_bytes().strip_suffix(b" (deleted)")?;
        Some(Path::new(std::ffi::OsStr::from_bytes(rest)))
    }
    #[cfg(not(unix))]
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
    let bytes = crate::be32::little_endian_code(bytes)?;
    let mut binary = Binary::new(path, Code::whole(bytes), Some(header), names);
    binary.is_verified = id.is_some();
    Ok(binary)
}

fn unverified_bytes(path: &Path, bytes: Bytes) -> Binary {
    let mut binary = Binary::nameless(path, Code::whole(bytes));
    binary.is_verified = false;
    binary
}

impl Binary {
    /// Opens an ELF file that the user named. Positions are file offsets: see [`Binary::segments`].
    pub fn open_elf(path: &Path) -> Found {
        let missing =
            Missing::new(path, "give an executable or a shared library, or map bytes with `CodeFile::Raw`");
        missing.search([path.to_owned()], |path| {
            let (bytes, places) = (Bytes::map_path(path)?, Arc::new(Places::usual()));
            if crate::intel_hex::recognises(&bytes) {
                return Err(Problem::unusable("is Intel HEX, which is for `CodeFile::Hex`"));
            }
            let binary = user_elf(path, bytes, None, &std::path::absolute(path)?, &places)?;
            if binary.segments().is_empty() {
                return Err(Problem::unusable("has no loadable segment"));
            }
            Ok(binary)
        })
    }

    /// Opens a file of bare code. Positions are file offsets, and there are no names.
    pub fn raw(path: &Path) -> Found {
        let open = |path: &Path| Ok(unverified_bytes(path, Bytes::map_path(path)?));
        Missing::new(path, "give a regular file that holds the code").search([path.to_owned()], open)
    }

    /// Code that the recording itself holds, under a name for messages. Positions are run-time addresses.
    pub fn at_address(name: &Path, address: u64, bytes: Vec<u8>) -> Arc<Binary> {
        let extent = Extent { position: address, range: 0..bytes.len() };
        Arc::new(Binary::nameless(name, Code::from_extents(bytes.into(), vec![extent])))
    }

    /// Bare code that is already in memory, under a name for messages. Positions are offsets.
    pub fn from_bytes(name: &Path, bytes: Bytes) -> Arc<Binary> {
        Arc::new(Binary::nameless(name, Code::whole(bytes)))
    }
}
