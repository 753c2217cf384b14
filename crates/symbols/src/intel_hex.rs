//! Firmware images in Intel HEX.

use std::ops::Range;
use std::path::Path;

use ihex::Record;

use crate::binary::{Binary, Code, Extent};
use crate::missing::{Found, Missing};
use crate::problem::Problem;
use crate::text;

/// Each becomes a mapping. Real images have a few.
const MOST_RANGES: usize = 4096;

impl Binary {
    /// Opens an Intel HEX file. Positions are addresses, of which [`Binary::ranges`] have bytes. There are no names.
    pub fn open_hex(path: &Path) -> Found {
        let open = |path: &Path| {
            let mut binary = Binary::nameless(path, parse(&text::read(path)?)?);
            binary.is_verified = false;
            Ok(binary)
        };
        Missing::new(path, "give a file such as `objcopy -O ihex` writes").search([path.to_owned()], open)
    }
}

/// Whether the bytes start as an Intel HEX file does.
pub(crate) fn recognises(bytes: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(2048)]);
    records(&text).next().is_some_and(|(_, record)| record.is_ok())
}

/// The records, with their line numbers. Other lines are comments.
fn records(text: &str) -> impl Iterator<Item = (usize, Result<Record, ihex::ReaderError>)> {
    let lines = (1..)
        .zip(text.lines())
        .flat_map(|(number, line)| line.split('\r').map(move |line| (number, line.trim())));
    lines
        .filter(|(_, line)| line.starts_with(':'))
        .map(|(number, line)| (number, Record::from_record_string(line)))
}

fn parse(bytes: &[u8]) -> Result<Code, Problem> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (mut base, mut data, mut pieces) = (0, Vec::new(), Vec::<(u64, usize, Range<usize>)>::new());
    for (line, record) in records(&text) {
        match record.map_err(|error| Problem::unusable(format!("is damaged in line {line}: {error}")))? {
            Record::Data { offset, value } => {
                pieces.push((base + u64::from(offset), line, data.len()..data.len() + value.len()));
                data.extend(value);
            }
            Record::ExtendedSegmentAddress(segment) => base = u64::from(segment) << 4,
            Record::ExtendedLinearAddress(high) => base = u64::from(high) << 16,
            // A boot loader and an application are often joined as they are.
            Record::EndOfFile => base = 0,
            Record::StartSegmentAddress { .. } | Record::StartLinearAddress(_) => {}
        }
    }
    pieces.retain(|(.., range)| !range.is_empty());
    pieces.sort_by_key(|&(address, ..)| address);

    let (mut image, mut extents) = (Vec::with_capacity(data.len()), Vec::<Extent>::new());
    for (address, line, range) in pieces {
        let mut extent = extents
            .pop_if(|last| address <= last.position + last.range.len() as u64)
            .unwrap_or(Extent { position: address, range: image.len()..image.len() });
        let (piece, known) =
            (&data[range], &image[extent.range.start + (address - extent.position) as usize..]);
        let overlap = piece.len().min(known.len());
        if piece[..overlap] != known[..overlap] {
            return Err(Problem::unusable(format!(
                "gives two contents for {address:#x}, one in line {line}"
            )));
        }
        image.extend(&piece[overlap..]);
        extent.range.end = image.len();
        extents.push(extent);
    }
    match extents.len() {
        0 => Err(Problem::unusable("has no Intel HEX data record")),
        1..=MOST_RANGES => Ok(Code::from_extents(image.into(), extents)),
        _ => Err(Problem::unusable(format!("has more than the limit of {MOST_RANGES} separate ranges"))),
    }
}
