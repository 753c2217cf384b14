//! Code that a JIT compiler wrote into a jitdump file, as a source of sideband.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use unspool_flow::Thread;
use unspool_sideband::{File, FileKind, NoticeKind, Recorder, Role, Session, Source, SourceError, Timeline};

use super::host_path;
use crate::input::perf::PerfData;
use crate::symbols::{Binary, Finder, JitCode, JitDump};

/// The recording's timeline with the code of every dump that it names, and those dumps by their recorded paths.
pub(super) fn timeline(
    data: &PerfData,
    finder: &Finder,
    warnings: &mut Vec<String>,
) -> (Timeline, HashMap<Vec<u8>, Arc<Binary>>) {
    let (plain, mut dumps) = (data.timeline(), HashMap::default());
    let is_dump: Vec<bool> =
        plain.files().iter().map(|file| JitDump::is_named_by(&host_path(&file.path))).collect();
    let (mut sources, mut tried) = (Vec::new(), vec![false; is_dump.len()]);
    for notice in plain.notices() {
        let (NoticeKind::Map { file, .. }, Some(thread)) = (notice.kind(), notice.thread()) else { continue };
        if !is_dump[file.index()] || std::mem::replace(&mut tried[file.index()], true) {
            continue;
        }
        let file = plain.file(file);
        let Ok(mut dump) =
            finder.jitdump(&host_path(&file.path)).map_err(|missing| warnings.push(missing.to_string()))
        else {
            continue;
        };
        if let Some(offset) = dump.damaged_at {
            warnings.push(format!(
                "{} is damaged at offset {offset:#x}, so some generated code is missing",
                file.name()
            ));
        }
        let clock = data.clock.filter(|_| dump.times_are_tsc);
        for code in &mut dump.code {
            code.time =
                if data.has_times { clock.map_or(code.time, |clock| clock.to_nanos(code.time)) } else { 0 };
        }
        dump.code.sort_by_key(|code| code.time);
        dumps.insert(file.path.clone(), dump.binary);
        let file = File::new(file.path.clone(), FileKind::Generated);
        sources.push(Loads { file, thread, rest: dump.code.into_iter(), current: None });
    }
    if sources.is_empty() {
        return (plain, dumps);
    }
    let mut session = Session::new();
    session.add(data.sideband(), Role::Primary);
    for source in sources {
        session.add(source, Role::Secondary);
    }
    (session.finish(), dumps)
}

struct Loads {
    file: File,
    /// The dump's own process ids are those of its namespace, so this comes from the recording.
    thread: Thread,
    rest: std::vec::IntoIter<JitCode>,
    current: Option<JitCode>,
}

impl Source for Loads {
    fn fetch(&mut self) -> Result<Option<u64>, SourceError> {
        self.current = self.rest.next();
        Ok(self.current.map(|code| code.time))
    }

    fn apply(&mut self, recorder: &mut Recorder<'_>) -> Result<(), SourceError> {
        if let Some(code) = self.current {
            let addresses = code.address..code.address.saturating_add(code.size);
            recorder.map(self.thread, addresses, self.file.clone(), code.position);
        }
        Ok(())
    }

    fn print(&self, out: &mut dyn fmt::Write) -> fmt::Result {
        self.current.map_or(Ok(()), |code| write!(out, "JIT_CODE {:#x} {:#x}", code.address, code.size))
    }
}
