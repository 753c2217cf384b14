//! Working out a path that is not in the table, by stepping through the graph a node at a time.

use super::graph::Graph;
use super::ids::{BlockId, Flags, NodeId, PathStart};
use super::outcomes::Outcomes;
use super::path_table::{Entry, Key, Rest};
use super::returns::{CALLERS, INLINE_PUSHES, MAX_PUSHES, ReturnStack, StackEffect};
use super::rules::{Needs, Rules};
use crate::{BranchKind, Code, Effect};

/// The most blocks in a path, which bounds what a sink gets before it is asked whether it is full.
const MAX_BLOCKS: usize = 256;

/// Room for the lists of the path that is being worked out.
pub(super) struct Draft {
    blocks: [BlockId; MAX_BLOCKS + Outcomes::CAPACITY as usize],
    open_calls: [NodeId; MAX_PUSHES],
    pushed: [u64; MAX_PUSHES],
}

/// A path that has been worked out.
pub(super) struct Learnt<'a> {
    pub(super) entry: Entry,
    pub(super) blocks: &'a [BlockId],
    /// The return addresses of its open calls.
    pub(super) pushed: &'a [u64],
}

/// How far a path has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    node: NodeId,
    blocks: u16,
    outcomes_left: u8,
    /// How many of its own calls are open.
    depth: u8,
    /// How many addresses it has read of the stack as that was at its start, and how many of those it has popped.
    known: u8,
    pops: u8,
    /// How far the return stack has risen above its level at the start.
    peak: u8,
}

/// What a return finds on the stack.
enum Caller {
    /// One of the path's own calls.
    Own(NodeId),
    Earlier(u64),
    Nothing,
}

impl Progress {
    /// Pops the stack, unless that takes more of it than an entry can name.
    #[inline(always)]
    fn pop(&mut self, open_calls: &[NodeId], returns: &ReturnStack) -> Option<Caller> {
        if let Some(depth) = self.depth.checked_sub(1) {
            self.depth = depth;
            return Some(Caller::Own(open_calls[usize::from(depth)]));
        } else if usize::from(self.pops) >= CALLERS {
            return None;
        }
        let address = returns.peek(self.pops.into());
        self.known = self.pops + 1;
        if address == ReturnStack::NO_ADDRESS {
            return Some(Caller::Nothing);
        }
        self.pops += 1;
        Some(Caller::Earlier(address))
    }

    /// Where a return leads whose target the trace leaves out.
    #[inline(always)]
    fn return_node(
        &mut self,
        open_calls: &[NodeId],
        returns: &ReturnStack,
        graph: &mut Graph,
    ) -> Option<NodeId> {
        match self.pop(open_calls, returns)? {
            Caller::Own(node) => Some(node),
            Caller::Earlier(address) => Some(graph.target_node(self.node, address)),
            Caller::Nothing => None,
        }
    }
}

impl Draft {
    pub(super) fn new() -> Box<Draft> {
        Box::new(Draft {
            blocks: [BlockId::default(); MAX_BLOCKS + Outcomes::CAPACITY as usize],
            open_calls: [NodeId::default(); MAX_PUSHES],
            pushed: [0; MAX_PUSHES],
        })
    }

    /// Steps as far as `key` and `returns` decide. Gives `None` if that is nowhere: the code is missing, or does not
    /// fit.
    ///
    /// A path ends just after a branch that used an outcome or the target, since nothing past that is known to have run.
    #[inline]
    pub(super) fn learn(
        &mut self,
        key: Key,
        outcomes: Outcomes,
        returns: &ReturnStack,
        graph: &mut Graph,
        code: &mut dyn Code,
        rules: &dyn Rules,
    ) -> Option<Learnt<'_>> {
        let Draft { blocks, open_calls, pushed } = self;
        let flags = key.start.flags();
        let is_deferred = flags.has(Flags::DEFERRED);
        let has_target = flags.has(Flags::HAS_TARGET) && !is_deferred;
        let mut starts_with_target = flags.has(Flags::HAS_TARGET) && is_deferred;
        let ends_tracing = flags.has(Flags::ENDS_TRACING);
        let is_taken = |left: u8| outcomes.with_stop_bit() >> left & 1 != 0;
        let mut now =
            Progress { node: key.start.node(), outcomes_left: outcomes.len() as u8, ..Progress::default() };
        // The state after the last branch that the trace proves.
        let mut proven = now;
        let mut has_end = has_target || ends_tracing;

        let resumes = flags.has(Flags::RESUMES);
        if resumes {
            proven.node = graph.target_node(now.node, key.target);
        }

        while usize::from(now.blocks) < MAX_BLOCKS && !resumes {
            // A shortcut for the commonest case below: a conditional jump that has been read, with more outcomes to come.
            let before = now.blocks;
            while now.outcomes_left > 1
                && !starts_with_target
                && let Some(next) = graph.conditional_successors(now.node)
            {
                now.outcomes_left -= 1;
                let taken = is_taken(now.outcomes_left);
                blocks[usize::from(now.blocks)] = BlockId::new(now.node, taken);
                now.blocks += 1;
                now.node = next[usize::from(taken)];
            }
            if now.blocks > before {
                proven = now;
            }
            let Ok((next, exit)) = graph.visit(now.node, code, rules) else { break };
            let has_outcome = now.outcomes_left > 0 && !starts_with_target;
            let taken = is_taken(now.outcomes_left.saturating_sub(1));
            let (mut pushes, mut is_end) = (exit.pushes, false);
            let (block, successor) = match exit.needs {
                _ if ends_tracing && !has_outcome => {
                    match disables(graph, now.node, has_target.then_some(key.target)) {
                        Disables::No => (BlockId::new(now.node, true), next[1]),
                        Disables::Yes(block) => {
                            (pushes, is_end) = (false, true);
                            (block, now.node)
                        }
                        Disables::AskPlainWalker => break,
                    }
                }
                Needs::Outcome if has_outcome => {
                    now.outcomes_left -= 1;
                    (BlockId::new(now.node, taken), next[usize::from(taken)])
                }
                Needs::Nothing => (BlockId::new(now.node, true), next[1]),
                // A compressed return.
                Needs::OutcomeOrTarget if has_outcome && taken => {
                    let Some(caller) = now.return_node(open_calls, returns, graph) else { break };
                    now.outcomes_left -= 1;
                    (graph.block_to(now.node, caller), caller)
                }
                Needs::Target | Needs::OutcomeOrTarget
                    if !has_outcome && has_target || starts_with_target =>
                {
                    // A return that is not compressed pops the stack all the same.
                    if exit.needs == Needs::OutcomeOrTarget && now.pop(open_calls, returns).is_none() {
                        break;
                    }
                    is_end = !std::mem::take(&mut starts_with_target);
                    let target = graph.target_node(now.node, key.target);
                    (graph.block_to(now.node, target), target)
                }
                Needs::Waypoint { conditional, indirect } if has_outcome && (taken || conditional) => {
                    now.outcomes_left -= 1;
                    let is_last = now.outcomes_left == 0;
                    pushes &= taken;
                    let (block, successor) = if indirect && taken {
                        // After the last outcome, a target may yet come with the next batch.
                        let target = match is_last {
                            true => has_target.then(|| graph.target_node(now.node, key.target)),
                            false => now.return_node(open_calls, returns, graph),
                        };
                        let Some(target) = target else { break };
                        (graph.block_to(now.node, target), target)
                    } else {
                        (BlockId::new(now.node, taken), next[usize::from(taken)])
                    };
                    is_end = is_last && has_target && graph.pointer(successor) == key.target;
                    (block, successor)
                }
                _ => break,
            };
            if pushes {
                let Some(slot) = open_calls.get_mut(usize::from(now.depth)) else { break };
                *slot = next[0];
                now.depth += 1;
                now.peak = now.peak.max(now.depth.saturating_sub(now.pops));
            }
            blocks[usize::from(now.blocks)] = block;
            now.blocks += 1;
            now.node = successor;
            if exit.needs != Needs::Nothing || is_end {
                proven = now;
                has_end &= !is_end;
                if is_end || now.outcomes_left == 0 && !has_target && !ends_tracing {
                    break;
                }
            }
        }
        if proven.blocks == 0 && !resumes {
            return None;
        }

        let pushed = &mut pushed[..proven.depth.into()];
        for (address, &node) in pushed.iter_mut().zip(&*open_calls) {
            *address = graph.pointer(node);
        }
        let awaits_target = is_deferred && awaits_target(proven.node, graph, code, rules);
        let rest = Rest { outcomes: proven.outcomes_left, has_end, awaits_target };
        let is_irregular = !rest.is_nothing() && !is_deferred || pushed.len() > INLINE_PUSHES;
        let start = PathStart::new(key.start.node(), flags.with_if(Flags::IRREGULAR, is_irregular));
        let entry = Entry {
            key: Key { start, ..key },
            next_node: proven.node,
            count: 0,
            stack: StackEffect::new(returns, proven.known, proven.pops, pushed, proven.peak),
            rest,
        };
        Some(Learnt { entry, blocks: &blocks[..proven.blocks.into()], pushed })
    }
}

/// Whether the first branch from `node` on that takes trace is one whose target can be deferred. That of a near return
/// never is (Intel SDM, "Deferred TIPs").
pub(super) fn awaits_target(
    mut node: NodeId,
    graph: &mut Graph,
    code: &mut dyn Code,
    rules: &dyn Rules,
) -> bool {
    for _ in 0..MAX_BLOCKS {
        match graph.visit(node, code, rules).map(|(next, exit)| (next[1], exit.needs)) {
            Ok((next, Needs::Nothing)) => node = next,
            Ok((_, Needs::Target)) => {
                return graph.basic_block(node).branch_kind() != Some(BranchKind::Return);
            }
            _ => break,
        }
    }
    false
}

enum Disables {
    Yes(BlockId),
    No,
    AskPlainWalker,
}

/// Whether the branch of `node` is the one that stops tracing, on its way to `to` if that is known.
#[inline(never)]
fn disables(graph: &mut Graph, node: NodeId, to: Option<u64>) -> Disables {
    let basic_block = graph.basic_block(node);
    let leads_there = |taken| to == Some(basic_block.successor(taken));
    let stops_inside = to.and_then(|to| basic_block.position_of(to)).is_some_and(|count| count > 0);
    if stops_inside || matches!(basic_block.effect, Effect::Marked(_)) {
        return Disables::AskPlainWalker;
    }
    match basic_block.exit.needs {
        Needs::Nothing | Needs::Outcome if leads_there(true) => Disables::Yes(BlockId::new(node, true)),
        Needs::Nothing => Disables::No,
        Needs::Outcome if leads_there(false) => Disables::Yes(BlockId::new(node, false)),
        Needs::Target | Needs::OutcomeOrTarget => {
            let target = to.map_or(NodeId::UNKNOWN, |to| graph.target_node(node, to));
            Disables::Yes(graph.block_to(node, target))
        }
        _ => Disables::AskPlainWalker,
    }
}
