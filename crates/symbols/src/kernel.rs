//! The search for a recorded kernel and its modules. Positions are run-time addresses.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use object::elf;
use unspool_base::Bytes;
use unspool_sideband::Anchor;

use crate::binary::{Binary, Code, Description, LineRows, SourceLine};
use crate::build_id::BuildId;
use crate::compressed;
use crate::debug_file::DebugInfo;
use crate::dwarf::Dwarf;
use crate::elf::{Header, Tables};
use crate::elf_names::{LinkedElf, Placement};
use crate::kallsyms::{Kallsyms, listed_module};
use crate::kcore::Kcore;
use crate::missing::{Found, Missing};
use crate::module::{self, Linker};
use crate::patch_sites;
use crate::perf_key;
use crate::places::Places;
use crate::problem::Problem;
use crate::table::SymbolTable;
use crate::text;

const NAME: &str = "[kernel.kallsyms]";
const KCORE_REMEDY: &str = "record with `perf record --kcore`, or give /proc/kcore as `Options::kcore`, as root and before the recording machine reboots";
const GENERATED_REMEDY: &str =
    "have it loaded before the recording starts, and record with `perf record --kcore`";
const KERNEL_REMEDY: &str = "record with `perf record --kcore`, or give `Options::vmlinux`";
const MODULE_REMEDY: &str = "record with `perf record --kcore`, \
    or copy the module to the same path under a directory and give that as `Options::symfs`";
const KALLSYMS_REMEDY: &str = "give `Options::kallsyms` a copy of the recording machine's /proc/kallsyms";

/// One recorded kernel. Each of its own files is opened once, when first needed.
pub struct Kernel {
    files: Arc<Files>,
    kcore: OnceLock<Found>,
    names: OnceLock<Found>,
    linker: OnceLock<Linker>,
    /// The modules that were loaded when kcore was read.
    modules_in_kcore: OnceLock<HashMap<Vec<u8>, Range<u64>>>,
    /// Likewise the functions outside the kernel's own image, with their addresses.
    symbols_in_kcore: OnceLock<HashSet<(Vec<u8>, u64)>>,
}

/// The part of a [`Kernel`] that its binaries keep.
struct Files {
    places: Arc<Places>,
    /// Shows how far KASLR moved the kernel.
    anchor: Option<Anchor>,
    build_id: Option<BuildId>,
    vmlinux: OnceLock<Found>,
    kallsyms: OnceLock<Result<Kallsyms, Missing>>,
}

impl Kernel {
    pub(crate) fn new(places: Arc<Places>, anchor: Option<Anchor>, build_id: Option<BuildId>) -> Kernel {
        let files = Files { places, anchor, build_id, vmlinux: OnceLock::new(), kallsyms: OnceLock::new() };
        Kernel {
            files: Arc::new(files),
            kcore: OnceLock::new(),
            names: OnceLock::new(),
            linker: OnceLock::new(),
            modules_in_kcore: OnceLock::new(),
            symbols_in_kcore: OnceLock::new(),
        }
    }

    /// The kernel's own code: from kcore, else from vmlinux.
    pub fn text(&self) -> Found {
        self.kcore().clone().or_else(|no_kcore| {
            self.files.vmlinux().clone().map_err(|mut missing| {
                missing.attempts.splice(..0, no_kcore.attempts);
                missing
            })
        })
    }

    /// The running kernel's memory: the only source of the patches that it made before the recording.
    pub fn kcore(&self) -> &Found {
        let candidate = self.files.places.kcore_path();
        self.kcore
            .get_or_init(|| Missing::new(NAME, KCORE_REMEDY).search(candidate, |it| self.open_kcore(it)))
    }

    /// The names in kallsyms, with no bytes: for addresses whose code is missing.
    pub fn names(&self) -> Result<&Binary, &Missing> {
        let open = || {
            let path = &self.files.kallsyms().as_ref().map_err(Missing::clone)?.path;
            Ok(Arc::new(Binary::new(path, Code::none(), None, RunningKernel(Arc::clone(&self.files)))))
        };
        self.names.get_or_init(open).as_deref()
    }

    /// The module that was at `address` when the recording began: from kcore, else from its `.ko` file.
    pub fn module(&self, path: &Path, address: u64, build_id: Option<&[u8]>) -> Found {
        if let Ok(kcore) = self.kcore()
            && !kcore.bytes_at(address).is_empty()
            && self.kcore_has_module(path, address)
        {
            return Ok(Arc::clone(kcore));
        }
        self.module_file(path, address, build_id)
    }

    /// The code that the kernel had generated at `address` when the recording began, if kcore still holds it.
    pub fn generated(&self, name: &Path, address: u64) -> Found {
        let kcore = self.kcore().clone()?;
        let listed = self.symbols_in_kcore.get_or_init(|| {
            let beside = self.files.places.beside_kcore("kallsyms");
            let kallsyms = beside.and_then(|path| Kallsyms::open(&path, None).ok());
            let symbols = kallsyms.iter().flat_map(Kallsyms::symbols).filter(|it| !it.module.is_empty());
            symbols.map(|symbol| (symbol.name.to_vec(), symbol.address)).collect()
        });
        if listed.contains(&(name.as_os_str().as_encoded_bytes().to_vec(), address)) {
            return Ok(kcore);
        }
        Err(self.not_in_kcore(name))
    }

    /// Why there is no code for what the kernel generated at another time than kcore was read.
    pub fn not_in_kcore(&self, name: &Path) -> Missing {
        let mut missing = Missing::new(name, GENERATED_REMEDY);
        let absent = |_: &Path| Err::<(), _>(Problem::unusable("was read when this code was not loaded"));
        missing.try_each(self.files.places.kcore_path(), absent);
        missing
    }

    fn kcore_has_module(&self, path: &Path, address: u64) -> bool {
        // perf maps the system-call trampolines of Linux 4.14 to 4.19 like modules. They are there from the boot.
        if path == Path::new("__entry_SYSCALL_64_trampoline") {
            return true;
        }
        let read = || text::lines(&self.files.modules()).filter_map(listed_module).collect();
        let modules = self.modules_in_kcore.get_or_init(read);
        match modules.get(module::listed_name(path).as_bytes()) {
            Some(addresses) => addresses.contains(&address),
            // perf's own copy is from the start of the recording, so it needs no list.
            None => modules.is_empty() && self.files.places.kcore.is_none(),
        }
    }

    fn open_kcore(&self, path: &Path) -> Result<Binary, Problem> {
        let (places, anchor) = (&self.files.places, self.files.anchor.as_ref());
        let (mut kcore, header) = Kcore::open(path)?;
        let another_boot = |why| Problem::unusable(format!("is from another boot than the recording: {why}"));
        let resolved = path.canonicalize()?;
        let running = places.host.as_ref().filter(|host| resolved == host.proc("kcore"));
        if let Some(host) = running {
            host.check_boot().map_err(another_boot)?;
        }
        // kcore has no build id, but the kallsyms beside it shows whether the kernel was where it was recorded.
        match Kallsyms::open(&path.with_file_name("kallsyms"), anchor) {
            Ok(kallsyms) if kallsyms.slide != 0 => {
                return Err(another_boot("the kernel is at another address"));
            }
            Ok(kallsyms) if running.is_some() => {
                kcore.correct(perf_key::corrections(
                    &kcore,
                    &kallsyms,
                    header.machine,
                    places.has_switch_records,
                ));
            }
            Err(problem) if places.kcore.is_some() => {
                let fault = format!("needs the kallsyms of its boot beside it, and that file {problem}");
                return Err(Problem::unusable(fault));
            }
            _ => {}
        }
        let code = Code::Kcore(Box::new(kcore));
        let mut binary = Binary::new(path, code, Some(header), RunningKernel(Arc::clone(&self.files)));
        binary.is_verified = places.kcore.is_none() || running.is_some() || anchor.is_some();
        Ok(binary)
    }

    /// The module that was loaded at `address`, from its `.ko` file.
    pub fn module_file(&self, recorded: &Path, address: u64, build_id: Option<&[u8]>) -> Found {
        let (places, id) = (&self.files.places, build_id.and_then(BuildId::new));
        let id = id.as_ref();
        let is_compressed = recorded.extension().is_some_and(|extension| extension != "ko");
        let plain = if is_compressed { recorded.with_extension("") } else { recorded.to_owned() };
        // perf records `[name]` for a module whose file it did not find.
        let paths = [recorded, &plain].into_iter().filter(|path| path.has_root());
        Missing::new(recorded, MODULE_REMEDY).search_or_download(
            places.with_cached(paths, id),
            places,
            id,
            |path| {
                let stored = Bytes::map_path(path)?;
                let bytes = compressed::expand(&stored)?.map_or(stored, Into::into);
                let header = Header::parse_code(&bytes, id)?;
                let debug = DebugInfo::new(bytes, recorded, places);
                let linker = self.linker.get_or_init(|| self.files.linker());
                let mut binary = module::load(path, header, debug, recorded, address, linker)?;
                binary.is_verified = id.is_some();
                Ok(binary)
            },
        )
    }
}

impl Files {
    fn kallsyms(&self) -> &Result<Kallsyms, Missing> {
        self.kallsyms.get_or_init(|| {
            let places = &self.places;
            let open = |path: &Path| Kallsyms::open(path, self.anchor.as_ref());
            let beside_kcore = places.beside_kcore("kallsyms");
            let mut missing = Missing::new(NAME, KALLSYMS_REMEDY);
            let found = missing.try_each(places.kallsyms.clone().into_iter().chain(beside_kcore), open);
            // The cache keeps the copy from whichever boot of this kernel was recorded first.
            let found = found.or_else(|| {
                self.anchor.as_ref()?;
                let cached = missing.try_each(places.cached(self.build_id.as_ref(), "kallsyms"), open)?;
                Some(cached.without_modules())
            });
            found.ok_or(missing)
        })
    }

    /// The copy of `/proc/modules` beside kcore, or nothing.
    fn modules(&self) -> Vec<u8> {
        self.places.beside_kcore("modules").and_then(|path| text::read(&path).ok()).unwrap_or_default()
    }

    fn vmlinux(&self) -> &Found {
        self.vmlinux.get_or_init(|| {
            let places = &self.places;
            let mut candidates = Vec::from_iter(places.vmlinux.clone());
            candidates.extend(places.cached(self.build_id.as_ref(), "elf"));
            candidates.extend(places.symfs.is_some().then(|| places.rooted("vmlinux")));
            if let Some(release) = places.os_release.as_ref().filter(|release| !release.contains('/')) {
                let usual = [
                    format!("/boot/vmlinux-{release}"),
                    format!("/usr/lib/debug/boot/vmlinux-{release}"),
                    format!("/lib/modules/{release}/build/vmlinux"),
                    format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
                ];
                candidates.extend(usual.map(|path| places.rooted(path)));
            }
            let (missing, id) = (Missing::new(NAME, KERNEL_REMEDY), self.build_id.as_ref());
            missing.search_or_download(candidates, places, id, |path| self.open_vmlinux(path))
        })
    }

    fn open_vmlinux(&self, path: &Path) -> Result<Binary, Problem> {
        let bytes = Bytes::map_path(path)?;
        let header = Header::parse_code(&bytes, self.build_id.as_ref())?;
        let tables = Tables::parse(&bytes);
        let slide = self.slide_of(&tables)?;
        let holes = patch_sites::in_vmlinux(&tables, header.machine)?.into_iter().map(|site| {
            let base = tables.sections[site.section].address;
            base.saturating_add(site.offsets.start)..base.saturating_add(site.offsets.end)
        });
        let holes: Vec<_> = holes.collect();
        let has_patch_sites = !holes.is_empty();
        let code = Code::loaded(bytes.clone(), &header.segments, slide, holes);
        let debug = DebugInfo::new(bytes, path, &self.places);
        let names = LinkedElf { machine: header.machine, placement: Placement::Slid(slide), debug };
        let mut binary = Binary::new(path, code, Some(header), names);
        binary.is_verified = self.build_id.is_some();
        binary.has_patch_sites = has_patch_sites;
        Ok(binary)
    }

    fn slide_of(&self, vmlinux: &Tables) -> Result<u64, Problem> {
        let Some(Anchor { symbol: name, address, .. }) = &self.anchor else {
            if vmlinux.symtab.iter().any(|symbol| symbol.name.starts_with(b"kaslr_")) {
                let fault = "can load at any address, and the recording hides which (record as root)";
                return Err(Problem::unusable(fault));
            }
            return Ok(0);
        };
        let linked = vmlinux.symtab.iter().find(|it| it.name == name.as_bytes() && !it.undefined);
        let unplaced = || Problem::unusable(format!("has no symbol {name} to show where it was loaded"));
        Ok(address.wrapping_sub(linked.ok_or_else(unplaced)?.value))
    }

    fn linker(&self) -> Linker {
        let mut linker = Linker::default();
        if let Ok(kallsyms) = self.kallsyms() {
            for symbol in kallsyms.symbols().filter(|it| it.is_code()) {
                // A module's exports can be listed as local symbols, but the kernel's cannot.
                if symbol.is_global() || !symbol.module.is_empty() {
                    linker.define(symbol.name, symbol.module, symbol.address);
                }
            }
        } else if let Some(bytes) =
            self.vmlinux().as_ref().ok().and_then(|it| Bytes::map_path(it.path()).ok())
        {
            let tables = Tables::parse(&bytes);
            let slide = self.slide_of(&tables).unwrap_or_default();
            for symbol in tables.symtab.iter().filter(|it| it.binding != elf::STB_LOCAL && !it.undefined) {
                linker.define(symbol.name, b"", symbol.value.wrapping_add(slide));
            }
        }
        linker
    }
}

/// The kernel as it ran: names from kallsyms, and source lines from vmlinux if there is one.
struct RunningKernel(Arc<Files>);

impl Description for RunningKernel {
    fn symbols(&self) -> SymbolTable {
        let Ok(kallsyms) = self.0.kallsyms() else {
            return self.0.vmlinux().as_ref().map(|vmlinux| vmlinux.new_table()).unwrap_or_default();
        };
        let modules = self.0.modules();
        kallsyms.table(&modules)
    }

    fn address_of(&self, position: u64) -> Option<u64> {
        Some(position)
    }

    fn position_of(&self, address: u64) -> Option<u64> {
        Some(address)
    }

    fn line_rows(&self) -> LineRows<'_> {
        Box::new(self.0.vmlinux().iter().flat_map(|vmlinux| vmlinux.unsorted_line_rows()))
    }

    fn source_line(&self, position: u64) -> Option<SourceLine> {
        self.0.vmlinux().as_ref().ok()?.source_line(position)
    }

    fn dwarf_at(&self, position: u64) -> Option<(&Dwarf, u64)> {
        self.0.vmlinux().as_ref().ok()?.dwarf_at(position)
    }

    fn loaded_dwarf(&self) -> Option<&Dwarf> {
        self.0.vmlinux.get()?.as_ref().ok()?.loaded_dwarf()
    }
}
