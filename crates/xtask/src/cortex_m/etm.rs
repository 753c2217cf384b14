//! Encodes a run as the ETMv4 trace of a Cortex-M7, with timestamps at exceptions and sync points.

use anyhow::Result;
use unspool_coresight::Config;
use unspool_coresight::etm4::TraceBuilder;
use unspool_isa::{Effect, Marker};

use super::log::Step;

/// A sync point comes at the first branch after so many cycles.
const SYNC_PERIOD: u64 = 16_000;
/// The return address of a handler that is entered straight from another.
const TAIL_CHAINED: u64 = 0xffff_ffff;

pub(super) fn encode(steps: &[Step]) -> Result<Vec<u8>> {
    let mut trace = TraceBuilder::new(&Config::preset("cortex-m7")?);
    // Atoms share packets, so they wait for the next packet of another kind.
    let mut atoms = String::new();
    let (mut now, mut next_sync) = (0, SYNC_PERIOD);
    let thumb = |address: u32| u64::from(address | 1);
    let place = |step: &Step| match *step {
        Step::Instruction { pc, .. } => Some(thumb(pc)),
        Step::Entry { return_to, .. } => return_to.map(thumb),
        Step::Exit => None,
    };
    trace.start(steps.first().and_then(place).unwrap_or(0)).timestamp(0);
    for (step, next) in steps.iter().zip(steps.iter().skip(1).map(place)) {
        now += step.cycles();
        let mut target = next;
        let mut has_timestamp = true;
        match *step {
            Step::Instruction { pc, instruction, .. } => {
                let is_taken = next != Some(thumb(pc + u32::from(instruction.len)));
                let is_indirect = match instruction.effect {
                    Effect::Branch { target, .. } => {
                        atoms.push(if is_taken { 'E' } else { 'N' });
                        target.is_none()
                    }
                    Effect::Marked(Marker::InstructionBarrier) => {
                        atoms.push('E');
                        false
                    }
                    _ => continue,
                };
                target = next.filter(|_| is_taken && is_indirect);
                has_timestamp = false;
            }
            Step::Entry { number, return_to } => {
                let return_to = return_to.map_or(TAIL_CHAINED, thumb);
                trace.atoms(&std::mem::take(&mut atoms)).exception(exception_type(number), return_to);
            }
            Step::Exit => _ = trace.atoms(&std::mem::take(&mut atoms)).exception_return(),
        }
        if let Some(target) = target {
            trace.atoms(&std::mem::take(&mut atoms)).address(target);
        }
        if let Some(next) = next.filter(|_| now >= next_sync) {
            trace.atoms(&std::mem::take(&mut atoms)).sync(1).address_with_context(next);
            (next_sync, has_timestamp) = (now + SYNC_PERIOD, true);
        }
        if has_timestamp {
            trace.timestamp(now);
        }
    }
    Ok(trace.atoms(&atoms).build())
}

/// The TYPE field of an Exception packet (Arm IHI 0064), which has the first eight interrupts apart.
fn exception_type(number: u16) -> u16 {
    if number < 24 { number } else { 0x200 + number - 16 }
}
