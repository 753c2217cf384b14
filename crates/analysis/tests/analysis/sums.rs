//! Sums that have passed through bytes give what adding up recordings in one process does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use object::elf::{EM_X86_64, ET_EXEC};
use unspool_analysis::{CallTree, Draft, Execution, Profile, StackOptions, Sum, distinct_names};
use unspool_base::{Error, ErrorKind};
use unspool_input::Stream;
use unspool_recording::{Options, Part, Recording, Summary};
use unspool_symbols::Binary;
use unspool_testkit::elf::Elf;
use unspool_testkit::pt::{Scenario, Simulation};

use crate::timed;

const RECORDINGS: u32 = 5;

fn simulation(number: u32) -> Simulation {
    let paths =
        Scenario { path_seed: number.into(), instructions: 5000, ..Scenario::random((number % 2).into()) };
    Scenario { sync_every: 40, timing: true, ..paths }.run()
}

/// Two programs, in each of which several functions have one name.
static PROGRAMS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    [0, 1].map(|number| {
        let Simulation { address, code, .. } = simulation(number);
        let elf =
            Elf::new(EM_X86_64, ET_EXEC).code(".text", address, &code).build_id(&[number as u8 + 1; 20]);
        let functions = (address..).step_by(32).take(code.len() / 32).zip(["a", "b"].iter().cycle());
        let elf = functions.fold(elf, |elf, (start, name)| elf.function(name, start, 32));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("summed-{number}"));
        std::fs::write(&path, elf.bytes()).unwrap();
        path
    })
});

fn open(number: u32) -> Result<Recording, Error> {
    let (run, binary) = (simulation(number), Binary::open_elf(&PROGRAMS[number as usize % 2]).unwrap());
    let mut stream = Stream::new("cpu", run.config);
    stream.push(run.trace);
    let mut recording = Recording::builder(&Options::default()).stream(stream).code(binary, 0).build()?;
    recording.set_job_bytes(30);
    Ok(recording)
}

fn recordings() -> impl Iterator<Item = (u32, Recording)> {
    (0..RECORDINGS).map(|number| (number, open(number).unwrap()))
}

/// In groups of two, and then all those.
fn merged(sums: impl Iterator<Item = Sum>) -> Sum {
    fn merge(group: &[Vec<u8>]) -> Vec<u8> {
        let mut sum = Sum::from_bytes(&group[0]).unwrap();
        group[1..].iter().for_each(|other| sum.merge(Sum::from_bytes(other).unwrap()).unwrap());
        sum.to_bytes()
    }
    let groups = Vec::from_iter(Vec::from_iter(sums.map(|sum| sum.to_bytes())).chunks(2).map(merge));
    Sum::from_bytes(&merge(&groups)).unwrap()
}

#[test]
fn profiles_add_up_with_their_percentiles_and_namesakes() {
    let describe = |profile: &Profile| {
        let functions = Vec::from_iter(profile.functions().into_iter().map(|cost| cost.function));
        let names = distinct_names(&functions);
        assert!(names.iter().any(|name| name.contains(" (0x")));
        format!("{names:?} {:?} {:?} {:?}", profile.functions(), profile.modules(), profile.time_unit())
    };
    let mut profile = Profile::new(timed());
    recordings().for_each(|(_, recording)| _ = profile.add(&recording));
    let sum = merged(recordings().map(|(number, recording)| Sum::of_profile(&recording, number, timed()).0));
    assert_eq!(describe(&sum.into_profile(&mut open).unwrap()), describe(&profile));
}

#[test]
fn call_trees_add_up_in_the_same_order() {
    let describe = |tree: &CallTree| {
        let nodes =
            tree.nodes().map(|node| (node.id(), node.parent().map(|it| it.id()), node.name(), node.weight()));
        format!("{:?}", Vec::from_iter(nodes))
    };
    let mut tree = CallTree::new(timed());
    recordings().for_each(|(_, recording)| _ = tree.add(&recording));
    let sum = merged(recordings().map(|(number, recording)| Sum::of_tree(&recording, number, timed()).0));
    assert!(tree.nodes().count() > 10);
    assert_eq!(describe(&sum.into_tree(&mut open).unwrap()), describe(&tree));
}

/// From drafts that have each been made of a recording opened afresh, so that functions have other ids in each.
fn joined(
    number: u32,
    count: u32,
    draft: fn(&Recording, Part, StackOptions) -> (Draft, Summary),
    options: StackOptions,
) -> Sum {
    let bytes = |index| draft(&open(number).unwrap(), Part::new(index, count).unwrap(), options).0.to_bytes();
    let drafts = (0..count).map(|index| Draft::from_bytes(&bytes(index)).unwrap()).collect();
    let recording = open(number).unwrap();
    let (sum, summary) = Draft::join(drafts, &recording, number).unwrap();
    assert!(summary.has_flow);
    // Progress is that of the last pass that decoded.
    assert_eq!(recording.progress().0 == 0, !options.inlined);
    sum
}

#[test]
fn drafts_of_parts_give_the_stacks_of_the_whole_with_no_more_decoding() {
    let mut inlined = timed();
    inlined.inlined = true;
    for (number, count, options) in [(0, 2, timed()), (1, 7, timed()), (2, 300, timed()), (3, 3, inlined)] {
        let recording = open(number).unwrap();
        let [whole, parts] = [
            Sum::of_profile(&recording, number, options).0,
            joined(number, count, Draft::of_profile, options),
        ]
        .map(|sum| sum.into_profile(&mut open).unwrap())
        .map(|profile| format!("{:?} {:?}", profile.functions(), profile.modules()));
        assert_eq!(parts, whole);
        let [whole, parts] =
            [Sum::of_tree(&recording, number, options).0, joined(number, count, Draft::of_tree, options)]
                .map(|sum| sum.into_tree(&mut open).unwrap())
                .map(|tree| {
                    format!(
                        "{:?}",
                        Vec::from_iter(tree.nodes().map(|node| (node.id(), node.name(), node.weight())))
                    )
                });
        assert_eq!(parts, whole);
    }
}

#[test]
fn drafts_that_are_damaged_or_missing_never_give_a_wrong_sum() {
    let recording = open(0).unwrap();
    let draft = |index| Draft::of_profile(&recording, Part::new(index, 3).unwrap(), timed()).0;
    let functions = |sum: Sum| format!("{:?}", sum.into_profile(&mut open).unwrap().functions());
    let (sum, _) = Draft::join(vec![draft(0), draft(2)], &recording, 0).unwrap();
    assert_eq!(functions(sum), functions(Sum::of_profile(&recording, 0, timed()).0));

    let mut bytes = draft(1).to_bytes();
    *bytes.last_mut().unwrap() ^= 1;
    assert_eq!(Draft::from_bytes(&bytes).unwrap_err().kind(), ErrorKind::Damaged);
    let mixed = vec![draft(0), Draft::of_tree(&recording, Part::WHOLE, timed()).0];
    assert_eq!(Draft::join(mixed, &recording, 0).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(Draft::join(vec![draft(0)], &open(1).unwrap(), 1).unwrap_err().kind(), ErrorKind::WrongBuild);
}

#[test]
fn parts_of_executions_add_up_by_build_id() {
    let describe = |execution: &Execution| {
        let binaries = execution.binaries().into_iter().map(|binary| {
            let blocks =
                BTreeMap::from_iter(binary.blocks().map(|(block, times)| (format!("{block:?}"), times)));
            (binary.name().to_owned(), binary.instructions(), BTreeMap::from_iter(binary.counts()), blocks)
        });
        (execution.instructions(), Vec::from_iter(binaries))
    };
    let mut execution = Execution::new();
    recordings().for_each(|(_, recording)| _ = execution.add(&recording));
    let sum = merged(recordings().flat_map(|(number, recording)| {
        (0..3).map(move |index| Sum::of_execution(&recording, number, Part::new(index, 3).unwrap()).0)
    }));
    let mut reopened = Vec::new();
    let restored = sum.into_execution(&mut |number| open(number).inspect(|_| reopened.push(number))).unwrap();
    assert_eq!(describe(&restored), describe(&execution));
    assert_eq!((restored.binaries().len(), reopened), (2, vec![0, 1]));
}

#[test]
fn what_does_not_belong_together_is_refused() {
    let recording = open(0).unwrap();
    let (mut sum, _) = Sum::of_execution(&recording, 0, Part::WHOLE);
    let bytes = sum.to_bytes();
    assert_eq!(sum.merge(Sum::of_tree(&recording, 0, timed()).0).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(sum.into_execution(&mut |_| open(1)).unwrap_err().kind(), ErrorKind::WrongBuild);
    assert_eq!(Sum::from_bytes(&bytes[1..]).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(Sum::from_bytes(&bytes[..bytes.len() - 1]).unwrap_err().kind(), ErrorKind::Damaged);
}
