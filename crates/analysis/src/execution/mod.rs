//! What ran in each binary, at the binary's own addresses.

#[cfg(feature = "sums")]
mod saved;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use unspool_flow::{Block, BranchKind, Isa};
use unspool_recording::{Module, Part, Recording, Summary};
use unspool_symbols::Binary;

#[cfg(feature = "sums")]
pub(crate) use self::saved::SavedExecution;

/// How often the code of each binary ran, summed over any number of recordings and load addresses.
///
/// ```
/// use unspool::analysis::Execution;
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut execution = Execution::new();
/// execution.add(&Recording::open("samples/x86-64/perf.data", &options)?);
/// let busiest = execution.binaries()[0];
/// assert_eq!((busiest.name(), busiest.instructions()), ("/opt/sample/requests", 66_738));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct Execution {
    binaries: Vec<ExecutedBinary>,
    indices: BTreeMap<Identity, usize>,
    instructions: u64,
}

/// Copies of a file with a build id are one binary.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
enum Identity {
    BuildId(String),
    Path(Vec<u8>),
}

impl Identity {
    fn of(binary: &Binary) -> Identity {
        match binary.build_id() {
            Some(id) => Identity::BuildId(id.to_string()),
            None => {
                let path: PathBuf = binary.path().components().collect();
                Identity::Path(path.into_os_string().into_encoded_bytes())
            }
        }
    }
}

/// One binary's part of an [`Execution`].
///
/// Its addresses are those that `objdump` shows for an ELF file, and offsets for any other.
#[derive(Debug)]
pub struct ExecutedBinary {
    name: String,
    pub(crate) binary: Arc<Binary>,
    instructions: u64,
    bias: u64,
    pub(crate) blocks: HashMap<FileBlock, u64>,
    /// How often each instruction ran.
    pub(crate) counts: HashMap<u64, u64>,
    /// How often each kind of branch in another binary led to each address.
    pub(crate) arrivals: HashMap<(u64, BranchKind), u64>,
}

/// A [`Block`] at its binary's own addresses, with one way in which flow left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct FileBlock {
    /// The address of its first instruction.
    pub start: u64,
    /// The address of its last.
    pub last: u64,
    /// The address after that instruction.
    pub end: u64,
    /// Its instruction set.
    pub isa: Isa,
    /// Whether it ends in a conditional branch.
    pub is_conditional: bool,
    /// How flow left it.
    pub exit: Exit,
}

/// How flow left a [`FileBlock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub enum Exit {
    /// For the next instruction.
    FellThrough,
    /// By a branch, with the target if that is known to be in the same binary.
    Taken(BranchKind, Option<u64>),
    /// The trace does not say.
    Unknown,
}

impl Execution {
    /// One in which nothing has run.
    pub fn new() -> Execution {
        Execution::default()
    }

    /// Decodes the selected part of a recording, and adds what ran.
    pub fn add(&mut self, recording: &Recording) -> Summary {
        self.add_part(recording, Part::WHOLE)
    }

    pub(crate) fn add_part(&mut self, recording: &Recording, part: Part) -> Summary {
        let counts = recording.count_part(part);
        // In a fixed order, so that the copy which names a binary is the same on any number of threads.
        let mut blocks: Vec<_> = counts.tally.blocks().collect();
        blocks.sort_unstable_by_key(|(block, _)| (block.code(), block.start()));
        let mut modules = HashMap::default();
        for (block, times) in blocks {
            self.instructions += times * block.instruction_count() as u64;
            let mut place = |address| {
                let location = recording.locate(block.code(), address)?;
                let index = (*modules
                    .entry(location.module().index())
                    .or_insert_with(|| self.index_of(location.module())))?;
                Some((index, self.binaries[index].address_of(location.position())))
            };
            let Some((index, start)) = place(block.start()) else { continue };
            let exit = match block.branch() {
                Some(branch) if branch.taken => {
                    let target = branch.to.and_then(place);
                    if let Some((other, to)) = target.filter(|&(other, _)| other != index) {
                        *self.binaries[other].arrivals.entry((to, branch.kind)).or_default() += times;
                    }
                    Exit::Taken(branch.kind, target.filter(|&(other, _)| other == index).map(|(_, to)| to))
                }
                Some(branch) if branch.to.is_none() => Exit::Unknown,
                _ => Exit::FellThrough,
            };
            self.binaries[index].add(block, start, exit, times);
        }
        counts.summary
    }

    fn index_of(&mut self, module: Module<'_>) -> Option<usize> {
        let binary = module.shared_binary()?;
        Some(*self.indices.entry(Identity::of(binary)).or_insert_with(|| {
            self.binaries.push(ExecutedBinary {
                name: module.name().into(),
                binary: Arc::clone(binary),
                instructions: 0,
                bias: u64::MAX,
                blocks: HashMap::default(),
                counts: HashMap::default(),
                arrivals: HashMap::default(),
            });
            self.binaries.len() - 1
        }))
    }

    /// How many instructions ran in all.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// The binaries that ran, the busiest first.
    pub fn binaries(&self) -> Vec<&ExecutedBinary> {
        let mut binaries: Vec<_> = self.binaries.iter().filter(|binary| binary.instructions > 0).collect();
        binaries.sort_by_key(|binary| (Reverse(binary.instructions), binary.name()));
        binaries
    }

    /// The binaries that `path` stands for. An ELF file stands for copies of itself, wherever they ran from.
    /// Any other path stands for the binaries whose names or paths end in it, such as `libc.so.6`.
    pub fn find(&self, path: impl AsRef<Path>) -> Vec<&ExecutedBinary> {
        let (path, mut found) = (path.as_ref(), self.binaries());
        match Binary::open_elf(path) {
            Ok(file) => found.retain(|it| is_copy(&it.binary, &file)),
            Err(_) => found.retain(|it| Path::new(it.name()).ends_with(path) || it.path().ends_with(path)),
        }
        found
    }
}

fn is_copy(one: &Binary, other: &Binary) -> bool {
    fn code(binary: &Binary) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        let segments = binary.segments().iter().filter(|segment| segment.executable);
        segments.map(|it| (it.address, binary.bytes_at(it.offset).get(..it.size as usize)))
    }
    match one.build_id().zip(other.build_id()) {
        Some((one, other)) => one == other,
        None => code(one).next().is_some() && code(one).eq(code(other)),
    }
}

impl ExecutedBinary {
    fn add(&mut self, block: &Block, start: u64, exit: Exit, times: u64) {
        let bias = block.start().wrapping_sub(start);
        self.bias = self.bias.min(bias);
        self.instructions += times * block.instruction_count() as u64;
        for address in block.addresses() {
            *self.counts.entry(address.wrapping_sub(bias)).or_default() += times;
        }
        let [last, end] = [block.last(), block.end()].map(|address| address.wrapping_sub(bias));
        let is_conditional = block.branch().is_some_and(|branch| branch.conditional);
        *self
            .blocks
            .entry(FileBlock { start, last, end, isa: block.isa(), is_conditional, exit })
            .or_default() += times;
    }

    /// The path that the first recording of it gives.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it was found.
    pub fn path(&self) -> &Path {
        self.binary.path()
    }

    /// How many instructions ran in it.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// How often the instruction at one of its own addresses ran.
    pub fn count_at(&self, address: u64) -> u64 {
        self.counts.get(&address).copied().unwrap_or(0)
    }

    /// Each instruction that ran and how often, in no order.
    pub fn counts(&self) -> impl ExactSizeIterator<Item = (u64, u64)> {
        self.counts.iter().map(|(&address, &times)| (address, times))
    }

    /// Each block that ran and how often, in no order.
    pub fn blocks(&self) -> impl Iterator<Item = (&FileBlock, u64)> {
        self.blocks.iter().map(|(block, &times)| (block, times))
    }

    /// Each address that a kind of branch in another binary led to and how often, in no order.
    pub fn arrivals(&self) -> impl Iterator<Item = ((u64, BranchKind), u64)> {
        self.arrivals.iter().map(|(&arrival, &times)| (arrival, times))
    }

    /// Its code, names and source lines.
    pub fn binary(&self) -> &Binary {
        &self.binary
    }

    /// The lowest distance from its own addresses to those at which it ran.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// The address that it gives to its first byte.
    pub fn image_base(&self) -> u64 {
        self.binary.segments().first().map_or(0, |first| first.address.saturating_sub(first.offset))
    }

    /// JIT code keeps its positions, since it can reuse an address.
    pub(crate) fn address_of(&self, position: u64) -> u64 {
        self.binary.machine().and_then(|_| self.binary.address_of(position)).unwrap_or(position)
    }

    pub(crate) fn position_of(&self, address: u64) -> u64 {
        self.binary.machine().and_then(|_| self.binary.position_of(address)).unwrap_or(address)
    }
}
