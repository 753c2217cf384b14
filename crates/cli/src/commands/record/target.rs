//! What is to be recorded, and where the functions that the options name are in it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use nix::unistd::Pid;

use super::args::Args;
use super::lookup::{Code, Search};
use super::process::{Held, Process};
use super::unit::TraceUnit;

/// A message names no more functions than this.
const MOST_NAMED: usize = 5;

pub(super) struct Target {
    /// The file of the command, if there is one.
    program: Option<PathBuf>,
    /// What perf is to attach to, unless it starts the command itself.
    pub(super) process: Option<Process>,
    /// That process, if it was started here since a breakpoint needs its addresses.
    pub(super) held: Option<Held>,
}

impl Target {
    pub(super) fn of(args: &Args) -> Result<Target> {
        if let Some(pid) = args.pid {
            let process = Process(Pid::from_raw(pid));
            if !process.is_alive() {
                bail!("there is no process {pid}; `pgrep NAME` gives the id of a running program");
            }
            process.mappings()?;
            return Ok(Target { program: None, process: Some(process), held: None });
        }
        let name = &args.command[0];
        let program = which::which(name).ok().with_context(|| {
            format!(
                "there is no program {} to run; give its path, and check that it is executable",
                name.display()
            )
        })?;
        let held = args.trigger.as_ref().map(|_| Held::start(&program, &args.command)).transpose()?;
        Ok(Target { program: Some(program), process: held.as_ref().map(|held| held.process), held })
    }

    /// The address of the function that `--trigger` names, in [`Target::process`].
    pub(super) fn breakpoint(&mut self, process: Process, pattern: &str) -> Result<u64> {
        let mut search = Search::new(pattern);
        let found = match &mut self.held {
            Some(held) => search.while_loading(held)?,
            None => search.in_process(process)?,
        };
        let Some(found) = found else { return search.fail() };
        let [code] = &found[..] else {
            bail!("--trigger takes one function; choose among {}", names(&found))
        };
        let address = process.mappings()?.into_iter().filter(|it| it.path == code.path).find_map(|mapping| {
            let address =
                code.body.start.checked_sub(mapping.offset)?.checked_add(mapping.addresses.start)?;
            mapping.addresses.contains(&address).then_some(address)
        });
        address.with_context(|| format!("the code of {} is not mapped; choose another function", code.name))
    }

    /// The argument of perf's `--filter` for `--function`.
    pub(super) fn address_filter(&self, args: &Args, unit: &TraceUnit) -> Result<Option<String>> {
        if args.function.is_empty() {
            return Ok(None);
        }
        if unit.address_filters == 0 {
            bail!(
                "this machine's {} has no address filters; record without --function, and give that to \
                 `unspool calls` or `unspool profile`",
                unit.name
            );
        }
        let (mut functions, mut ranges) = (Vec::new(), Vec::new());
        for pattern in &args.function {
            let mut search = Search::new(pattern);
            match self.find(&mut search, args)? {
                Some(found) => functions.extend(found),
                // perf finds the kernel's functions itself.
                None if args.kernel && is_c_name(pattern) => ranges.push(format!("filter {pattern}")),
                None => return search.fail(),
            }
        }
        for code in &functions {
            // The kernel cuts a filter at these, and has no way to quote them.
            let is_plain = |path: &&str| !path.contains(|it: char| it == ',' || it.is_whitespace());
            let path = code.path.to_str().filter(is_plain).with_context(|| {
                format!(
                    "an address filter cannot name {:?}; move it to a path with no space or comma",
                    code.path
                )
            })?;
            let parts = std::iter::once(&code.body).chain(&code.cold_parts);
            ranges.extend(
                parts.map(|part| format!("filter {:#x}/{:#x}@{path}", part.start, part.end - part.start)),
            );
        }
        ranges.sort();
        ranges.dedup();
        if ranges.len() > unit.address_filters {
            bail!(
                "--function takes {} address filters, with cold parts, and this machine's {} has {}; \
                 name fewer functions{}",
                ranges.len(),
                unit.name,
                unit.address_filters,
                if functions.is_empty() { String::new() } else { format!(" than {}", names(&functions)) }
            );
        }
        Ok(Some(ranges.join(",")))
    }

    fn find(&self, search: &mut Search<'_>, args: &Args) -> Result<Option<Vec<Code>>> {
        let Some(program) = &self.program else {
            return self.process.map_or(Ok(None), |process| search.in_process(process));
        };
        match search.in_file(&program.canonicalize()?) {
            // Only the loader knows which libraries it will choose, so it runs once for that alone.
            None => search.while_loading(&mut Held::start(program, &args.command)?),
            found => Ok(found),
        }
    }
}

fn is_c_name(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.".contains(it))
}

fn names(functions: &[Code]) -> String {
    let mut names: Vec<_> =
        functions.iter().take(MOST_NAMED).map(|code| format!("`{}`", code.name)).collect();
    names
        .extend((functions.len() > MOST_NAMED).then(|| format!("and {} more", functions.len() - MOST_NAMED)));
    names.join(", ")
}
