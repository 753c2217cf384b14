//! Hashes of flow that do not depend on where code was loaded, or on how the flow is cut into blocks.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use unspool_flow::{Block, CodeId};
use unspool_recording::Recording;

/// A prime. Modulo a power of two, some regular patterns of branches have the same hash for every base.
const MODULUS: u64 = (1 << 61) - 1;
const BASE: u64 = 0x0d6e_8feb_8666_59fd;

/// The tokens of some instructions as the digits of one number, so that the digests of two runs give that of both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Digest {
    hash: u64,
    /// [`BASE`] to the power of `length`.
    power: u64,
    pub(super) length: u64,
}

impl Digest {
    pub(super) const EMPTY: Digest = Digest { hash: 0, power: 1, length: 0 };

    pub(super) fn of(token: u64) -> Digest {
        Digest { hash: token % MODULUS, power: BASE, length: 1 }
    }

    #[inline]
    pub(super) fn then(self, next: Digest) -> Digest {
        Digest {
            hash: reduce(u128::from(self.hash) * u128::from(next.power) + u128::from(next.hash)),
            power: reduce(u128::from(self.power) * u128::from(next.power)),
            length: self.length + next.length,
        }
    }
}

#[inline]
fn reduce(value: u128) -> u64 {
    let sum = (value as u64 & MODULUS) + (value >> 61) as u64;
    if sum >= MODULUS { sum - MODULUS } else { sum }
}

/// Gives instructions their tokens, for one thread.
pub(super) struct Tokens<'a> {
    recording: &'a Recording,
    /// If there are any, only their code is compared.
    binaries: &'a [PathBuf],
    blocks: HashMap<Block, Digest>,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(recording: &'a Recording, binaries: &'a [PathBuf]) -> Tokens<'a> {
        Tokens { recording, binaries, blocks: HashMap::default() }
    }

    /// What an instruction has in common with itself in another process, or in a build in which its function is the
    /// same. It has none if it is not compared.
    pub(super) fn token(&self, code: CodeId, address: u64) -> Option<u64> {
        let hasher = FixedState::default();
        let Some(at) = self.recording.locate(code, address) else {
            return self.binaries.is_empty().then(|| hasher.hash_one(address));
        };
        if !self.binaries.is_empty() && !self.binaries.iter().any(|it| is_named(at.module().name(), it)) {
            return None;
        }
        let own = at.names().and_then(|names| Some((names, names.symbol(at.position())?)));
        Some(match (own, at.symbol()) {
            (Some((names, symbol)), _) => {
                hasher.hash_one((symbol.linkage_name, names.rank(&symbol).unwrap_or(0), symbol.offset))
            }
            (None, Some(symbol)) => hasher.hash_one((symbol.name, symbol.offset)),
            (None, None) => hasher.hash_one(at.position()),
        })
    }

    pub(super) fn digest(&mut self, block: &Block) -> Digest {
        if let Some(&digest) = self.blocks.get(block) {
            return digest;
        }
        let tokens = block.addresses().filter_map(|address| self.token(block.code(), address));
        let digest = tokens.map(Digest::of).fold(Digest::EMPTY, Digest::then);
        self.blocks.insert(*block, digest);
        digest
    }
}

/// Whether a module's path ends in `binary`, which can begin with `./`.
fn is_named(module: &str, binary: &Path) -> bool {
    Path::new(module).ends_with(binary.strip_prefix(".").unwrap_or(binary))
}
