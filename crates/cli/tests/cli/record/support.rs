//! A constructed machine, and a stand-in for perf that "records" the sample.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use unspool_testkit::Tree;

use crate::harness::{run, sample, unspool_in};

pub(super) const INTEL_PT: &str = "sys/bus/event_source/devices/intel_pt";
pub(super) const CS_ETM: &str = "sys/bus/event_source/devices/cs_etm";

/// What a stand-in does to record until it is interrupted. It says `started` once that is safe.
pub(super) const UNTIL_INTERRUPTED: &str = r#"
trap 'save; exit' INT
: >started
case "$*" in *--control*) read -r command && echo ack;; esac
while sleep 0.02; do :; done"#;

pub(super) struct Scene(pub(super) Tree);

impl Scene {
    /// Two CPUs with no trace unit, as root sees them. `./requests` is the sample's program, which perf's cache holds too.
    pub(super) fn bare() -> Scene {
        let scene = Scene(Tree::new());
        scene.set("sys/devices/system/cpu/online", "0-1");
        scene.set("proc/self/status", "Name:\tunspool\nCapEff:\t000001ffffffffff");
        scene.set("proc/meminfo", "MemTotal: 16000000 kB\nMemAvailable: 8000000 kB");
        scene.set("proc/sys/kernel/perf_event_paranoid", "2");
        scene.set("proc/sys/kernel/perf_event_mlock_kb", "516");
        let program = fs::read(sample("x86-64/symfs/opt/sample/requests")).unwrap();
        let binary = unspool::symbols::Binary::open_elf(&scene.program("requests", &program)).unwrap();
        let id = binary.build_id().unwrap().to_string();
        scene.0.write(&format!("cache/.build-id/{}/{}/elf", &id[..2], &id[2..]), program);
        scene.perf("save");
        scene
    }

    pub(super) fn intel() -> Scene {
        let scene = Scene::bare();
        scene.set(&format!("{INTEL_PT}/caps/psb_cyc"), "1");
        scene.set(&format!("{INTEL_PT}/nr_addr_filters"), "2");
        scene
    }

    /// With these values of TRCIDR0.
    pub(super) fn arm(ids: [&str; 2]) -> Scene {
        let scene = Scene::bare();
        for (cpu, id) in ids.iter().enumerate() {
            scene.set(&format!("{CS_ETM}/cpu{cpu}/trcidr/trcidr0"), id);
        }
        let files =
            [("format/cycacc", "config:12"), ("format/timestamp", "config:28"), ("sinks/tmc_etr0", "0x1")];
        files.iter().for_each(|(name, value)| scene.set(&format!("{CS_ETM}/{name}"), value));
        scene.set(&format!("{CS_ETM}/nr_addr_filters"), "8");
        scene
    }

    pub(super) fn set(&self, name: &str, value: &str) {
        self.0.write(&format!("machine/{name}"), format!("{value}\n"));
    }

    /// Takes away all capabilities, and leaves so many bytes of locked memory.
    pub(super) fn become_user(&self, locked_memory: u64) {
        self.set("proc/self/status", "CapEff:\t0000000000000000");
        let own = fs::read_to_string("/proc/self/limits").unwrap();
        let limit = format!("Max locked memory         {locked_memory}    {locked_memory}    bytes");
        let lines = own.lines().map(|line| if line.starts_with("Max locked memory") { &limit } else { line });
        self.set("proc/self/limits", &lines.collect::<Vec<_>>().join("\n"));
    }

    pub(super) fn program(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.write(name, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// The stand-in notes its arguments, and then runs `script`, in which `save` writes the sample to `$output`.
    pub(super) fn perf(&self, script: &str) {
        fs::copy(sample("x86-64/perf.data"), self.0.path("sample")).unwrap();
        let start = r#"#!/bin/sh
printf '%s\n' "$@" >arguments
for word; do [ "$last" = -o ] && output=${output:-$word}; last=$word; done
save() { cat sample >"$output"; }
"#;
        self.program("perf", format!("{start}{script}\n"));
    }

    pub(super) fn unspool(&self, arguments: &str) -> Command {
        let mut command = unspool_in(&self.0.path(""), arguments);
        command
            .env("PERF_BUILDID_DIR", self.0.path("cache"))
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("SUDO_USER");
        command
    }

    pub(super) fn command(&self, arguments: &str) -> Command {
        self.unspool(&format!("record --machine-root machine --perf ./perf {arguments}"))
    }

    /// The messages of `record`, which must end with `status`.
    #[track_caller]
    pub(super) fn record(&self, arguments: &str, status: i32) -> String {
        let (printed, messages) = run(&mut self.command(arguments), status);
        assert_eq!(printed, "");
        assert!(self.files().iter().all(|name| !name.starts_with('.')), "{:?}", self.files());
        messages
    }

    /// What `--dry-run` prints between `perf record` and the output.
    #[track_caller]
    pub(super) fn options(&self, arguments: &str) -> String {
        let line = run(&mut self.command(&format!("--dry-run {arguments}")), 0).0;
        line.strip_prefix("./perf record ").unwrap().split(" -o ").next().unwrap().into()
    }

    pub(super) fn files(&self) -> Vec<String> {
        fs::read_dir(self.0.path(""))
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.path(name).exists()
    }
}

#[track_caller]
pub(super) fn assert_says(messages: &str, phrases: &[&str]) {
    assert!(phrases.iter().all(|phrase| messages.contains(phrase)), "{phrases:?} in: {messages}");
}
