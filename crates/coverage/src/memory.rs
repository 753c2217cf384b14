//! The caller's code, and which pages of it have been read.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};

use unspool_flow::{Code, CodeId, Instruction};

pub(crate) fn page(address: u64) -> u64 {
    address >> 12
}

#[derive(Debug)]
pub(crate) struct Memory {
    id: CodeId,
    pages: BTreeSet<u64>,
    /// The page of the latest read, which most reads repeat.
    latest: Option<u64>,
}

impl Memory {
    pub(crate) fn new() -> Memory {
        Memory { id: CodeId::unique(), pages: BTreeSet::new(), latest: None }
    }

    pub(crate) fn through<'a>(&'a mut self, read: &'a mut dyn FnMut(u64, &mut [u8]) -> usize) -> Reader<'a> {
        Reader { memory: self, read }
    }

    pub(crate) fn has_read(&self, addresses: impl RangeBounds<u64>) -> bool {
        let first = match addresses.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        self.pages.range(page(first)..).next().is_some_and(|&read| addresses.contains(&first.max(read << 12)))
    }
}

pub(crate) struct Reader<'a> {
    memory: &'a mut Memory,
    read: &'a mut dyn FnMut(u64, &mut [u8]) -> usize,
}

impl Reader<'_> {
    /// An instruction that cannot be read may begin on a page that is there.
    pub(crate) fn first_missing_byte(&mut self, instruction: u64) -> u64 {
        let mut bytes = (0..Instruction::MAX_LEN as u64).map(|index| instruction.wrapping_add(index));
        bytes.find(|&address| (self.read)(address, &mut [0]) == 0).unwrap_or(instruction)
    }
}

impl Code for Reader<'_> {
    fn id(&self) -> CodeId {
        self.memory.id
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        // A source need not look past the page that holds the address.
        let room = buffer.len().min((!address % 4096) as usize + 1);
        let count = (self.read)(address, &mut buffer[..room]).min(room);
        if count > 0 && self.memory.latest.replace(page(address)) != Some(page(address)) {
            self.memory.pages.insert(page(address));
        }
        count
    }

    fn is_fixed(&self) -> bool {
        true
    }
}
