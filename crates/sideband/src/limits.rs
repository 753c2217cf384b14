//! How large a timeline may grow.

use crate::{SourceError, Timeline};

pub(crate) struct Limits {
    /// Nodes in the history of mappings.
    nodes: usize,
    threads: usize,
}

/// 1.5 GiB of nodes, which is some millions of remappings, and as many threads as Linux has ids.
impl Default for Limits {
    fn default() -> Limits {
        Limits { nodes: 1 << 27, threads: 1 << 22 }
    }
}

impl Limits {
    pub(crate) fn check(&self, timeline: &Timeline) -> Result<(), SourceError> {
        if timeline.spaces.ranges.node_count() > self.nodes {
            return Err("mappings change more often than a timeline can hold; record a shorter run".into());
        }
        if timeline.threads.len() > self.threads {
            let limit = self.threads;
            return Err(
                format!("records name more than {limit} threads, so they are damaged; record again").into()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use unspool_testkit::perf::{PerfFile, Setup};

    use super::*;
    use crate::perf_event::{RecordFile, SampleType};
    use crate::{Role, Session};

    #[test]
    fn a_source_that_passes_a_limit_is_dropped_by_name() {
        let mut file = PerfFile::new(Setup::default());
        for id in 1..=20 {
            file.thread(id, id).at(id.into()).mmap(0x1000..0x2000, 0, "/bin/sh");
        }
        let trailer = SampleType::TID | SampleType::TIME | SampleType::CPU | SampleType::IDENTIFIER;
        let few_nodes = Limits { nodes: 10, ..Limits::default() };
        let few_threads = Limits { threads: 9, ..Limits::default() };
        for (limits, name) in [(few_nodes, "mappings change"), (few_threads, "more than 9 threads")] {
            let mut session = Session::new();
            session.limits = limits;
            session.add(RecordFile::new(file.to_records(), trailer), Role::Primary);
            let timeline = session.finish();
            assert!(timeline.failures()[0].error.to_string().contains(name));
            assert_eq!(timeline.threads().count(), 10);
        }
    }
}
