//! Call stacks of constructed traces.

mod annotate;
mod arm;
mod costs;
mod diff;
mod exception_trace;
mod explore;
mod filters;
mod functions;
mod limits;
mod passes;
mod rtos;
mod senseless;
mod sums;
mod system;
mod tasks;
mod x86;
mod zoom;

use std::collections::BTreeMap;
use std::convert::Infallible;

use object::elf::{EM_AARCH64, EM_ARM, EM_X86_64, ET_EXEC};
use tempfile::NamedTempFile;
use unspool_coresight::frames::Framing;
use unspool_coresight::{Config, etm4};
use unspool_pt::TraceBuilder;
use unspool_testkit::elf::Elf;

use unspool_analysis::{CallEventKind, CallTree, Calls, Ending, Entrance, Profile, StackOptions};
use unspool_recording::{CodeFile, Options, Recording};

fn timed() -> StackOptions {
    let mut options = StackOptions::default();
    options.time = true;
    options
}

// Each has two bytes, and only the trace says where it leads.
const CALL: [u8; 2] = [0xff, 0xd0];
const JUMP: [u8; 2] = [0xff, 0xe0];
const RET: [u8; 2] = [0xf3, 0xc3];
const NOP: [u8; 2] = [0x66, 0x90];
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const INT3: [u8; 2] = [0xcd, 0x03];
const IRET: [u8; 2] = [0x48, 0xcf];

/// The code is mapped here too.
const KERNEL: u64 = 0xffff_ffff_8000_0000;

/// Names and code. Function 1 is at 0x100, function 2 at 0x200, and so on. One with no name has no symbol.
type Program<'a, const N: usize> = &'a [(&'a str, &'a [[u8; N]])];

struct Scenario {
    recording: Recording,
    _file: NamedTempFile,
}

impl Scenario {
    fn x86(program: Program<'_, 2>, build: impl FnOnce(&mut TraceBuilder) -> &mut TraceBuilder) -> Scenario {
        Scenario::new(EM_X86_64, program, &build(&mut TraceBuilder::new()).build(), Options::default())
    }

    fn arm<const N: usize>(
        core: &str,
        program: Program<'_, N>,
        build: impl FnOnce(&mut etm4::TraceBuilder) -> &mut etm4::TraceBuilder,
    ) -> Scenario {
        let trace = build(&mut etm4::TraceBuilder::new(&Config::preset(core).unwrap())).build();
        let mut options = Options::default();
        options.core = Some(core.into());
        options.framing = Some(Framing::Unformatted);
        Scenario::new(if N == 4 { EM_AARCH64 } else { EM_ARM }, program, &trace, options)
    }

    fn new<const N: usize>(
        machine: u16,
        program: Program<'_, N>,
        trace: &[u8],
        mut options: Options,
    ) -> Scenario {
        let mut code = vec![0x90; 0x100 * program.len()];
        for (slot, (_, body)) in code.chunks_mut(0x100).zip(program) {
            slot[..N * body.len()].copy_from_slice(body.as_flattened());
        }
        let mut elf = Elf::new(machine, ET_EXEC).code(".text", 0x100, &code);
        for (index, (name, _)) in (1..).zip(program).filter(|(_, (name, _))| !name.is_empty()) {
            elf = elf.function(name, 0x100 * index, 0x100);
        }
        let file = tempfile::Builder::new().prefix("code").rand_bytes(6).tempfile().unwrap();
        std::fs::write(&file, elf.bytes()).unwrap();
        options.code.extend([0, KERNEL].map(|bias| CodeFile::Elf { path: file.path().into(), bias }));
        Scenario { recording: Recording::read(trace, &options).unwrap(), _file: file }
    }

    /// As in `?main(f(>g()))`, where `?` marks an unseen entrance, `>` a tail call, `!` an exception, `*` a handler and
    /// `+` a task; and after a frame, `^` unwinding, `#` a gap, `~` a lost stack and `_` a return that was not traced.
    fn story(&self) -> String {
        self.check_sums();
        let mut story = String::new();
        let told = Calls::new(&self.recording, timed()).for_each(|event| {
            story += &match event.kind {
                CallEventKind::Enter(call) => {
                    let sign = match call.entrance {
                        Entrance::Unseen => "?",
                        Entrance::TailCall => ">",
                        Entrance::Exception => "!",
                        Entrance::Handler => "*",
                        Entrance::Task => "+",
                        _ => "",
                    };
                    let (name, module) = (&call.function.name, call.function.short_module());
                    format!(
                        "{sign}{}(",
                        if module.is_empty() { name.to_string() } else { name.replace(module, "code") }
                    )
                }
                CallEventKind::Leave(_, Ending::Unwind) => ")^".into(),
                CallEventKind::Leave(_, Ending::Gap) => ")#".into(),
                CallEventKind::Leave(_, Ending::Lost) => ")~".into(),
                CallEventKind::Leave(_, Ending::Untraced) => ")_".into(),
                CallEventKind::Leave(..) => ")".into(),
                CallEventKind::Gap(cause) => format!(" {cause} "),
                CallEventKind::Write(value) => format!(" {value} "),
                CallEventKind::Untraced(reason, time) => format!(" {time} {} ", reason.name()),
                other => panic!("{other:?}"),
            };
            Ok::<_, Infallible>(())
        });
        let Ok(_) = told;
        story
    }

    fn tree(&self) -> CallTree {
        let mut tree = CallTree::new(timed());
        tree.add(&self.recording);
        tree
    }

    fn profile(&self) -> Profile {
        let mut profile = Profile::new(timed());
        profile.add(&self.recording);
        profile
    }

    fn folded(&self) -> String {
        let mut text = Vec::new();
        unspool_export::write_folded(&self.tree(), |weight| weight.instructions, 0, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    /// Holds the profile and the tree to plain counting, which knows nothing of stacks.
    fn check_sums(&self) {
        let (mut counted, mut profiled, mut leaves) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        let add = |sums: &mut BTreeMap<String, u64>, name: &str, count| {
            let is_nameless = name.starts_with("code") || name.starts_with('[');
            let name = if is_nameless { "" } else { name.trim_end_matches(".cold") };
            let name = name.trim_start_matches("__").replace("_veneer", "@plt");
            (count > 0).then(|| *sums.entry(name).or_default() += count);
        };
        for (block, times) in self.recording.count().tally.blocks() {
            for address in block.addresses() {
                let symbol = self.recording.locate(block.code(), address).and_then(|at| at.symbol());
                add(&mut counted, symbol.map_or("", |symbol| symbol.name), times);
            }
        }
        let whole: u64 = counted.values().sum();
        for cost in self.profile().functions() {
            assert!(
                cost.own.instructions <= cost.total.instructions && cost.total.instructions <= whole,
                "{cost:?}"
            );
            add(&mut profiled, &cost.function.name, cost.own.instructions);
        }
        self.tree()
            .nodes()
            .for_each(|node| add(&mut leaves, &node.function().name, node.weight().instructions));
        assert_eq!((&profiled, &leaves), (&counted, &counted));
    }
}
