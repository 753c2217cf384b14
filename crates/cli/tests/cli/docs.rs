//! The commands in the docs do what the docs say.
//!
//! In a `console` block, each `$ unspool ...` is run, and prints the lines after it; `...` stands for any lines.
//! Any other `unspool ...` at the start of a line is for a recording that we lack, and must be correct usage.

use std::fs;
use std::process::{ExitStatus, Output, Stdio};

use crate::harness::{repository, stderr_of, unspool};
use crate::view::Served;

fn pages() -> Vec<String> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs.chain(["README.md", "samples/README.md"].map(|name| repository().join(name)));
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect()
}

/// Runs the part of a shell line that is ours, in a directory that holds only the samples.
fn run(line: &str) -> Output {
    let directory = tempfile::tempdir().unwrap();
    // The samples name their source by a relative path.
    fs::create_dir(directory.path().join("samples")).unwrap();
    fs::copy(repository().join("samples/requests.c"), directory.path().join("samples/requests.c")).unwrap();
    let words = line.split_whitespace().skip(1).take_while(|word| !["|", ">", "&&", "#"].contains(word));
    let words =
        words.map(|word| if word.starts_with("samples/") { repository().join(word) } else { word.into() });
    let mut command = unspool();
    command.args(words).current_dir(directory.path());
    if line.starts_with("unspool view ") {
        // It has succeeded once it serves, and would never end.
        command.args((!line.contains("--no-open")).then_some("--no-open"));
        if Served::start(&mut command).is_some() {
            return Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: Vec::new() };
        }
        command.stderr(Stdio::piped());
    }
    command.output().unwrap()
}

fn matches(shown: &[&str], printed: &[&str]) -> bool {
    match shown {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..])),
        [line, rest @ ..] => {
            printed.first().is_some_and(|it| it.trim_end() == *line) && matches(rest, &printed[1..])
        }
    }
}

#[test]
fn each_session_prints_what_it_shows() {
    let mut commands = 0;
    for page in pages() {
        let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        for session in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let [command, shown @ ..] = &session.lines().collect::<Vec<_>>()[..] else {
                panic!("an empty command")
            };
            let output = run(command);
            let printed = String::from_utf8_lossy(&output.stdout).into_owned() + &stderr_of(&output);
            let lines: Vec<_> = printed.lines().collect();
            assert!(
                output.status.success() && matches(shown, &lines),
                "{command}:\n{}",
                lines[..lines.len().min(40)].join("\n")
            );
            commands += 1;
        }
    }
    assert_ne!(commands, 0);
}

#[test]
fn each_other_command_is_correct_usage() {
    let mut commands = 0;
    for page in pages() {
        let mut is_fenced = false;
        for line in page.replace("\\\n", " ").lines() {
            is_fenced ^= line.starts_with("```");
            let command = line.trim_start();
            if (is_fenced || line.starts_with("    "))
                && command.starts_with("unspool ")
                && !command.contains("[options]")
            {
                // No test may reach a server or a device that happens to be here.
                let output = run(&command.replace("tcp://", "missing/").replace("/dev/tty", "missing/"));
                let allowed: &[i32] = if command.contains(" samples/") { &[0] } else { &[0, 1] };
                let messages = stderr_of(&output);
                assert!(allowed.contains(&output.status.code().unwrap()), "{command}: {messages}");
                commands += 1;
            }
        }
    }
    assert_ne!(commands, 0);
}
