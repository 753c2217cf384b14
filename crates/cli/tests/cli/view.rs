//! The server of `view`. The browser tests in `crates/viewer` cover its page.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::harness::{repository, run, unspool_in};

const VIEW: &str = "view samples/x86-64/perf.data --symfs samples/x86-64/symfs --no-open";

/// A running `unspool view`, which ends when this is dropped.
pub(crate) struct Served {
    child: Child,
    /// The two parts of its URL.
    host: String,
    token: String,
}

impl Served {
    /// Gives `None` if it ends without a URL.
    pub(crate) fn start(command: &mut Command) -> Option<Served> {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut served = Served { child, host: String::new(), token: String::new() };
        let mut url = String::new();
        BufReader::new(served.child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let (host, token) = url.strip_prefix("http://")?.strip_suffix("/\n")?.split_once('/')?;
        (served.host, served.token) = (host.into(), token.into());
        Some(served)
    }

    fn sample() -> Served {
        Served::start(&mut unspool_in(&repository(), VIEW)).unwrap()
    }

    /// The status, the head and the body of the response.
    fn send(&self, line: &str, host: &str) -> (u16, String, String) {
        let (mut stream, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        write!(stream, "{line} HTTP/1.1\r\n{host}Connection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.into(), body.into())
    }

    fn get(&self, path: &str) -> (u16, String, String) {
        self.send(&format!("GET /{}/{path}", self.token), &format!("Host: {}\r\n", self.host))
    }

    fn wait_for_index(&self) {
        while !self.get("api/status").2.contains(r#""stage":"whole""#) {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn every_request_needs_the_token_and_a_loopback_host() {
    let (served, other) = (Served::sample(), Served::sample());
    let Served { host, token, .. } = &served;
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32 && *token != other.token);
    for path in ["", "main.js", "api/status"] {
        let status = |token: &str, host: &str| served.send(&format!("GET /{token}/{path}"), host).0;
        for host in [host, "localhost:8000", "[::1]"] {
            assert_eq!(status(token, &format!("Host: {host}\r\n")), 200, "{host}");
        }
        for host in ["Host: unspool.example\r\n", "Host: 127.0.0.1.unspool.example\r\n", "Host: \r\n", ""] {
            assert_eq!(status(token, host), 403, "{host}");
        }
        for wrong in ["", &other.token, &token[1..], &format!("{token}0")] {
            assert_eq!(status(wrong, "Host: localhost\r\n"), 403, "{wrong}");
        }
        assert_eq!(served.send(&format!("GET /{path}"), "Host: localhost\r\n").0, 403);
    }
    assert_eq!(served.send(&format!("POST /{token}/"), "Host: localhost\r\n").0, 405);
}

#[test]
fn it_serves_the_whole_page_under_a_policy_and_no_other_file() {
    fn check(served: &Served, page: &Path, folder: &Path) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                check(served, page, &path);
                continue;
            }
            let (status, head, body) = served.get(path.strip_prefix(page).unwrap().to_str().unwrap());
            assert_eq!(status, 200, "assets.rs lacks {path:?}");
            assert_eq!(body, std::fs::read_to_string(&path).unwrap());
            assert!(head.contains("default-src 'none'; script-src 'self';") && !head.contains("unsafe"));
        }
    }
    let (served, page) = (Served::sample(), repository().join("crates/viewer/page"));
    check(&served, &page, &page);
    for path in ["../Cargo.toml", "Cargo.toml", "samples/requests.c", "%2e%2e/src/lib.rs", "api/", "style"] {
        assert_eq!(served.get(path).0, 404, "{path}");
    }

    served.wait_for_index();
    let (_, head, body) = served.get("api/source?track=0&position=0&file=Cargo.toml&path=Cargo.toml");
    assert!(head.contains("application/json") && head.contains("nosniff"));
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["file"], "./samples/requests.c");
}

#[test]
fn senseless_questions_are_answered_or_refused() {
    let served = Served::sample();
    served.wait_for_index();
    let fields =
        "start end grain top bottom tracks most from to track depth position around text name module";
    let names =
        "timeline full-timeline instructions profile flame call steps lines source search durations compare";
    for name in names.split(' ') {
        for value in
            ["", "0", "1", "-1", "NaN", "inf", "1e300", "4294967295", "18446744073709551615", "%ff*["]
        {
            let query = Vec::from_iter(fields.split(' ').map(|field| format!("{field}={value}"))).join("&");
            let (status, _, body) = served.get(&format!("api/{name}?{query}"));
            assert!([200, 400, 404].contains(&status), "{name} with {value}: {status} {body}");
        }
    }
}

#[test]
fn the_port_can_be_chosen_unless_it_is_taken() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut command = unspool_in(&repository(), &format!("{VIEW} --port {}", address.port()));
    assert!(run(&mut command, 1).1.contains("choose another with --port"));
    drop(listener);
    assert_eq!(Served::start(&mut command).unwrap().host, address.to_string());
}

#[test]
fn with_strict_a_gap_ends_it() {
    let empty = tempfile::tempdir().unwrap();
    let mut command =
        unspool_in(&repository(), "view samples/x86-64/perf.data --no-open --strict --buildid-dir");
    let (url, messages) = run(command.arg(empty.path()), 3);
    assert!(url.starts_with("http://127.0.0.1:") && messages.contains("--symfs"), "{messages}");
}
