//! Results as plain data, which other processes can make and add up.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use unspool_base::{Error, ErrorKind, Warning};
use unspool_recording::{Part, Recording, Summary};
use unspool_symbols::Binary;

use crate::execution::SavedExecution;
use crate::profile::SavedProfile;
use crate::tree::SavedTree;
use crate::{CallTree, Execution, Profile, StackOptions};

/// The bytes of a sum begin with this. Their form can change in any release.
const HEADER: &str = concat!("unspool sum ", env!("CARGO_PKG_VERSION"), "\n");

/// A [`Profile`], a [`CallTree`] or an [`Execution`] that holds no binaries, and so can pass between processes.
///
/// Sums that are merged in the order of their recordings give just what adding those one after another does, however
/// the merges are grouped. The caller numbers the recordings. In the end, those few whose binaries are needed are opened
/// again by their numbers.
///
/// ```
/// use unspool::analysis::{StackOptions, Sum};
/// use unspool::{Options, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let paths = ["samples/x86-64/perf.data"; 2];
/// let mut open = |number: u32| Recording::open(paths[number as usize], &options);
/// let (mut sum, _) = Sum::of_profile(&open(0)?, 0, StackOptions::default());
/// let (other, _) = Sum::of_profile(&open(1)?, 1, StackOptions::default());
///
/// sum.merge(Sum::from_bytes(&other.to_bytes())?)?;
/// let hottest = &sum.into_profile(&mut open)?.functions()[0];
/// assert_eq!((&*hottest.function.name, hottest.calls), ("selection_sort", 2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Sum(pub(crate) Saved);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Saved {
    Profile(SavedProfile),
    Tree(SavedTree),
    Execution(SavedExecution),
}

/// Opens the recording with a number, as it was opened to make a [`Sum`].
pub type Reopen<'a> = &'a mut dyn FnMut(u32) -> Result<Recording, Error>;

impl Sum {
    /// Decodes the profile of the recording with this number.
    pub fn of_profile(recording: &Recording, number: u32, options: StackOptions) -> (Sum, Summary) {
        let mut profile = Profile::new(options);
        let summary = profile.add(recording);
        (Sum(Saved::Profile(SavedProfile::of(profile, &Origins::of(recording, number)))), summary)
    }

    /// Decodes its call tree.
    pub fn of_tree(recording: &Recording, number: u32, options: StackOptions) -> (Sum, Summary) {
        let mut tree = CallTree::new(options);
        let summary = tree.add(recording);
        (Sum(Saved::Tree(SavedTree::of(tree, &Origins::of(recording, number)))), summary)
    }

    /// Decodes what ran in a part of it. Call stacks depend on all the trace before them, so their parts are
    /// [drafts](crate::Draft).
    pub fn of_execution(recording: &Recording, number: u32, part: Part) -> (Sum, Summary) {
        let mut execution = Execution::new();
        let summary = execution.add_part(recording, part);
        (Sum(Saved::Execution(SavedExecution::of(execution, &Origins::of(recording, number)))), summary)
    }

    /// Adds that of later recordings or parts.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`], if it is of another analysis or has other [`StackOptions`].
    pub fn merge(&mut self, other: Sum) -> Result<(), Error> {
        match (&mut self.0, other.0) {
            (Saved::Profile(own), Saved::Profile(other)) if own.options == other.options => own.merge(other),
            (Saved::Tree(own), Saved::Tree(other)) if own.options == other.options => own.merge(other),
            (Saved::Execution(own), Saved::Execution(other)) => own.merge(other),
            _ => return Err(of_another_analysis()),
        }
        Ok(())
    }

    /// The limits that it has come up against.
    pub fn warnings(&self) -> Vec<Warning> {
        if let Saved::Tree(tree) = &self.0 { tree.warnings() } else { Vec::new() }
    }

    /// For [`Sum::from_bytes`] of the same release.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(&self.0, Vec::from(HEADER)).expect("a sum can be written to memory")
    }

    /// The sum that [`Sum::to_bytes`] was called on.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] for those of another release, and [`ErrorKind::Damaged`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Sum, Error> {
        let bytes = without_header(bytes, HEADER)?;
        let is_whole = |saved: &Saved| match saved {
            Saved::Profile(profile) => profile.is_whole(),
            Saved::Tree(tree) => tree.is_whole(),
            Saved::Execution(_) => true,
        };
        let saved = postcard::from_bytes(bytes).ok().filter(is_whole);
        saved.map(Sum).ok_or_else(damaged)
    }

    /// The profile. Only functions with namesakes have their binaries, and so a [source](crate::Function::source).
    ///
    /// # Errors
    ///
    /// Those of `reopen`; [`ErrorKind::WrongBuild`] if a binary has changed or is gone; and [`ErrorKind::Usage`] if the
    /// sum is of another analysis.
    pub fn into_profile(self, reopen: Reopen<'_>) -> Result<Profile, Error> {
        let Saved::Profile(saved) = self.0 else { return Err(of_another_analysis()) };
        saved.restore(reopen)
    }

    /// The call tree, likewise.
    pub fn into_tree(self, reopen: Reopen<'_>) -> Result<CallTree, Error> {
        let Saved::Tree(saved) = self.0 else { return Err(of_another_analysis()) };
        saved.restore(reopen)
    }

    /// The execution, with all its binaries.
    pub fn into_execution(self, reopen: Reopen<'_>) -> Result<Execution, Error> {
        let Saved::Execution(saved) = self.0 else { return Err(of_another_analysis()) };
        saved.restore(reopen)
    }
}

pub(crate) fn without_header<'a>(bytes: &'a [u8], header: &str) -> Result<&'a [u8], Error> {
    bytes.strip_prefix(header.as_bytes()).ok_or_else(|| {
        let problem =
            "a partial result is of another release of unspool; install the same one on every machine";
        Error::new(ErrorKind::Unsupported, problem)
    })
}

pub(crate) fn damaged() -> Error {
    Error::new(ErrorKind::Damaged, "a partial result is damaged; make it again")
}

pub(crate) fn of_another_analysis() -> Error {
    Error::new(ErrorKind::Usage, "a partial result is of another analysis, or was made with other options")
}

/// Where a binary can be had again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Origin {
    recording: u32,
    module: usize,
    /// Its path, with any bytes that are not UTF-8 replaced.
    pub(crate) path: Arc<str>,
    build_id: Option<Arc<str>>,
}

impl Origin {
    /// Parts of a recording can have been decoded from copies of it, and so have other paths.
    pub(crate) fn is_same_module(&self, other: &Origin) -> bool {
        (self.recording, self.module, &self.build_id) == (other.recording, other.module, &other.build_id)
    }

    /// The binary, from its recording as another process has opened that.
    pub(crate) fn binary_in(&self, recording: &Recording) -> Result<Arc<Binary>, Error> {
        let found = recording.module(self.module).and_then(|module| module.shared_binary());
        found.filter(|binary| build_id(binary) == self.build_id).cloned().ok_or_else(|| {
            let problem = format_args!(
                "{} was found when its recording was decoded, but is not here, or is another build; \
                 every machine needs the same binaries",
                self.path
            );
            Error::new(ErrorKind::WrongBuild, problem)
        })
    }
}

/// Those of the binaries that decoding a recording has opened.
pub(crate) struct Origins(HashMap<*const Binary, Origin>);

impl Origins {
    pub(crate) fn of(recording: &Recording, number: u32) -> Origins {
        let origins = recording.modules().filter_map(|module| {
            let binary = module.opened_binary()?;
            let path = binary.path().to_string_lossy().into();
            let origin =
                Origin { recording: number, module: module.index(), path, build_id: build_id(binary) };
            Some((Arc::as_ptr(binary), origin))
        });
        Origins(origins.collect())
    }

    pub(crate) fn find(&self, binary: &Arc<Binary>) -> Origin {
        self.0.get(&Arc::as_ptr(binary)).expect("an analysis has only the binaries of its recording").clone()
    }
}

fn build_id(binary: &Binary) -> Option<Arc<str>> {
    binary.build_id().map(|id| id.to_string().into())
}

/// The binaries of some origins. Each recording is opened once.
pub(crate) fn reopen_binaries<'a>(
    origins: impl Iterator<Item = &'a Origin>,
    reopen: Reopen<'_>,
) -> Result<HashMap<Origin, Arc<Binary>>, Error> {
    let (mut origins, mut binaries) = (Vec::from_iter(origins), HashMap::default());
    origins.sort_unstable();
    origins.dedup();
    for origins in origins.chunk_by(|a, b| a.recording == b.recording) {
        let recording = reopen(origins[0].recording)?;
        for &origin in origins {
            binaries.insert(origin.clone(), origin.binary_in(&recording)?);
        }
    }
    Ok(binaries)
}
