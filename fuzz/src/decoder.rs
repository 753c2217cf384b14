//! What must hold for the decoder of any protocol.

use unspool::flow::{Block, Cache, CacheStatistics, Decoder, Event, Gap, Image, Item, Sink, Tally, Time};

use crate::Settings;

/// Keeps each item with its time.
#[derive(Default)]
struct Log {
    items: Vec<(Item, Time)>,
    now: Time,
    is_timed: bool,
    full_at: Option<usize>,
}

impl Sink for Log {
    fn block(&mut self, block: &Block) {
        self.items.push((Item::Block(*block), self.now));
    }

    fn event(&mut self, event: &Event) {
        self.items.push((Item::Event(*event), self.now));
    }

    fn gap(&mut self, gap: &Gap) {
        self.items.push((Item::Gap(*gap), self.now));
    }

    fn wants_time(&self) -> bool {
        self.is_timed
    }

    fn time(&mut self, time: Time) {
        self.now = time;
    }

    fn is_full(&self) -> bool {
        self.full_at.is_some_and(|limit| self.items.len() >= limit)
    }
}

/// A trace, its code, and the ways in which to decode it.
pub struct Case<'a> {
    /// The trace.
    pub trace: &'a [u8],
    /// Where the code lies.
    pub address: u64,
    image: Image,
    cache: Cache,
    cache_limit: usize,
    is_timed: bool,
    piece: usize,
}

impl<'a> Case<'a> {
    /// The first of the settings, for code at `address`.
    pub fn settings(address: u64) -> Vec<u8> {
        [&address.to_le_bytes()[..], &[0, 1, 20]].concat()
    }

    /// Maps the code, and takes the first of the settings.
    pub fn new(settings: &mut Settings<'_>, code: &[u8], trace: &'a [u8]) -> Case<'a> {
        let (mut image, address) = (Image::new(), settings.long());
        // Copies at both ends of the address space make addresses wrap.
        for address in [0, (code.len() as u64).wrapping_neg(), address] {
            image.map(address, code.to_vec());
        }
        let cache_limit = settings.pick(&[1 << 24, 1 << 24, 4000, 0]);
        Case {
            trace,
            address,
            image,
            cache: Cache::with_limit(cache_limit),
            cache_limit,
            is_timed: settings.flag(),
            piece: usize::from(settings.byte()) + 1,
        }
    }

    /// Pieces of trace, and a sink that keeps filling up, change nothing.
    pub fn check_pieces<D: Decoder + ?Sized>(&mut self, new: impl Fn() -> Box<D>) {
        let (mut decoder, mut log) = (new(), Log { is_timed: self.is_timed, ..Log::default() });
        for mut rest in self.trace.chunks(self.piece) {
            while !rest.is_empty() {
                log.full_at = Some(log.items.len() + 5);
                rest = &rest[decoder.push(rest, &mut self.cache, &mut self.image, &mut log)..];
            }
        }
        decoder.finish(&mut self.cache, &mut self.image, &mut log);
        assert_same(&log.items, &self.log(&mut *new()));
    }

    /// The fast path finds what the plain walker does: cold, warm and counting.
    ///
    /// Not every input reaches the fast path, so this gives the statistics for a caller that knows that it must.
    pub fn check_paths<D: Decoder>(
        &mut self,
        fast: impl Fn() -> D,
        plain: impl Fn() -> D,
    ) -> CacheStatistics {
        let wanted = self.log(&mut plain());
        assert_eq!(self.cache.statistics().total(), 0, "the plain walker took the fast path");
        self.cache = Cache::with_limit(self.cache_limit);
        let cold = self.log(&mut fast());
        let cold_paths = self.cache.statistics().total();
        let warm = self.log(&mut fast());
        let warm_paths = self.cache.statistics().total() - cold_paths;
        assert_eq!(
            cold_paths > 0,
            warm_paths > 0,
            "only one of the cold and the warm run took the fast path"
        );
        assert_same(&cold, &wanted);
        assert_same(&warm, &wanted);
        let [counted, wanted] = [fast(), plain()].map(|mut decoder| {
            let mut tally = Tally::new();
            self.decode(&mut decoder, &mut tally);
            let instructions = tally.blocks().map(|(block, times)| block.instruction_count() as u64 * times);
            (instructions.sum::<u64>(), tally.edges())
        });
        assert_eq!(counted, wanted);
        self.cache.statistics()
    }

    fn log(&mut self, decoder: &mut (impl Decoder + ?Sized)) -> Vec<(Item, Time)> {
        let mut log = Log { is_timed: self.is_timed, ..Log::default() };
        self.decode(decoder, &mut log);
        log.items
    }

    fn decode(&mut self, decoder: &mut (impl Decoder + ?Sized), sink: &mut dyn Sink) {
        assert_eq!(decoder.push(self.trace, &mut self.cache, &mut self.image, sink), self.trace.len());
        decoder.finish(&mut self.cache, &mut self.image, sink);
    }
}

#[track_caller]
fn assert_same(found: &[(Item, Time)], wanted: &[(Item, Time)]) {
    let same = found.iter().zip(wanted).take_while(|(found, wanted)| found == wanted).count();
    assert_eq!(
        found.get(same),
        wanted.get(same),
        "item {same}, after {:x?}",
        &wanted[same.saturating_sub(2)..same]
    );
}
