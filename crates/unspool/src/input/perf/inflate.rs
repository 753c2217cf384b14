//! The records that `perf record -z` compressed.

use std::fs::File;
use std::io::{self, Write};

use zstd::stream::raw::{Decoder, Operation};

use super::{Error, Warning};
use crate::bytes::Bytes;

/// Real records shrink to a tenth or so. These bounds stop a file that was made to fill the disk.
const MAX_RATIO: u64 = 1000;
const MAX_SIZE: u64 = 16 << 30;
const MIN_ALLOWANCE: u64 = 16 << 20;

/// Decompresses the parts, which form one zstd stream, into a temporary file. Damage ends the result early.
pub(super) fn inflate(parts: &[&[u8]]) -> Result<(Bytes, Option<Warning>), Error> {
    let (bytes, problem) = Bytes::spool(|file| write_inflated(parts, file)).map_err(Error::Inflate)?;
    Ok((bytes, problem.map(Warning::Compression)))
}

fn write_inflated(parts: &[&[u8]], file: &mut File) -> io::Result<Option<String>> {
    let compressed: u64 = parts.iter().map(|part| part.len() as u64).sum();
    let limit = compressed.saturating_mul(MAX_RATIO).clamp(MIN_ALLOWANCE, MAX_SIZE);
    let (mut decoder, mut buffer, mut total) = (Decoder::new()?, vec![0; 1 << 17], 0);
    for mut part in parts.iter().copied() {
        loop {
            let status = match decoder.run_on_buffers(part, &mut buffer) {
                Ok(status) => status,
                Err(error) => return Ok(Some(error.to_string())),
            };
            file.write_all(&buffer[..status.bytes_written])?;
            part = &part[status.bytes_read..];
            total += status.bytes_written as u64;
            if total > limit {
                return Ok(Some(format!("they expand past the limit of {} MiB", limit >> 20)));
            }
            if part.is_empty() && status.bytes_written < buffer.len() {
                break;
            }
        }
    }
    Ok(None)
}
