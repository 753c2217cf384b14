//! ITM and STM: packets and writes.

use unspool_coresight::Protocol::{Itm, Stm};
use unspool_coresight::{PacketKind, itm, stm};
use unspool_flow::EventKind;

use super::streams::{Note, SourceTrace, check_each_stream, compare, number, our_name};

/// A name, and the values that go with it.
type Summary = (&'static str, Vec<u64>);

fn summary(packet: PacketKind) -> Option<Summary> {
    let values = match packet {
        PacketKind::Itm(packet) => match packet {
            itm::Packet::Software { port, value, .. } => vec![port.into(), value.into()],
            itm::Packet::Hardware { source, .. } => vec![source.into()],
            itm::Packet::LocalTimestamp { delta, .. } => vec![delta.into()],
            itm::Packet::GlobalTimestampLow { bits, .. } => vec![bits.into()],
            itm::Packet::GlobalTimestampHigh(bits) => vec![bits],
            itm::Packet::Extension { value, .. } => vec![value.into()],
            _ => Vec::new(),
        },
        PacketKind::Stm(packet) => match packet {
            stm::Packet::Data { value, ticks, .. } => [value].into_iter().chain(ticks).collect(),
            stm::Packet::Flag { ticks } => ticks.into_iter().collect(),
            stm::Packet::Master(master) => vec![master.into()],
            _ => Vec::new(),
        },
        _ => return None,
    };
    Some((packet.name(), values))
}

/// The hex numbers in `text`, without those that only say how a value was compressed or what it means.
fn numbers(text: &str) -> Vec<u64> {
    let text = text.split(" ~[").next().unwrap_or(text).split("} [").next().unwrap_or(text);
    text.match_indices("0x").filter_map(|(at, _)| number(&text[at..], "0x", 16)).collect()
}

fn reference_summary(text: &str) -> Option<Summary> {
    const NAMES: &str = "ITM_ASYNC sync,ITM_OVERFLOW overflow,ITM_SWIT software,ITM_DWT hardware,\
        ITM_TS_LOCAL local-timestamp,ITM_GTS_1 global-timestamp-low,ITM_GTS_2 global-timestamp-high,\
        ITM_EXTENSION extension,ITM_BAD bad,ITM_RES bad,ASYNC sync,VERSION version,NULL null,M8 master,C channel,\
        D data,FLAG flag,FREQ frequency,BAD bad,RES bad";
    let text = text.split_once('\t')?.1;
    let name = our_name(text, NAMES)?;
    Some((name, if matches!(name, "bad" | "channel") { Vec::new() } else { numbers(text) }))
}

/// What lies between syncs, but for what follows a bad packet, where decoders find different noise.
fn periods(packets: &[Summary]) -> Vec<&[Summary]> {
    let periods = packets.split(|(name, _)| *name == "sync").skip(1);
    periods.map(|period| period.split(|(name, _)| *name == "bad").next().unwrap_or(period)).collect()
}

#[test]
#[ignore = "needs the corpus and xz"]
fn packets_are_opencsds() {
    check_each_stream(&[Itm, Stm], |stream| {
        let (ours, mut theirs): (Vec<_>, Vec<_>) =
            (stream.packets().filter_map(summary).collect(), Vec::new());
        stream.read_lines("packets.txt.xz", |text| theirs.extend(reference_summary(text)));
        let (ours, theirs) = (periods(&ours), periods(&theirs));
        compare(&[ours.len()], &[theirs.len()])?;
        ours.iter().zip(theirs).try_for_each(|(ours, theirs)| compare(ours, theirs))
    });
}

/// The writes and global times, with the index of the first that follows a sync.
fn writes(stream: &SourceTrace<'_>) -> (Vec<Summary>, Option<usize>) {
    let (mut writes, mut synced, mut local_time) = (Vec::new(), None, 0);
    let is_itm = stream.source.config.protocol == Itm;
    for note in stream.decode().notes {
        writes.push(match note {
            Note::Event(EventKind::SoftwareWrite { channel, value, .. }, _) if is_itm => {
                ("write", vec![channel.into(), value])
            }
            Note::Event(EventKind::SoftwareWrite { master, channel, value, bits, marked }, _) => {
                let values = [master.into(), channel.into()].into_iter().chain((bits > 0).then_some(value));
                (if marked { "marked" } else { "write" }, values.collect())
            }
            Note::Event(EventKind::HardwareWrite { source, value, .. }, _) => {
                ("dwt", vec![source.into(), value.into()])
            }
            // Once local timestamps date the writes, their sum is the time, and global ones are events.
            Note::Timestamp(Some(ticks)) if is_itm && ticks != local_time => ("time", vec![ticks]),
            Note::Event(EventKind::GlobalTimestamp { ticks }, _) => ("time", vec![ticks]),
            Note::Cycles(cycles) => {
                local_time += cycles;
                continue;
            }
            Note::Event(EventKind::Sync, _) => {
                synced.get_or_insert(writes.len());
                continue;
            }
            _ => continue,
        });
    }
    (writes, synced)
}

fn reference_write(text: &str) -> Option<Summary> {
    let kinds = [
        ("ITM_SWIT (", "write"),
        ("ITM_DWT (", "dwt"),
        ("ITM_TS_GLOBAL", "time"),
        ("+Mrk", "marked"),
        ("SWTRACE", "write"),
    ];
    let text = text.split_once("OCSD_GEN_TRC_ELEM_")?.1;
    let (_, name) = kinds.into_iter().find(|(mark, _)| text.contains(mark) && !text.contains("Freq"))?;
    Some((name, numbers(text.split("[ TS=").next()?)))
}

#[test]
#[ignore = "needs the corpus and xz"]
fn writes_are_opencsds_and_go_on_where_it_stops() {
    check_each_stream(&[Itm, Stm], |stream| {
        let mut theirs = Vec::new();
        stream.read_lines("decode.txt.xz", |text| theirs.extend(reference_write(text)));
        let (all, synced) = writes(stream);
        let mut ours = &all[synced.unwrap_or(all.len())..];
        if stream.source.config.protocol == Itm && (stream.capture.stopped_early() || theirs.is_empty()) {
            // No packet has more than seven bytes, and fewer than every other one is a timestamp.
            if all.len() < stream.bytes.len() / 14 {
                return Err(format!("only {} writes in {} bytes", all.len(), stream.bytes.len()));
            }
            ours = &ours[..theirs.len().min(ours.len())];
        }
        compare(ours, &theirs)
    });
}
