//! Code from bytes that the caller maps.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Code, CodeId, Context, Place};

/// One address space, in which a later mapping hides what it overlaps. Clones share the bytes.
#[derive(Clone)]
pub struct Image {
    id: CodeId,
    /// Disjoint, by first address.
    sections: BTreeMap<u64, Section>,
}

#[derive(Clone)]
struct Section {
    bytes: Arc<dyn AsRef<[u8]> + Send + Sync>,
    part: Range<usize>,
}

impl Image {
    /// An image with no code.
    pub fn new() -> Image {
        Image { id: CodeId::unique(), sections: BTreeMap::new() }
    }

    /// Maps `bytes` at `address`. What would lie past the end of the address space is left out.
    pub fn map(&mut self, address: u64, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> &mut Image {
        let end = address.saturating_add(bytes.as_ref().len() as u64);
        self.unmap(address..end);
        if end > address {
            self.sections
                .insert(address, Section { bytes: Arc::new(bytes), part: 0..(end - address) as usize });
        }
        self
    }

    /// Removes the code in a range of addresses.
    pub fn unmap(&mut self, range: Range<u64>) -> &mut Image {
        if !range.is_empty() {
            self.id = CodeId::unique();
            self.split_at(range.start);
            self.split_at(range.end);
            while let Some((&start, _)) = self.sections.range(range.clone()).next() {
                self.sections.remove(&start);
            }
        }
        self
    }

    fn split_at(&mut self, address: u64) {
        if let Some((start, section)) = self.sections.range_mut(..address).next_back()
            && address - start < section.part.len() as u64
        {
            let middle = section.part.start + (address - start) as usize;
            let rest = Section { bytes: section.bytes.clone(), part: middle..section.part.end };
            section.part.end = middle;
            self.sections.insert(address, rest);
        }
    }

    /// The bytes from `address` to the end of their mapping.
    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (start, section) = self.sections.range(..=address).next_back()?;
        let bytes = (*section.bytes).as_ref().get(section.part.clone())?;
        bytes.get(usize::try_from(address - start).ok()?..).filter(|rest| !rest.is_empty())
    }

    fn copy(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < buffer.len()
            && let Some(bytes) = self.bytes_at(address + filled as u64)
        {
            let count = bytes.len().min(buffer.len() - filled);
            buffer[filled..][..count].copy_from_slice(&bytes[..count]);
            filled += count;
        }
        filled
    }
}

impl Default for Image {
    fn default() -> Image {
        Image::new()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.sections.iter().map(|(&start, section)| start..start + section.part.len() as u64);
        f.debug_list().entries(ranges).finish()
    }
}

impl Code for Image {
    fn id(&self) -> CodeId {
        self.id
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        self.copy(address, buffer)
    }

    fn is_fixed(&self) -> bool {
        true
    }
}

/// Several images, chosen by the page tables and the virtual machine that the trace names.
#[derive(Clone, Debug)]
pub struct AddressSpaces {
    id: CodeId,
    shared: Image,
    spaces: Vec<AddressSpace>,
    current: Option<usize>,
}

#[derive(Clone, Debug)]
struct AddressSpace {
    page_table: Option<u64>,
    virtual_machine: Option<u64>,
    image: Image,
}

impl AddressSpaces {
    /// Spaces that all see `shared`, such as a kernel, wherever they have no code of their own.
    pub fn new(shared: Image) -> AddressSpaces {
        AddressSpaces { id: CodeId::unique(), shared, spaces: Vec::new(), current: None }
    }

    /// Adds a space. `None` matches any value, and of several spaces that match the last one counts.
    pub fn add(&mut self, page_table: Option<u64>, virtual_machine: Option<u64>, image: Image) -> &mut Self {
        self.id = CodeId::unique();
        self.spaces.push(AddressSpace { page_table, virtual_machine, image });
        self
    }
}

impl Code for AddressSpaces {
    fn id(&self) -> CodeId {
        self.id.with_version(self.current.map_or(0, |index| index as u64 + 1))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(own) = self.current.map(|index| &self.spaces[index].image) else {
            return self.shared.copy(address, buffer);
        };
        match own.copy(address, buffer) {
            0 => {
                let next_own = own.sections.range(address..).next().map_or(u64::MAX, |(&start, _)| start);
                let room = (next_own - address).min(buffer.len() as u64) as usize;
                self.shared.copy(address, &mut buffer[..room])
            }
            count => count,
        }
    }

    fn locate(&mut self, place: &Place) -> Context {
        let fits = |wanted: Option<u64>, found| wanted.is_none() || wanted == found;
        self.current = self.spaces.iter().rposition(|space| {
            fits(space.page_table, place.page_table) && fits(space.virtual_machine, place.virtual_machine)
        });
        Context::default()
    }
}
