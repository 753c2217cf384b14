//! The first half of the fast walker: it reduces the commonest packets to [`Tokens`].
//!
//! The plain algorithm parses each packet, and branches on its kind. Kinds come in no order that a processor could
//! predict. So each round here takes some short TNTs and the packet after them, and does the same work whatever they are.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod forms;
mod reader;
mod short_tnts;
mod timings;

use unspool_flow::engine::Tokens;

use self::forms::FORMS;
use self::reader::{Reader, Round, Stop};
use self::short_tnts::ShortTnts;
use self::timings::TimingPacket;
pub(crate) use self::timings::Timings;
use crate::packet::{EXTENDED, LONG_TNT};

/// The most that [`Request::bytes`] may be.
pub(crate) const MAX_BYTES: usize = 768;
/// How far past that it looks for a good place to end.
const OVERRUN: usize = 96;
const MOST_READ: usize = MAX_BYTES + OVERRUN + size_of::<Round>();
/// Each timing packet has a byte at least.
const MAX_TIMINGS: usize = MOST_READ.next_power_of_two();
// A byte has six outcomes at most, and a TIP.PGD with a TIP.PGE has four bytes.
const _: () = assert!(6 * MOST_READ < Tokens::MAX_OUTCOMES && MOST_READ / 2 < Tokens::MAX_TARGETS);

/// What to make tokens of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    /// About how many bytes.
    pub(crate) bytes: usize,
    pub(crate) last_ip: u64,
    /// The next instruction.
    pub(crate) address: u64,
    /// Whether to list the timing packets.
    pub(crate) is_timed: bool,
    /// Whether to note which TNT each TIP can be deferred behind (SDM, "Deferred TIPs").
    pub(crate) may_defer: bool,
    /// Whether to take a TIP.PGD, and the TIP.PGE after it.
    pub(crate) takes_disables: bool,
    /// Whether a TIP.PGD with no address can belong to a direct branch, which only the plain walker knows of.
    pub(crate) exits_by_filter: bool,
}

/// Where the tokens end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    /// How many bytes they stand for.
    pub(crate) len: usize,
    pub(crate) last_ip: u64,
    /// Whether the last is a TIP.PGD.
    pub(crate) is_disabled: bool,
    /// Whether the next packet is for the plain walker.
    pub(crate) is_final: bool,
}

#[derive(Debug)]
pub(crate) struct Tokeniser {
    tokens: Box<Tokens>,
    timings: [TimingPacket; MAX_TIMINGS],
    timing_count: usize,
}

/// Whether the packet that `bytes` start with may make a token, or is one that is passed over.
#[inline]
pub(crate) fn can_start(bytes: &[u8]) -> bool {
    match bytes.first_chunk::<{ size_of::<Round>() }>() {
        Some([EXTENDED, opcode, ..]) => *opcode == LONG_TNT,
        Some([header, ..]) => !FORMS[usize::from(*header)].is_rare,
        None => false,
    }
}

/// Does what [`ShortTnts::at`] does.
trait Scan: Fn(u64) -> ShortTnts + Copy {}

impl<F: Fn(u64) -> ShortTnts + Copy> Scan for F {}

/// Tells the compiler that the branch that calls this is rarely taken.
#[cold]
fn unlikely() {}

impl Default for Tokeniser {
    fn default() -> Tokeniser {
        Tokeniser { tokens: Tokens::new(), timings: [TimingPacket::default(); MAX_TIMINGS], timing_count: 0 }
    }
}

impl Tokeniser {
    /// Replaces the tokens by those that `bytes` start with.
    pub(crate) fn read(&mut self, bytes: &[u8], request: Request) -> End {
        #[cfg(target_arch = "x86_64")]
        if let Some(end) = avx2::read(self, bytes, request) {
            return end;
        }
        self.read_portably(bytes, request)
    }

    fn read_portably(&mut self, bytes: &[u8], request: Request) -> End {
        self.read_with(bytes, request, ShortTnts::at)
    }

    /// The tokens, and the timing packets among them if those were asked for. `bytes` are those that were read.
    pub(crate) fn parts<'a>(&'a mut self, bytes: &'a [u8]) -> (&'a mut Tokens, Timings<'a>) {
        (&mut self.tokens, Timings { packets: &self.timings[..self.timing_count], bytes })
    }

    #[inline(always)]
    fn read_with(&mut self, bytes: &[u8], request: Request, scan: impl Scan) -> End {
        match (request.is_timed, request.may_defer) {
            (false, false) => self.rounds::<false, false>(bytes, &request, scan),
            (true, false) => self.rounds::<true, false>(bytes, &request, scan),
            (_, true) => self.rounds::<true, true>(bytes, &request, scan),
        }
    }

    #[inline(always)]
    fn rounds<const TIMED: bool, const DEFERS: bool>(
        &mut self,
        bytes: &[u8],
        request: &Request,
        scan: impl Scan,
    ) -> End {
        let limit = request.bytes + OVERRUN;
        let mut reader = Reader::<TIMED, DEFERS> {
            bytes: &bytes[..bytes.len().min(limit + size_of::<Round>())],
            request,
            at: 0,
            last_ip: request.last_ip,
            writer: self.tokens.write(request.address),
            before_tnt: 0,
            timings: &mut self.timings,
            timing_count: 0,
        };
        let Err(stop) = reader.read(scan);
        let Reader { at, last_ip, writer, timing_count, .. } = reader;
        writer.finish();
        self.timing_count = if request.is_timed { timing_count } else { 0 };
        let is_final = stop != Stop::Enough && (stop != Stop::NoBytes || at < limit);
        End { len: at, last_ip, is_disabled: stop == Stop::Disabled, is_final }
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Mostly the packets that make tokens, and some of any other bytes.
    fn trace() -> impl Strategy<Value = Vec<u8>> {
        let packet = prop_oneof![
            8 => (2..128_u8).prop_map(|outcomes| vec![outcomes << 1]),
            2 => (0..20_usize).prop_map(|count| vec![0; count]),
            4 => (prop::sample::select(vec![0x2d, 0x4d, 0x6d, 0x21, 0x31]), any::<[u8; 6]>())
                .prop_map(|(header, address)| [&[header], &address[..2 * usize::from(header >> 5)]].concat()),
            2 => any::<[u8; 2]>().prop_map(|[first, second]| vec![first | 7, second & !1]),
            1 => any::<[u8; 6]>().prop_map(|outcomes| [&[EXTENDED, LONG_TNT], &outcomes[..]].concat()),
            1 => any::<u8>().prop_map(|byte| vec![byte]),
        ];
        prop::collection::vec(packet, 0..200).prop_map(|packets| packets.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// On a processor with no AVX2, both are the portable tokeniser.
        #[test]
        fn vector_code_gives_what_portable_code_does(trace in trace(), options: [bool; 3], bytes in 1..MAX_BYTES) {
            let [is_timed, may_defer, takes_disables] = options;
            let request =
                Request { bytes, last_ip: 1 << 40, address: 0, is_timed, may_defer, takes_disables, exits_by_filter: false };
            let (mut chosen, mut portable) = (Tokeniser::default(), Tokeniser::default());
            for start in (0..trace.len()).step_by(5) {
                let trace = &trace[start..];
                prop_assert_eq!(chosen.read(trace, request), portable.read_portably(trace, request));
                let [(chosen, chosen_timings), (portable, portable_timings)] = [chosen.parts(trace), portable.parts(trace)];
                prop_assert_eq!(format!("{chosen:?}"), format!("{portable:?}"));
                prop_assert_eq!(chosen_timings.packets, portable_timings.packets);
            }
        }
    }
}
