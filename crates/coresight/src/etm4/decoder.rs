//! From packets to elements, and through speculation.

use unspool_flow::engine::Workspace;
use unspool_flow::{EventKind, GapCause, TransactionStep};

use super::batches::FlowPackets;
use super::element::Element;
use super::features::Features;
use super::flow::Flow;
use super::header::ATOM;
use super::parser::is_short_sync;
use super::speculation::{Overrun, Speculation};
use super::tokeniser::Tokeniser;
use super::{Atoms, ExceptionAddress, Packet, Parser};
use crate::Config;
use crate::packet_loop::PacketDecoder;
use crate::parse::Parsed;
use crate::walker::{ChunkRange, Followed, Inference, Token, Walker};

const NO_ADDRESS: GapCause = GapCause::MisplacedPacket("an exception or Q packet without its address");
const OVERRUN: GapCause =
    GapCause::MisplacedPacket("a commit or cancel of more than was speculated, as when TRCIDR8 is wrong");

pub(crate) struct Decoder {
    features: Features,
    parser: Parser,
    /// Whether a trace info packet has come since trace was last lost.
    synced: bool,
    /// Where zeros began in the midst of the trace. They are only padding if nothing else follows.
    zeros_from: Option<u64>,
    /// An element whose address is in a packet to come.
    unfinished: Option<(u64, Element)>,
    speculation: Speculation,
    /// Whether a packet has committed or withdrawn anything since the last sync point.
    has_resolved: bool,
    tokens: Vec<Token>,
    flow: Flow,
}

impl Decoder {
    pub(crate) fn new(config: &Config, range: ChunkRange) -> Decoder {
        let features = Features::new(config);
        Decoder {
            features,
            parser: Parser::new(config),
            synced: false,
            zeros_from: None,
            unfinished: None,
            speculation: Speculation::new(features.max_speculation),
            has_resolved: false,
            tokens: Vec::new(),
            flow: Flow::new(config, features, range),
        }
    }

    /// Gives the fast walker Atom and Address packets, and returns how many of `bytes`, which lie at `start`, that was.
    fn follow(&mut self, bytes: &[u8], start: u64, workspace: &mut Workspace<'_>) -> usize {
        let walker = &mut self.flow.walker;
        let mut batches = FlowPackets::new(bytes, self.parser.retained.addresses, walker.foreign_bits());
        let followed = walker.follow(&mut batches, workspace);
        self.parser.retained.addresses = batches.addresses;
        match followed {
            Followed::All => batches.start,
            Followed::AllBut(0) => batches.locate_atoms(0).0,
            Followed::AllBut(left) => {
                let (position, done) = batches.locate_atoms(left);
                walker.offset = start + position as u64;
                let rest = Atoms::of_header(bytes[position]).iter().skip(done as usize);
                rest.for_each(|taken| walker.atom(taken, workspace));
                position + 1
            }
        }
    }

    /// The same through tokens, for a core that speculates or counts cycles.
    #[inline(never)]
    fn tokenise_and_follow(&mut self, bytes: &[u8], start: u64, workspace: &mut Workspace<'_>) -> usize {
        let (walker, tokens) = (&mut self.flow.walker, &mut self.tokens);
        let foreign_bits = walker.foreign_bits();
        let Some(depth) = self.speculation.lend(tokens, foreign_bits) else { return 0 };
        let untimed_cycles = (!workspace.sink.wants_time()).then_some(0);
        let mut tokeniser = Tokeniser {
            features: &self.features,
            tokens,
            depth,
            foreign_bits,
            untimed_cycles,
            has_resolved: false,
        };
        let len = tokeniser.read(bytes, start, &mut self.parser.retained);
        self.has_resolved |= tokeniser.has_resolved;
        let committed = tokeniser.split_committed();
        if let Some(cycles) = tokeniser.untimed_cycles {
            walker.cycles(cycles, workspace);
        }
        walker.take_tokens(&tokens[..committed], Inference::AtNextAtom, workspace);
        self.speculation.take_back(&tokens[committed..]);
        len
    }

    #[inline]
    fn expects_flow(&self) -> bool {
        self.synced && self.parser.is_aligned() && self.unfinished.is_none() && self.flow.is_settled()
    }

    fn apply(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        self.has_resolved |= packet.resolves_speculation();
        if self.unfinished.is_some() && self.finish_element(packet, workspace) {
            return;
        }
        let element = match packet {
            Packet::Bad(_) => return self.lose(GapCause::BadPacket, offset, workspace),
            Packet::Overflow => {
                self.desync(offset, workspace);
                return self.flow.walker.overflow(workspace);
            }
            Packet::TraceInfo { speculation, .. } => {
                self.synced = true;
                self.has_resolved = false;
                self.speculation.set_depth(speculation);
                self.apply_committed(workspace);
                Element::Sync
            }
            Packet::Event(sources) => Element::Event(EventKind::Trigger { sources }),
            _ if !self.synced => return,
            Packet::Atoms(atoms) => return self.atoms(atoms, offset, workspace),
            Packet::DataSync { numbered: false, value } => {
                return self.atoms(Atoms::new((1 << value) - 1, value.into()), offset, workspace);
            }
            Packet::Commit(count) => return self.commit(count, offset, workspace),
            Packet::CycleCount { cycles, commit } => {
                self.commit(commit, offset, workspace);
                if let Some(cycles) = cycles {
                    self.flow.walker.cycles(cycles.into(), workspace);
                }
                return;
            }
            Packet::Cancel { atoms, count, mispredict } => {
                self.atoms(atoms, offset, workspace);
                let cancelled = self.speculation.cancel(count);
                let turned = if mispredict { self.speculation.mispredict() } else { Ok(()) };
                return self.resolved(cancelled.and(turned), offset, workspace);
            }
            Packet::Discard => {
                self.speculation.discard();
                Element::TraceOn
            }
            Packet::Exception { number, address, .. } => {
                let at_target = address == ExceptionAddress::FollowsAsTarget;
                let exception = Element::Exception { number, return_to: None, at_target, context: None };
                if address != ExceptionAddress::Unknown {
                    self.unfinished = Some((offset, exception));
                    return;
                }
                exception
            }
            Packet::Q { count, address: to } => {
                let q = Element::Q { count, to, context: None };
                if to.is_none() {
                    self.unfinished = Some((offset, q));
                    return;
                }
                q
            }
            Packet::Address(address, context) => Element::Address(address.target(len), context),
            Packet::Context(context) => Element::Context(context),
            Packet::SourceAddress(address) => Element::SourceAddress(address),
            Packet::TraceOn => Element::TraceOn,
            Packet::ExceptionReturn => Element::ExceptionReturn,
            Packet::FunctionReturn => Element::FunctionReturn,
            Packet::TransactionStart => Element::Transaction(TransactionStep::Begin),
            Packet::TransactionCommit => Element::Transaction(TransactionStep::Commit),
            Packet::TransactionFailure => Element::Transaction(TransactionStep::Abort),
            Packet::Timestamp { ticks, .. } => Element::Timestamp(ticks),
            Packet::Instrumentation { exception_level, value } => {
                Element::Event(EventKind::Instrumentation { exception_level, value })
            }
            Packet::Sync
            | Packet::Ignore
            | Packet::TimestampMarker
            | Packet::DataSync { .. }
            | Packet::ConditionalInstruction { .. }
            | Packet::ConditionalResult { .. }
            | Packet::ConditionalFlush => return,
        };
        self.element(offset, element, workspace);
    }

    /// Gives the unfinished element what `packet` has for it, and says whether that used the packet up.
    fn finish_element(&mut self, packet: Packet, workspace: &mut Workspace<'_>) -> bool {
        let Some((offset, element)) = &mut self.unfinished else { return false };
        let (Element::Exception { return_to: address, context, .. }
        | Element::Q { to: address, context, .. }) = element
        else {
            return false;
        };
        match packet {
            Packet::Address(given, with) => {
                *address = Some(given);
                *context = with.or(*context);
            }
            Packet::Context(given) => {
                *context = Some(given);
                return true;
            }
            // These say nothing of flow, or break it anyway.
            Packet::Ignore
            | Packet::Timestamp { .. }
            | Packet::TimestampMarker
            | Packet::Event(_)
            | Packet::CycleCount { commit: 0, .. }
            | Packet::Overflow
            | Packet::Bad(_) => return false,
            _ => {}
        }
        let (offset, complete, element) = (*offset, address.is_some(), *element);
        self.unfinished = None;
        if !complete && matches!(element, Element::Exception { .. }) {
            self.flow.walker.offset = offset;
            self.flow.walker.lose(NO_ADDRESS, workspace);
        }
        self.element(offset, element, workspace);
        complete
    }

    fn atoms(&mut self, atoms: Atoms, offset: u64, workspace: &mut Workspace<'_>) {
        atoms.iter().for_each(|taken| self.element(offset, Element::Atom(taken), workspace));
    }

    #[inline]
    fn element(&mut self, offset: u64, element: Element, workspace: &mut Workspace<'_>) {
        if self.features.max_speculation == 0 {
            return self.flow.apply(offset, element, workspace);
        }
        self.speculation.push(offset, element, element.is_p0(&self.features));
        self.apply_committed(workspace);
    }

    fn commit(&mut self, count: u32, offset: u64, workspace: &mut Workspace<'_>) {
        // A core that does not speculate may still say that it commits.
        if self.features.max_speculation > 0 {
            let committed = self.speculation.commit(count);
            self.resolved(committed, offset, workspace);
        }
    }

    fn resolved(&mut self, result: Result<(), Overrun>, offset: u64, workspace: &mut Workspace<'_>) {
        self.apply_committed(workspace);
        if result.is_err() {
            self.lose(OVERRUN, offset, workspace);
        }
    }

    fn apply_committed(&mut self, workspace: &mut Workspace<'_>) {
        while let Some((offset, element)) = self.speculation.take_committed() {
            self.flow.apply(offset, element, workspace);
        }
    }

    /// Drops all that depends on the trace going on unbroken after `offset`.
    fn desync(&mut self, offset: u64, workspace: &mut Workspace<'_>) {
        self.synced = false;
        self.unfinished = None;
        self.zeros_from = None;
        self.speculation.discard();
        self.apply_committed(workspace);
        self.flow.forget();
        self.flow.walker.offset = offset;
    }

    fn lose(&mut self, cause: GapCause, offset: u64, workspace: &mut Workspace<'_>) {
        self.desync(offset, workspace);
        self.flow.walker.lose(cause, workspace);
    }
}

impl PacketDecoder for Decoder {
    type Packet = Packet;

    #[inline]
    fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        self.parser.parse(bytes)
    }

    #[inline]
    fn packet(&mut self, packet: Packet, offset: u64, len: usize, workspace: &mut Workspace<'_>) {
        let cut_short = (packet == Packet::Sync && is_short_sync(len)).then_some(offset);
        if let Some(from) = self.zeros_from.or(cut_short) {
            self.lose(GapCause::BadPacket, from, workspace);
        }
        self.apply(packet, offset, len, workspace);
    }

    fn skipped(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) {
        if self.synced {
            let from = *self.zeros_from.get_or_insert(offset);
            if bytes.iter().any(|&byte| byte != 0) {
                self.lose(GapCause::BadPacket, from, workspace);
            }
        }
    }

    #[inline]
    fn fast_path(&mut self, bytes: &[u8], offset: u64, workspace: &mut Workspace<'_>) -> usize {
        if bytes[0] < ATOM || !self.expects_flow() {
            return 0;
        }
        let needs_tokens = self.features.max_speculation > 0 || self.parser.retained.counts_cycles;
        match needs_tokens {
            true if self.flow.walker.has_fast_walker() => self.tokenise_and_follow(bytes, offset, workspace),
            false if self.flow.walker.can_follow() => self.follow(bytes, offset, workspace),
            _ => 0,
        }
    }

    /// A Cortex-M7 commits each element by tracing the next, and names only those that it resolves otherwise. If it has
    /// named none since its last sync point, the final element stands as the others did.
    fn end(&mut self, workspace: &mut Workspace<'_>) {
        if self.features.m_profile && self.synced && !self.has_resolved {
            self.speculation.commit_all();
            self.apply_committed(workspace);
        }
    }

    fn break_off(&mut self, offset: u64, workspace: &mut Workspace<'_>) -> &mut Walker {
        self.parser.lose_alignment();
        self.desync(offset, workspace);
        &mut self.flow.walker
    }

    fn renew(&mut self, config: &Config, range: ChunkRange) {
        let old = std::mem::replace(self, Decoder::new(config, range));
        self.speculation.reuse(old.speculation);
        self.tokens = old.tokens;
        self.flow.walker.reuse(old.flow.walker);
    }

    fn walker(&self) -> &Walker {
        &self.flow.walker
    }
}
