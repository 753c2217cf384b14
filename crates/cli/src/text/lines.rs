//! Listings with lines for each block, which are made once for each distinct block.

use foldhash::HashMap;
use unspool::flow::{BlockMemo, Path, Time};
use unspool::{Block, Event, Gap, Listing, Sink, Stream, Thread};

use super::origin::Origin;

/// The most blocks whose text is kept for when they come outside a cached path.
const MOST_LONE_BLOCKS: usize = 1 << 15;

/// What a [`LineListing`] prints. Each line ends with a newline, and gets its [`Origin`] from the listing.
#[allow(unused_variables)]
pub(crate) trait Lines: Send {
    /// Whether a block can have more than one line.
    const MANY_PER_BLOCK: bool;

    fn block(&mut self, block: &Block, out: &mut Vec<u8>);

    fn event(&mut self, event: &Event, out: &mut Vec<u8>) {}

    fn gap(&mut self, gap: &Gap, out: &mut Vec<u8>) {}
}

pub(crate) struct LineListing<'a, L> {
    lines: L,
    /// `None` for bare lines.
    origin: Option<Origin<'a>>,
    /// The text of the blocks of cached paths.
    in_paths: BlockMemo<Box<[u8]>>,
    /// The text of the blocks that came by themselves.
    lone: HashMap<Block, Box<[u8]>>,
    scratch: Vec<u8>,
    out: Vec<u8>,
}

impl<'a, L: Lines> LineListing<'a, L> {
    pub(crate) fn new(lines: L, origin: Option<Origin<'a>>) -> Self {
        LineListing {
            lines,
            origin,
            in_paths: BlockMemo::new(),
            lone: HashMap::default(),
            scratch: Vec::new(),
            out: Vec::new(),
        }
    }

    /// Appends lines that are not worth keeping.
    fn write_uncached(&mut self, write: impl FnOnce(&mut L, &mut Vec<u8>)) {
        self.scratch.clear();
        write(&mut self.lines, &mut self.scratch);
        append::<L>(&mut self.out, &mut self.origin, &self.scratch);
    }
}

fn text_of(block: &Block, lines: &mut impl Lines, scratch: &mut Vec<u8>) -> Box<[u8]> {
    scratch.clear();
    lines.block(block, scratch);
    scratch.as_slice().into()
}

#[inline]
fn append<L: Lines>(out: &mut Vec<u8>, origin: &mut Option<Origin<'_>>, text: &[u8]) {
    if text.is_empty() {
        return;
    }
    let Some(origin) = origin else {
        return out.extend_from_slice(text);
    };
    let mut line = |line| {
        out.extend_from_slice(origin.text());
        out.extend_from_slice(line);
    };
    if L::MANY_PER_BLOCK { text.split_inclusive(|&byte| byte == b'\n').for_each(line) } else { line(text) }
}

impl<L: Lines> Sink for LineListing<'_, L> {
    fn block(&mut self, block: &Block) {
        if self.lone.len() == MOST_LONE_BLOCKS {
            self.lone.clear();
        }
        let text =
            self.lone.entry(*block).or_insert_with(|| text_of(block, &mut self.lines, &mut self.scratch));
        append::<L>(&mut self.out, &mut self.origin, text);
    }

    fn path(&mut self, path: &Path<'_>) {
        let LineListing { lines, origin, in_paths, scratch, out, .. } = self;
        in_paths.for_each(
            path,
            |block| text_of(block, lines, scratch),
            |text| append::<L>(out, origin, text),
        );
    }

    fn event(&mut self, event: &Event) {
        self.write_uncached(|lines, out| lines.event(event, out));
    }

    fn gap(&mut self, gap: &Gap) {
        self.write_uncached(|lines, out| lines.gap(gap, out));
    }

    fn thread(&mut self, thread: Option<Thread>) {
        if let Some(origin) = &mut self.origin {
            origin.set_thread(thread);
        }
    }

    fn wants_time(&self) -> bool {
        self.origin.is_some()
    }

    fn time(&mut self, time: Time) {
        if let Some(origin) = &mut self.origin {
            origin.set_time(time.ticks);
        }
    }

    fn can_skip_to(&self, _: Time) -> bool {
        true
    }
}

impl<L: Lines> Listing for LineListing<'_, L> {
    type Item = u8;

    fn items(&mut self) -> &mut Vec<u8> {
        &mut self.out
    }

    fn start(&mut self, stream: &Stream) {
        if let Some(origin) = &mut self.origin {
            origin.set_stream(stream);
        }
    }
}
