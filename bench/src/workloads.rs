//! Recordings of real programs on an emulated processor: small ones from the corpus, and large ones that are made on
//! first use, in about a minute each.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use object::elf::{EM_X86_64, ET_EXEC, PF_R, PF_X, PT_LOAD};
use unspool::input::Input;

use crate::programs::{Line, cargo, file_size, libipt, opencsd, target, unspool};

/// The registers of the emulated Cortex-A53.
pub const A53: &str = "protocol=etmv4 TRCIDR0=0x28000ea1 TRCIDR1=0x4100f403 TRCIDR2=0x488";
/// Where the first byte of the corpus's AArch64 programs is mapped.
pub const ARM_BASE: u64 = 0x40_0000;

pub struct Workload {
    corpus: PathBuf,
    folder: PathBuf,
    symfs: PathBuf,
    /// What the peer takes as its code.
    code: PathBuf,
}

impl Workload {
    pub fn find(corpus: &Path, name: &str) -> Result<Workload> {
        let generated = corpus.join("generated");
        let program = |path: &str| generated.join("symfs/opt").join(path);
        let (sqlite, lua, arm_sqlite) =
            (program("x86_64/bin/sqlrun"), program("x86_64/bin/luarun"), program("aarch64/bin/sqlrun"));
        let small = |code: &Path| Workload {
            corpus: corpus.into(),
            folder: generated.join(name),
            symfs: generated.join("symfs"),
            code: code.into(),
        };
        let home = env::var_os("UNSPOOL_WORKLOADS").map_or(target().join("workloads"), PathBuf::from);
        let home = std::path::absolute(home)?;
        let folder = home.join(name);
        let mut large = Workload {
            corpus: corpus.into(),
            code: folder.join("image.elf"),
            folder,
            symfs: home.join("symfs"),
        };
        let run = |program: &Path, arguments: &str| Ok(Line::new(program).words(arguments));
        let pt = |options: &str| format!("pt --sample-time --sync-bytes 16384 {options}");
        match name {
            "pt-sqlite" | "pt-multi" | "pt-noretcomp" => return Ok(small(&sqlite)),
            "pt-lua" => return Ok(small(&lua)),
            "etm-sqlite" => return Ok(small(&arm_sqlite)),
            "long" => large.make(&home, &pt("--seed 31"), || run(&sqlite, "11 4000"))?,
            "cyc" => large.make(&home, &pt("--seed 32 --cyc 1"), || run(&sqlite, "12 2500"))?,
            "deferred" => large.make(&home, &pt("--seed 33 --defer-tips"), || run(&sqlite, "13 2500"))?,
            "lua" => large.make(&home, &pt("--seed 34"), || run(&lua, "14 2000"))?,
            "wide" => large.make(&home, &pt("--seed 35"), || large.gcc())?,
            "dwarf" => large.make(&home, &pt("--seed 41"), || debug_unspool(&home))?,
            "arm-long" => {
                large.make(&home, "etm --seed 36", || run(&arm_sqlite, "16 1700"))?;
                large.code = arm_sqlite;
            }
            _ => bail!("there is no workload {name}"),
        }
        Ok(large)
    }

    /// The arguments that name it to unspool, and after `-i` to perf.
    pub fn recording(&self) -> [PathBuf; 3] {
        [self.folder.join("perf.data"), "--symfs".into(), self.symfs.clone()]
    }

    /// The command with these arguments, on this recording.
    pub fn unspool(&self, arguments: &str) -> Result<Line> {
        Ok(unspool()?.words(arguments).args(self.recording()))
    }

    /// The trace alone, without frames.
    pub fn raw_trace(&self) -> PathBuf {
        self.folder.join(if self.is_arm() { "trace.etm" } else { "trace.pt" })
    }

    pub fn code(&self) -> &Path {
        &self.code
    }

    /// The name of the reference decoder, and the command that has it count the instructions.
    pub fn peer(&self) -> Result<(&'static str, Line)> {
        if self.is_arm() {
            let code = format!("{}@{ARM_BASE:#x}", self.code.display());
            return Ok(("OpenCSD", opencsd()?.arg(self.raw_trace()).words(A53).arg(code)));
        }
        Ok(("libipt", libipt(&self.corpus)?.arg(self.raw_trace()).arg(&self.code)))
    }

    pub fn bytes(&self) -> Result<usize> {
        file_size(&self.folder.join("perf.data"))
    }

    fn is_arm(&self) -> bool {
        self.folder.join("trace.etm").exists()
    }

    /// Records the program under the trace generator that comes with the corpus, unless that has been done.
    fn make(&self, home: &Path, options: &str, program: impl FnOnce() -> Result<Line>) -> Result<()> {
        // It is written last.
        let totals = self.folder.join("truth.json");
        if totals.exists() {
            return Ok(());
        }
        eprintln!("making {}", self.folder.display());
        fs::create_dir_all(&self.folder)?;
        let (source, build, plugin) =
            (self.corpus.join("../tools/tracegen"), home.join("build"), home.join("blocklog.so"));
        let generator =
            cargo().words("build --release --locked --manifest-path").arg(source.join("Cargo.toml"));
        generator.arg("--target-dir").arg(&build).run()?;
        Line::new("cc")
            .words("-O2 -shared -fPIC -o")
            .arg(&plugin)
            .arg(source.join("plugin/blocklog.c"))
            .run()?;
        let generator = Line::new(build.join("release/tracegen")).words(options).arg("--plugin").arg(plugin);
        let generator = generator.arg("--out").arg(&self.folder).arg("--symfs").arg(&self.symfs).arg("--");
        let printed = program()?.under(generator).text()?;
        fs::write(&self.code, elf(&self.mappings()?))?;
        Ok(fs::write(totals, printed)?)
    }

    /// GCC's compiler proper, optimising a small C program.
    fn gcc(&self) -> Result<Line> {
        let input = self.folder.join("input.i");
        Line::new("gcc")
            .arg("-E")
            .arg(self.corpus.join("../tools/ipt-oracle.c"))
            .arg("-o")
            .arg(&input)
            .run()?;
        let compiler = Line::new("gcc").arg("-print-prog-name=cc1").text()?;
        Ok(Line::new(compiler.trim()).words("-quiet -fpreprocessed -O2").arg(input).words("-o /dev/null"))
    }

    /// The address and the code of each mapping of the traced process.
    fn mappings(&self) -> Result<Vec<(u64, Vec<u8>)>> {
        let input = Input::open(self.folder.join("perf.data"))?;
        let timeline = input.perf_data().context("not a perf.data file")?.timeline();
        let pid = timeline.threads().last().context("no thread was traced")?.id.pid;
        let mut mappings = Vec::new();
        for mapping in timeline.space(pid, u64::MAX).mappings() {
            let path = timeline.file(mapping.file).name();
            let file = fs::read(self.symfs.join(path.trim_start_matches('/')))?;
            let code =
                file.into_iter().skip(mapping.offset as usize).take((mapping.end - mapping.start) as usize);
            mappings.push((mapping.start, code.collect()));
        }
        Ok(mappings)
    }
}

/// A program with much DWARF: the command itself, built with all debug information.
fn debug_unspool(home: &Path) -> Result<Line> {
    let build = home.join("debug-build");
    cargo().words("build --config profile.dev.debug=2 --target-dir").arg(&build).run()?;
    Ok(Line::new(build.join("debug/unspool")).arg("--help"))
}

/// An x86-64 executable that has nothing but these segments.
fn elf(segments: &[(u64, Vec<u8>)]) -> Vec<u8> {
    const HEADER: u16 = 64;
    const SEGMENT_HEADER: u16 = 56;
    const PAGE: usize = 4096;
    let mut file = b"\x7fELF\x02\x01\x01".to_vec();
    file.resize(16, 0);
    file.extend([ET_EXEC, EM_X86_64, 1, 0].map(u16::to_le_bytes).as_flattened());
    file.extend([0, u64::from(HEADER), 0].map(u64::to_le_bytes).as_flattened());
    file.extend(
        [0, 0, HEADER, SEGMENT_HEADER, segments.len() as u16, 0, 0, 0].map(u16::to_le_bytes).as_flattened(),
    );
    let start = (file.len() + segments.len() * usize::from(SEGMENT_HEADER)).next_multiple_of(PAGE);
    let mut offset = start as u64;
    for &(address, ref code) in segments {
        let size = code.len() as u64;
        file.extend([PT_LOAD, PF_R | PF_X].map(u32::to_le_bytes).as_flattened());
        file.extend([offset, address, address, size, size, PAGE as u64].map(u64::to_le_bytes).as_flattened());
        offset += size;
    }
    file.resize(start, 0);
    file.extend(segments.iter().flat_map(|(_, code)| code));
    file
}
