//! Call stacks of one recording, whose decoding several processes share.

use std::fmt;

use serde::{Deserialize, Serialize};
use unspool_base::Error;
use unspool_recording::{Part, Recording, Summary};

use crate::StackOptions;
use crate::profile::{ProfileDraft, SavedProfile};
use crate::sum::{Origins, Saved, Sum, damaged, of_another_analysis, without_header};
use crate::tree::{SavedTree, TreeDraft};

/// The bytes of a draft begin with this and their CRC-32. Their form can change in any release.
const HEADER: &str = concat!("unspool draft ", env!("CARGO_PKG_VERSION"), "\n");

/// What a part of a recording adds to a profile or a call tree, as far as that does not depend on the trace before it.
///
/// That is nearly all of the work. [`Draft::join`] does the rest, and gives just the [`Sum`] of the whole recording.
/// With inlined frames, all the work is left to it.
///
/// ```
/// use unspool::analysis::{Draft, StackOptions};
/// use unspool::{Options, Part, Recording};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let mut options = Options::default();
/// options.symfs = Some("samples/x86-64/symfs".into());
/// let mut open = |_| Recording::open("samples/x86-64/perf.data", &options);
/// let mut drafts = Vec::new();
/// for part in (0..2).flat_map(|index| Part::new(index, 2)) {
///     let (draft, _) = Draft::of_profile(&open(0)?, part, StackOptions::default());
///     drafts.push(Draft::from_bytes(&draft.to_bytes())?);
/// }
///
/// let (sum, _) = Draft::join(drafts, &open(0)?, 0)?;
/// assert_eq!(&*sum.into_profile(&mut open)?.functions()[0].function.name, "selection_sort");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Draft(Drafted);

#[derive(Serialize, Deserialize)]
struct Drafted {
    options: StackOptions,
    analysis: Analysis,
}

#[derive(Serialize, Deserialize)]
enum Analysis {
    Profile(ProfileDraft),
    Tree(TreeDraft),
}

impl Draft {
    /// Decodes a part for a profile.
    pub fn of_profile(recording: &Recording, part: Part, options: StackOptions) -> (Draft, Summary) {
        let (draft, summary) = ProfileDraft::new(recording, options, part);
        (Draft(Drafted { options, analysis: Analysis::Profile(draft) }), summary)
    }

    /// Decodes a part for a call tree.
    pub fn of_tree(recording: &Recording, part: Part, options: StackOptions) -> (Draft, Summary) {
        let (draft, summary) = TreeDraft::new(recording, options, part);
        (Draft(Drafted { options, analysis: Analysis::Tree(draft) }), summary)
    }

    /// The sum of the recording with this number, from the drafts of all its parts in order. It must have the selection
    /// that they were made with. If they do not make up the recording, that is decoded again.
    ///
    /// The summary can lack the gaps that those of the drafts have.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`](unspool_base::ErrorKind::Usage), if there are no drafts or they are of different analyses;
    /// and [`ErrorKind::WrongBuild`](unspool_base::ErrorKind::WrongBuild), if a binary has changed or is gone.
    pub fn join(drafts: Vec<Draft>, recording: &Recording, number: u32) -> Result<(Sum, Summary), Error> {
        let options = drafts.first().ok_or_else(of_another_analysis)?.0.options;
        let (mut profiles, mut trees) = (Vec::new(), Vec::new());
        for Draft(drafted) in drafts {
            match drafted.analysis {
                _ if drafted.options != options => return Err(of_another_analysis()),
                Analysis::Profile(draft) => profiles.push(draft),
                Analysis::Tree(draft) => trees.push(draft),
            }
        }
        let origins = || Origins::of(recording, number);
        if trees.is_empty() {
            let (profile, summary) = ProfileDraft::join(recording, options, profiles)?;
            Ok((Sum(Saved::Profile(SavedProfile::of(profile, &origins()))), summary))
        } else if profiles.is_empty() {
            let (tree, summary) = TreeDraft::join(recording, options, trees)?;
            Ok((Sum(Saved::Tree(SavedTree::of(tree, &origins()))), summary))
        } else {
            Err(of_another_analysis())
        }
    }

    /// For [`Draft::from_bytes`] of the same release.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_allocvec(&self.0).expect("a draft can be written to memory");
        [HEADER.as_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat()
    }

    /// The draft that [`Draft::to_bytes`] was called on.
    ///
    /// # Errors
    ///
    /// Those of [`Sum::from_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Draft, Error> {
        let (crc, body) = without_header(bytes, HEADER)?.split_first_chunk().ok_or_else(damaged)?;
        // Only playing a draft could show otherwise whether it is consistent.
        if crc32fast::hash(body) != u32::from_le_bytes(*crc) {
            return Err(damaged());
        }
        postcard::from_bytes(body).map(Draft).map_err(|_| damaged())
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").field("options", &self.0.options).finish_non_exhaustive()
    }
}
