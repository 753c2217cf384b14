//! Options that do not apply to an input. One set of options can serve inputs of several kinds, so they only warn.

use unspool_base::{Warning, WarningKind};
use unspool_coresight::Register;

use crate::{InputKind, Overrides, Protocol, Stream};

/// Collects a warning for each option that is given and does not apply.
#[derive(Debug)]
pub struct UnusedOptions {
    /// The input, in words.
    input: &'static str,
    warnings: Vec<Warning>,
}

impl UnusedOptions {
    /// Starts with those of `overrides`, given the input's streams.
    pub fn new(kind: InputKind, streams: &[Stream], overrides: &Overrides) -> UnusedOptions {
        let has = |is_it: fn(Protocol) -> bool| streams.iter().any(|stream| is_it(stream.protocol()));
        let (is_pt, is_arm) =
            (has(|it| it == Protocol::IntelPt), has(|it| matches!(it, Protocol::CoreSight(_))));
        let input = match kind {
            InputKind::PerfData if is_pt => "a perf.data file of Intel PT",
            InputKind::PerfData => "a perf.data file of CoreSight trace",
            InputKind::Snapshot => "an Arm snapshot",
            InputKind::Raw if is_pt => "a raw Intel PT trace",
            InputKind::Raw if is_arm => "a raw Arm trace",
            InputKind::Raw => "a raw trace",
            InputKind::Memory => "streams that have their own settings",
        };
        let (is_raw, is_read) = (kind == InputKind::Raw, kind != InputKind::Memory);
        let mut unused = UnusedOptions { input, warnings: Vec::new() };
        let raw = [
            ("Options::protocol", overrides.protocol.is_some()),
            ("Options::head", overrides.head.is_some()),
        ];
        unused.check(is_raw, "raw traces", &raw);
        unused.check(is_raw && !is_pt, "raw Arm traces", &[("Options::core", overrides.core.is_some())]);
        let is_split = streams.iter().any(|stream| stream.trace_id().is_some());
        let ids = [("Options::id_protocols", !overrides.id_protocols.is_empty())];
        unused.check(is_raw && is_split, "raw Arm traces in frames", &ids);
        let is_framed = is_arm && (is_raw || kind == InputKind::Snapshot);
        unused.check(
            is_framed,
            "raw Arm traces and snapshots",
            &[("Options::framing", overrides.framing.is_some())],
        );
        let errata = [
            ("Options::cpu_model", overrides.cpu_model.is_some()),
            ("Options::traced_ranges", !overrides.traced_ranges.is_empty()),
        ];
        unused.check(is_pt && is_read, "Intel PT", &errata);
        unused.check(
            is_arm && is_read,
            "Arm trace",
            &[("Options::registers", !overrides.registers.is_empty())],
        );

        let registers =
            overrides.registers.iter().filter_map(|it| Register::from_name(it.split('=').next()?));
        for register in registers {
            let has_it = |stream: &Stream| matches!(stream.protocol(), Protocol::CoreSight(it) if register.belongs_to(it));
            if is_arm && !streams.iter().any(has_it) {
                let name = register.name();
                unused.warn(format!(
                    "`Options::registers` {name} does not apply, since no source here has that register"
                ));
            }
        }
        unused
    }

    /// Unless they apply, warns of those `options` that are given. Each is a name, and whether it is given.
    pub fn check(&mut self, apply: bool, purpose: &str, options: &[(&str, bool)]) {
        for &(name, is_given) in options {
            if is_given && !apply {
                self.warn(format!("`{name}` does not apply to {}; it is for {purpose}", self.input));
            }
        }
    }

    /// The warnings so far.
    pub fn into_warnings(self) -> Vec<Warning> {
        self.warnings
    }

    fn warn(&mut self, message: String) {
        self.warnings.push(Warning::new(WarningKind::UnusedOption, message));
    }
}
