//! What holds for any trace of any protocol, sound or damaged.

use unspool_coresight::{Config, Decoder, PacketReader, Packets};
use unspool_flow::{Cache, Chunk, Depth, Image, Sink, Tally};

use crate::support::{Entry, Log, Threaded, at_depth, decode, decode_into};

fn pieces<'a>(trace: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = trace;
    sizes.iter().cycle().map_while(move |&size| {
        let piece = rest.split_off(..size.min(rest.len()))?;
        (!piece.is_empty()).then_some(piece)
    })
}

/// A cache of `limit` bytes gives what the plain walker does, in order, without time and counted. Gives that cache.
pub(crate) fn check_cache(trace: &[u8], config: &Config, image: &Image, limit: usize) -> Cache {
    let (mut cache, mut code, mut log) = (Cache::with_limit(limit), Threaded(image.clone()), Log::default());
    decode_into(trace, config, &mut cache, &mut code, &mut log);
    assert_eq!(log, decode(trace, config, image));

    // The sink wants time only in the second half, where it finds the sum of the cycles in the first.
    let [untimed, plain] = [Depth::Flow, Depth::PlainFlow].map(|depth| {
        let (mut decoder, mut log) = (Decoder::new(at_depth(config, depth)), Log::default());
        let (first, second) = trace.split_at(trace.len() / 2);
        for (half, ignores_time) in [(first, true), (second, false)] {
            log.ignores_time = ignores_time;
            decoder.push(half, &mut cache, &mut code, &mut log);
        }
        decoder.finish(&mut cache, &mut code, &mut log);
        log
    });
    assert_eq!(untimed, plain);

    let [counted, plain] = [Depth::Flow, Depth::PlainFlow].map(|depth| {
        let mut tally = Tally::new();
        decode_into(trace, &at_depth(config, depth), &mut cache, &mut code, &mut tally);
        tally.edges()
    });
    assert_eq!(counted, plain);
    cache
}

/// Pieces of these sizes, and a sink with `room` for so many entries at a time, change no packet and no result.
pub(crate) fn check_pieces(trace: &[u8], config: &Config, image: &Image, sizes: &[usize], room: usize) {
    let (mut reader, mut packets) = (PacketReader::new(config), Vec::new());
    pieces(trace, sizes).for_each(|piece| reader.push(piece, |packet| packets.push(packet)));
    reader.finish(|packet| packets.push(packet));
    let end = packets.iter().try_fold(0, |end, packet| (packet.offset == end).then_some(end + packet.len));
    assert_eq!(end, Some(trace.len() as u64));
    assert_eq!(packets, Packets::new(config, trace).collect::<Vec<_>>());

    let (mut cache, mut code, mut log) = (Cache::new(), Threaded(image.clone()), Log::default());
    let mut decoder = Decoder::new(config.clone());
    for mut piece in pieces(trace, sizes) {
        while !piece.is_empty() {
            log.limit = Some(log.entries.len() + room);
            piece = &piece[decoder.push(piece, &mut cache, &mut code, &mut log)..];
            assert!(piece.is_empty() || log.is_full());
        }
    }
    decoder.finish(&mut cache, &mut code, &mut log);
    assert_eq!(log.entries, decode(trace, config, image).entries);
}

/// Chunks of at least `spacing` bytes together give what one pass does.
pub(crate) fn check_chunks(trace: &[u8], config: &Config, image: &Image, spacing: usize) {
    let next = |&start: &usize| {
        Some(start + spacing + config.find_chunk(trace.get(start + spacing..)?, 0)?.offset as usize)
    };
    let starts: Vec<usize> = std::iter::successors(Some(0), next).collect();
    let (mut cache, mut code, mut log) = (Cache::new(), Threaded(image.clone()), Log::default());
    for (index, &start) in starts.iter().enumerate() {
        let end = starts.get(index + 1).map(|&end| Chunk::new(end as u64, None));
        let mut decoder = Decoder::for_chunk(config.clone(), start as u64, end);
        let taken = decoder.push(&trace[start..], &mut cache, &mut code, &mut log);
        assert!(decoder.is_done() || start + taken == trace.len());
        decoder.finish(&mut cache, &mut code, &mut log);
    }
    let (chunked, whole) = (log.entries, decode(trace, config, image).entries);
    let differ = |pair: (&Entry, &Entry)| match pair {
        // Each chunk counts cycles from 0, and knows no timestamp that the trace does not restate.
        (Entry::Time(part), Entry::Time(whole)) => part.ticks.is_some() && part.ticks != whole.ticks,
        (&Entry::Gap(mut part), Entry::Gap(whole)) => {
            part.time = part.time.or(whole.time);
            part != *whole
        }
        (part, whole) => part != whole,
    };
    let first_difference = chunked.iter().zip(&whole).position(differ);
    assert_eq!(first_difference.map(|at| (&chunked[at], &whole[at])), None);
    assert_eq!(chunked.len(), whole.len());
}
