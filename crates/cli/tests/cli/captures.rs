//! Firmware's trace as probes give it: unaligned, wrapped, of several sources, and with Intel HEX or the wrong code.

use std::fs;

use tempfile::TempDir;
use unspool::coresight::Config;
use unspool::coresight::etm4::TraceBuilder;
use unspool::coresight::frames::{Formatter, Framing};
use unspool::mtb::Packet;

use crate::harness::{objects, run_in};

/// `nop; bne 0x8000000; bx lr`
const CODE: [u8; 6] = [0x00, 0xbf, 0xfd, 0xd1, 0x70, 0x47];
const CODE_AS_HEX: &str = ":020000040800F2\n:0400000000BFFDD16F\n:02000400704743\n:00000001FF\n";
pub(crate) const WITH_CODE: &str = "--core cortex-m33 --raw fw.bin@0x8000000";

pub(crate) fn itm_text(port: u8, text: &str) -> Vec<u8> {
    text.bytes().flat_map(|byte| [port << 3 | 1, byte]).collect()
}

/// Frames with a line of text under ID 1, and a call of [`CODE`] under ID 2, for each of so many rounds.
pub(crate) fn swo(rounds: usize) -> Vec<u8> {
    let config = Config::preset("cortex-m33").unwrap();
    let round = |number| {
        let mut formatter = Formatter::new(Framing::Memory);
        formatter.write(1, &[itm_text(0, &format!("round {number}\n")), itm_text(3, "x")].concat());
        formatter.write(
            2,
            &TraceBuilder::new(&config).start(0x800_0001).atoms("EENE").address(0x800_0001).build(),
        );
        formatter.finish()
    };
    (0..rounds).flat_map(round).collect()
}

pub(crate) fn text_of_rounds(rounds: std::ops::Range<usize>) -> String {
    rounds.map(|number| format!("round {number}\n")).collect()
}

pub(crate) fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [("fw.bin", &CODE[..])].iter().chain(files) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    folder
}

const ROUND: &str = "8000000\n8000002\n8000000\n8000002\n8000000\n8000002\n8000004\n";

#[test]
fn itm_and_etm_are_told_apart_from_any_byte_on() {
    let capture = [&swo(1)[16..], &swo(40)].concat();
    for start in [0, 1, 6, 8, 15] {
        let folder = folder(&[("swo.bin", &capture[swo(1).len() - 32 + start..])]);
        let run = |arguments: &str| run_in(folder.path(), arguments, 0).0;
        assert_eq!(
            run(&format!("insns swo.bin {WITH_CODE} --format addr --strict")),
            ROUND.repeat(40),
            "{start}"
        );
        assert_eq!(run("console swo.bin --core cortex-m33"), text_of_rounds(0..40));
        assert_eq!(run("console swo.bin --port 3"), "x".repeat(40));
    }
}

#[test]
fn a_source_can_be_named_and_one_that_is_not_known_is_left_out() {
    let folder = folder(&[("swo.bin", &swo(40))]);
    let protocols = |arguments: &str| {
        let (json, messages) = run_in(folder.path(), &format!("info swo.bin --format json {arguments}"), 0);
        let info: serde_json::Value = serde_json::from_str(&json).unwrap();
        let names =
            info["streams"].as_array().unwrap().iter().map(|stream| stream["protocol"].as_str().unwrap());
        (names.collect::<Vec<_>>().join(" "), messages)
    };
    assert_eq!(
        protocols("--core cortex-m33 --reg ITMTCR=2 --reg TRCCONFIGR=0"),
        ("itm etmv4".into(), String::new())
    );
    assert_eq!(protocols("--id-protocol 1=stm,2=ptm --framing frames").0, "stm ptm");
    let (names, messages) = protocols("--protocol itm");
    assert!(
        names == "itm" && messages.contains("ID 0x02 is no ITM's") && messages.contains("--core"),
        "{messages}"
    );
    assert_eq!(protocols("--protocol itm --trace-id 1").1, "");
}

#[test]
fn unformatted_samples_of_the_pc_are_not_taken_for_frames() {
    let trace = [[0x17, 0x18, 0x02, 0x00, 0x08].repeat(200), itm_text(0, "up")].concat();
    let folder = folder(&[("swo.bin", &trace)]);
    for options in ["", " --core cortex-m4", " --protocol itm"] {
        assert_eq!(
            run_in(folder.path(), &format!("console swo.bin{options}"), 0),
            ("up".into(), String::new())
        );
    }
}

#[test]
fn a_stray_byte_costs_only_the_text_around_it() {
    let (mut capture, at) = (swo(200), swo(100).len() + 5);
    capture.insert(at, 0x55);
    let (text, messages) =
        run_in(folder(&[("swo.bin", &capture)]).path(), "console swo.bin --strict --trace-id 1", 3);
    assert!(text.starts_with(&text_of_rounds(0..99)) && text.ends_with(&text_of_rounds(102..200)), "{text}");
    assert!(messages.contains("1 bad-frame"), "{messages}");
}

#[test]
fn console_gives_the_low_byte_first_and_names_the_ports_that_were_written() {
    let folder = folder(&[("swo.bin", b"\x0bwide\x0aok\x09\x1b\x17\x18\x02\x00\x08")]);
    assert_eq!(run_in(folder.path(), "console swo.bin --port 1", 0).0, "wideok\x1b");
    let (text, messages) = run_in(folder.path(), "console swo.bin", 0);
    assert!(text.is_empty() && messages.contains("try --port with 1"), "{messages}");
}

#[test]
fn head_unrolls_a_ring() {
    let packets = [
        (0x800_0004, 0x800_0000),
        (0x800_0002, 0x800_0000),
        (0x800_0004, 0x800_0004),
        (0x800_0004, 0x800_0000),
    ];
    let mut ring = packets.map(|(from, to)| Packet::branch(from, to).to_bytes()).concat();
    ring.rotate_right(24);
    let folder = folder(&[("ring.mtb", &ring)]);
    let command = "insns ring.mtb --protocol mtb --raw fw.bin@0x8000000 --format addr --strict --head";
    let wanted = "8000000\n8000002\n8000000\n8000002\n8000004\n8000004\n";
    assert_eq!(run_in(folder.path(), &format!("{command} 0x18"), 0).0, wanted);
    assert!(
        run_in(folder.path(), &format!("{command} 33"), 2).1.contains("--head is 0x21, past the end at 0x20")
    );
    let rows =
        objects(&run_in(folder.path(), "packets ring.mtb --protocol mtb --head 24 --format jsonl", 0).0);
    assert_eq!((rows.len(), &rows[1]["from"]), (4, &"0x8000002".into()));
}

#[test]
fn intel_hex_is_mapped_as_people_save_it() {
    let utf16: Vec<u8> =
        "\u{feff}".encode_utf16().chain(CODE_AS_HEX.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let windows =
        format!("\u{feff}; built today\r\n{}\r\n\x1a", CODE_AS_HEX.to_lowercase().replace('\n', " \r\n"));
    let twice = CODE_AS_HEX.repeat(2);
    for content in [CODE_AS_HEX.as_bytes(), &utf16, windows.as_bytes(), twice.as_bytes()] {
        let folder = folder(&[("swo.bin", &swo(3)), ("fw.hex", content)]);
        assert_eq!(
            run_in(folder.path(), "insns swo.bin --core cortex-m33 --hex fw.hex --format addr", 0).0,
            ROUND.repeat(3)
        );
        assert!(run_in(folder.path(), "insns swo.bin --core cortex-m33 --elf fw.hex", 1).1.contains("--hex"));
    }
}

#[test]
fn damaged_intel_hex_is_refused_with_its_line() {
    let cases = [
        (CODE_AS_HEX.replace("704743", "704744"), "is damaged in line 3"),
        (CODE_AS_HEX.replace(":00000001FF", ":0100050000FA"), "two contents for 0x8000005, one in line 4"),
        ("hello".into(), "no Intel HEX data record"),
    ];
    for (content, problem) in cases {
        let folder = folder(&[("swo.bin", &swo(3)), ("fw.hex", content.as_bytes())]);
        let messages = run_in(folder.path(), "insns swo.bin --core cortex-m33 --hex fw.hex", 1).1;
        assert!(messages.contains(problem), "{messages}");
    }
}

#[test]
fn the_wrong_code_is_an_error_and_lists_nothing() {
    let folder = folder(&[("swo.bin", &swo(40)), ("other.hex", b":020000040800F2\n:04000000704770478E\n")]);
    let options = "swo.bin --core cortex-m33 --hex other.hex";
    for command in ["insns", "profile", "calls", "stats", "edges"] {
        let (listing, messages) = run_in(folder.path(), &format!("{command} {options}"), 1);
        assert!(
            listing.is_empty() && messages.contains("most of the trace does not fit other.hex"),
            "{messages}"
        );
    }
    for command in ["insns --allow-mismatch", "info", "packets", "console"] {
        assert_ne!(run_in(folder.path(), &format!("{command} {options}"), 0).0, "");
    }
}
