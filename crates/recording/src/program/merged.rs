//! The code of trace that cannot say which version of the mappings it ran in.

use std::hash::BuildHasher;
use std::sync::{OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use unspool_flow::{CodeId, Gap, GapCause};
use unspool_input::END_OF_TIME;
use unspool_sideband::{History, Mapping, MergedSpace, Space};

use super::Program;

/// The merged spaces that decoders have needed so far.
pub(super) struct MergedSpaces {
    /// With a key of `spaces` as its version, this is the id of that space's code.
    family: CodeId,
    /// By [`CodeId::version`]. That is a hash of the histories, so it does not depend on which thread asked first.
    spaces: RwLock<HashMap<u64, (Vec<History>, MergedSpace)>>,
    /// The kernel's code alone, where no process is known. Its versions are the timeline's.
    unknown_thread: CodeId,
    replacing: OnceLock<Vec<u32>>,
}

impl Default for MergedSpaces {
    fn default() -> MergedSpaces {
        MergedSpaces {
            family: CodeId::unique(),
            spaces: RwLock::default(),
            unknown_thread: CodeId::unique(),
            replacing: OnceLock::new(),
        }
    }
}

impl Program {
    /// The id of all the code in some histories.
    pub(super) fn code_during(&self, histories: &[History]) -> CodeId {
        if let [history] = histories
            && history.is_constant()
        {
            return self.family.with_version(self.timeline.last_space(history).version());
        }
        let mut version = FixedState::default().hash_one(histories);
        loop {
            let spaces = self.merged.spaces.read().unwrap_or_else(PoisonError::into_inner);
            match spaces.get(&version) {
                Some((known, _)) if known == histories => return self.merged.family.with_version(version),
                Some(_) => version = version.wrapping_add(1),
                None => {
                    drop(spaces);
                    let merged = (histories.to_vec(), self.timeline.merge(histories));
                    let mut spaces = self.merged.spaces.write().unwrap_or_else(PoisonError::into_inner);
                    spaces.entry(version).or_insert(merged);
                }
            }
        }
    }

    /// The id of the code of a process or of all, at one time or at all; or the id of each view of a snapshot's dumps.
    pub(crate) fn codes_of(&self, pid: Option<u32>, time: Option<u64>) -> Vec<CodeId> {
        if !self.dump_views.is_empty() {
            return self.dump_views.keys().copied().collect();
        }
        let mut pids: Vec<_> = match pid {
            Some(_) => vec![pid],
            None => self.timeline.threads().map(|thread| Some(thread.id.pid)).collect(),
        };
        pids.sort_unstable();
        pids.dedup();
        if pids.is_empty() {
            pids.push(None);
        }
        let times = time.map(|time| time.min(END_OF_TIME)).map_or(0..=END_OF_TIME, |time| time..=time);
        let histories = Vec::from_iter(pids.into_iter().map(|pid| self.timeline.history(pid, times.clone())));
        vec![self.code_during(&histories)]
    }

    /// The id of the kernel's code, while the records that say which thread runs are lost.
    pub(super) fn code_of_unknown_thread(&self, kernel: &Space<'_>) -> CodeId {
        self.merged.unknown_thread.with_version(kernel.version())
    }

    pub(super) fn mapping_at(&self, code: CodeId, address: u64) -> Option<Mapping<'_>> {
        match self.with_merged(code, |merged| merged.mapping_at(&self.timeline, address)) {
            Some(mapping) => mapping,
            None => self.timeline.space_of_version(code.version())?.mapping_at(address),
        }
    }

    /// The process whose anonymous code `code` has, if it has that of just one.
    pub(super) fn anonymous_owner(&self, code: CodeId) -> Option<u32> {
        if code.with_version(0) != self.merged.family {
            return self.timeline.space_of_version(code.version())?.anonymous_owner();
        }
        let spaces = self.merged.spaces.read().unwrap_or_else(PoisonError::into_inner);
        let (histories, _) = spaces.get(&code.version())?;
        let mut owners = histories.iter().filter_map(|it| self.timeline.last_space(it).anonymous_owner());
        let owner = owners.next()?;
        owners.next().is_none().then_some(owner)
    }

    /// Whether different code may have been at an address.
    pub(crate) fn is_ambiguous(&self, code: CodeId, address: u64) -> bool {
        self.with_merged(code, |merged| merged.is_ambiguous(&self.timeline, address)).unwrap_or_else(|| {
            self.timeline.space_of_version(code.version()).is_some_and(|space| space.is_ambiguous(address))
        })
    }

    /// A gap's cause. To a decoder, code that is withheld looks missing.
    pub(crate) fn cause_of(&self, gap: &Gap) -> GapCause {
        let (GapCause::MissingCode, Some(address)) = (gap.cause, gap.address) else { return gap.cause };
        if self.is_ambiguous(gap.code, address) {
            GapCause::AmbiguousCode
        } else if gap.code.with_version(0) == self.merged.unknown_thread && (address as i64) >= 0 {
            GapCause::UnknownThread
        } else {
            GapCause::MissingCode
        }
    }

    /// The processes that had one file's code where they had another's earlier, and reused no generated code.
    pub(crate) fn processes_that_replace_files(&self) -> &[u32] {
        self.merged.replacing.get_or_init(|| {
            let mut pids: Vec<u32> = self.timeline.threads().map(|thread| thread.id.pid).collect();
            pids.sort_unstable();
            pids.dedup();
            pids.retain(|&pid| {
                let history = self.timeline.history(Some(pid), 0..=END_OF_TIME);
                history.version_count() > 1 && {
                    let merged = self.timeline.merge(&[history]);
                    merged.has_ambiguous_code() && !merged.replaces_generated_code()
                }
            });
            pids
        })
    }

    /// `None` unless `code` names a merged space.
    fn with_merged<T>(&self, code: CodeId, ask: impl FnOnce(&MergedSpace) -> T) -> Option<T> {
        if code.with_version(0) != self.merged.family {
            return None;
        }
        let spaces = self.merged.spaces.read().unwrap_or_else(PoisonError::into_inner);
        spaces.get(&code.version()).map(|(_, merged)| ask(merged))
    }
}
