//! Trace that is decoded as it comes: from a pipe, a FIFO, a serial device and a server on the loopback interface.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::captures::{WITH_CODE, folder, itm_text, swo, text_of_rounds};
use crate::harness::{run_in, sample, stderr_of, unspool_in};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// A command that is running, and the lines that it prints.
struct Running {
    child: Child,
    lines: Receiver<String>,
}

impl Running {
    fn start(directory: &Path, arguments: &str) -> Running {
        let mut command = unspool_in(directory, arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = lines_of(child.stdout.take().unwrap());
        Running { child, lines }
    }

    /// Starts it with a server as its input, and gives the server's end of the connection.
    fn connected(directory: &Path, command: &str) -> (Running, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let running =
            Running::start(directory, &format!("{command} tcp://{}", listener.local_addr().unwrap()));
        (running, listener.accept().unwrap().0)
    }

    #[track_caller]
    fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("nothing was printed while the input was open")
    }

    /// Waits for it to end with `status`, and gives the rest of its lines and its messages.
    #[track_caller]
    fn end(self, status: i32) -> (Vec<String>, String) {
        let output = self.child.wait_with_output().unwrap();
        let messages = stderr_of(&output);
        assert_eq!(output.status.code(), Some(status), "{messages}");
        (self.lines.iter().collect(), messages)
    }

    /// The most memory that it has had, in KiB.
    fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }
}

fn lines_of(output: impl Read + Send + 'static) -> Receiver<String> {
    split(output, b'\n')
}

fn split(output: impl Read + Send + 'static, separator: u8) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    let parts = BufReader::new(output).split(separator).map_while(Result::ok);
    std::thread::spawn(move || {
        parts.map(|part| String::from_utf8(part).unwrap()).try_for_each(|part| sender.send(part))
    });
    lines
}

/// Both ends of a pseudo-terminal, and the path of the second.
fn terminal() -> (File, File, String) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let near = openpt(flags).unwrap();
    unlockpt(&near).unwrap();
    let (far, path) = (ioctl_tiocgptpeer(&near, flags).unwrap(), ptsname(&near, Vec::new()).unwrap());
    (near.into(), far.into(), path.into_string().unwrap())
}

#[test]
fn each_listing_starts_before_its_input_ends_and_equals_that_of_a_file() {
    let (capture, first) = (swo(300), swo(2).len() + 7);
    let folder = folder(&[("swo.bin", &capture)]);
    for command in ["console", "events --trace-id 1", "packets --trace-id 2", "insns", "branches"] {
        let command = format!("{command} {WITH_CODE}");
        let wanted = run_in(folder.path(), &format!("{command} swo.bin"), 0).0;
        let (running, server) = Running::connected(folder.path(), &command);
        let mut piped = Running::start(folder.path(), &format!("{command} -"));
        let pipe = piped.child.stdin.take().unwrap();
        for (running, mut input) in [(running, Box::new(server) as Box<dyn Write>), (piped, Box::new(pipe))] {
            // It stalls inside a frame.
            input.write_all(&capture[..first]).unwrap();
            let line = running.line();
            input.write_all(&capture[first..]).unwrap();
            drop(input);
            let (rest, messages) = running.end(0);
            assert_eq!(
                ([line].iter().chain(&rest).map(|line| format!("{line}\n")).collect::<String>(), messages),
                (wanted.clone(), String::new())
            );
        }
    }
}

#[test]
fn intel_pt_from_a_pipe_gives_what_its_file_does() {
    let recording =
        unspool::Recording::open(sample("x86-64/perf.data"), &unspool::Options::default()).unwrap();
    let trace = recording.streams()[0].bytes().collect::<Vec<_>>().concat();
    let folder = folder(&[("trace.pt", &trace[5..])]);
    for command in ["packets", "events --format jsonl"] {
        let mut running = Running::start(folder.path(), &format!("{command} -"));
        running.child.stdin.take().unwrap().write_all(&trace[5..]).unwrap();
        let wanted = run_in(folder.path(), &format!("{command} trace.pt"), 0).0;
        assert!(running.end(0).0.iter().eq(wanted.lines()), "{command}");
    }
}

#[test]
fn a_long_stream_does_not_grow_memory() {
    let (running, mut server) =
        Running::connected(folder(&[]).path(), &format!("console {}", "--core cortex-m33"));
    let megabyte = swo(1).repeat((1 << 20) / swo(1).len());
    let mut peak_after = |megabytes: usize| {
        for _ in 0..megabytes {
            server.write_all(&megabyte).unwrap();
            (0..megabyte.len() / swo(1).len()).for_each(|_| assert_eq!(running.line(), "round 0"));
        }
        running.peak_memory()
    };
    let (early, late) = (peak_after(4), peak_after(20));
    assert!(late < early + (8 << 10), "{early} KiB after 4 MiB, and {late} KiB after 24");
    drop(server);
    running.end(0);
}

#[test]
fn a_fifo_can_start_inside_a_packet_and_close_inside_one() {
    let folder = folder(&[]);
    mknodat(CWD, folder.path().join("swo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let running = Running::start(folder.path(), "console swo");
    let mut fifo = File::options().write(true).open(folder.path().join("swo")).unwrap();
    fifo.write_all(
        &[&[0x00, 0x08][..], &itm_text(0, "the first whole line\n"), &[0x03, b'c', b'u']].concat(),
    )
    .unwrap();
    assert_eq!(running.line(), "the first whole line");
    drop(fifo);
    assert_eq!(running.end(0).0, [""; 0]);
}

#[test]
fn a_serial_device_passes_every_byte_and_may_be_unplugged() {
    let (mut probe, port, path) = terminal();
    let running = Running::start(folder(&[]).path(), &format!("console {path} --baud 2000000"));
    while tcgetattr(&port).unwrap().local_modes.contains(LocalModes::ICANON) {
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(tcgetattr(&port).unwrap().input_speed(), 2_000_000);
    // A terminal would take these for Ctrl-C, the end of a file, XOFF and a line end.
    probe.write_all(&itm_text(0, "\x03\x04\x13\r.\n")).unwrap();
    assert_eq!(running.line(), "\x03\x04\x13\r.");
    drop(probe);
    running.end(0);
}

#[test]
fn ctrl_c_ends_a_server_s_trace_and_leaves_the_results() {
    let folder = folder(&[]);
    let (running, mut server) = Running::connected(folder.path(), "console --core cortex-m33");
    server.write_all(&swo(2)).unwrap();
    assert_eq!(format!("{}\n{}\n", running.line(), running.line()), text_of_rounds(0..2));
    kill_process(Pid::from_child(&running.child), Signal::INT).unwrap();
    running.end(0);
}

#[test]
fn other_commands_read_a_server_to_its_end() {
    let folder = folder(&[("swo.bin", &swo(9))]);
    let (running, mut server) = Running::connected(folder.path(), &format!("stats {WITH_CODE}"));
    server.write_all(&swo(9)).unwrap();
    drop(server);
    assert!(
        running.end(0).0.iter().eq(run_in(folder.path(), &format!("stats {WITH_CODE} swo.bin"), 0).0.lines())
    );
}

#[test]
fn a_server_that_is_not_there_or_sends_nothing_is_an_error() {
    let folder = folder(&[]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert!(
        run_in(folder.path(), &format!("console tcp://{closed}"), 1)
            .1
            .contains("start the probe's trace server")
    );
    assert!(run_in(folder.path(), "console tcp://127.0.0.1", 2).1.contains("tcp://HOST:PORT"));
    let (running, server) = Running::connected(folder.path(), "console");
    drop(server);
    assert!(running.end(1).1.contains("this is empty"));
}

#[test]
fn a_terminal_gets_no_control_characters() {
    let (screen, terminal, _) = terminal();
    let folder = folder(&[("swo.bin", &itm_text(0, "\x1b]0;title\x07 21 °C\n"))]);
    assert!(unspool_in(folder.path(), "console swo.bin").stdout(terminal).status().unwrap().success());
    assert_eq!(lines_of(screen).recv_timeout(PATIENCE).unwrap(), "\\u{1b}]0;title\\u{7} 21 °C\r");
}

#[test]
fn an_event_is_listed_though_no_timestamp_follows_it() {
    let folder = folder(&[]);
    let (running, mut server) = Running::connected(folder.path(), "events --protocol itm");
    server.write_all(&itm_text(0, "A")).unwrap();
    assert!(running.line().contains("value=0x41"));
    drop(server);
    running.end(0);
}

#[test]
fn the_sample_has_the_same_times_and_names_live() {
    let directory = sample("cortex-m");
    let command = "events --elf firmware.elf --protocol itm --clock 48000000 --format jsonl";
    let (running, mut server) = Running::connected(&directory, command);
    server.set_nodelay(true).unwrap();
    fs::read(directory.join("swo.bin"))
        .unwrap()
        .chunks(13)
        .for_each(|piece| server.write_all(piece).unwrap());
    drop(server);
    assert!(running.end(0).0.iter().eq(run_in(&directory, &format!("{command} swo.bin"), 0).0.lines()));
}

#[test]
fn a_profile_refreshes_on_a_terminal_and_ends_with_that_of_the_whole() {
    let (directory, (screen, terminal, _)) = (sample("cortex-m"), terminal());
    tcsetwinsize(&terminal, Winsize { ws_row: 60, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    let (command, trace) =
        ("profile --elf firmware.elf --protocol itm", fs::read(directory.join("swo.bin")).unwrap());
    let mut live = unspool_in(&directory, &format!("{command} -"));
    let mut child = live
        .env("TERM", "xterm")
        .stdin(Stdio::piped())
        .stdout(terminal)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    drop(live);
    let (words, mut pipe) = (split(screen, b' '), child.stdin.take().unwrap());
    pipe.write_all(&trace[..trace.len() / 2]).unwrap();
    while !words.recv_timeout(PATIENCE).expect("no table was drawn").contains("samples") {}
    pipe.write_all(&trace[trace.len() / 2..]).unwrap();
    drop(pipe);
    assert!(child.wait().unwrap().success());
    // The last word has no separator after it, so the terminal's closing drops it.
    let shown = Vec::from_iter(words).join(" ").replace("\r\n", "\n");
    let whole = run_in(&directory, &format!("{command} swo.bin"), 0).0;
    assert!(shown.ends_with(whole.rsplit_once(' ').unwrap().0), "{shown}");
}
