//! Encodes a run as ITM and DWT packets with local timestamps (Arm DDI 0403), as if the pin were never busy.

use super::log::{Step, Store};

const PORT_0: u32 = 0xe000_0000;
/// In cycles: the DWT's tap of 64, with POSTPRESET 2.
const SAMPLE_PERIOD: u64 = 192;

/// The discriminators of hardware source packets. Those of watchpoints are comparator 0's.
const EXCEPTION: u8 = 1;
const PC_SAMPLE: u8 = 2;
const DATA_ADDRESS: u8 = 9;
const DATA_WRITE: u8 = 17;

const ENTERED: u32 = 0x1000;
const EXITED: u32 = 0x2000;
const RETURNED: u32 = 0x3000;

#[derive(Default)]
struct Writer {
    bytes: Vec<u8>,
    /// The time of the last timestamp.
    stamped: u64,
}

impl Writer {
    fn source(&mut self, header: u8, value: u32, size: u8) {
        self.bytes.push(header | size.min(3));
        self.bytes.extend(&value.to_le_bytes()[..size.into()]);
    }

    fn hardware(&mut self, discriminator: u8, value: u32, size: u8) {
        self.source(discriminator << 3 | 4, value, size);
    }

    fn timestamp(&mut self, now: u64) {
        let mut delta = now - std::mem::replace(&mut self.stamped, now);
        if let 1..=6 = delta {
            return self.bytes.push((delta as u8) << 4);
        }
        self.bytes.push(0xc0);
        while delta > 0x7f {
            self.bytes.push(delta as u8 | 0x80);
            delta >>= 7;
        }
        self.bytes.push(delta as u8);
    }
}

pub(super) fn encode(steps: &[Step], watched: u32) -> Vec<u8> {
    let mut out = Writer { bytes: vec![0, 0, 0, 0, 0, 0x80], ..Writer::default() };
    let (mut active, mut now, mut next_sample) = (vec![0], 0, SAMPLE_PERIOD);
    for (index, step) in steps.iter().enumerate() {
        let mut written = out.bytes.len();
        match *step {
            Step::Instruction { pc, ref store, .. } => {
                if now >= next_sample {
                    out.hardware(PC_SAMPLE, pc, 4);
                    next_sample += SAMPLE_PERIOD;
                }
                match *store {
                    Some(Store { address: PORT_0, value, size }) => out.source(0, value, size),
                    Some(Store { address, value, size }) if address == watched => {
                        out.hardware(DATA_ADDRESS, address, 2);
                        out.hardware(DATA_WRITE, value, size);
                    }
                    _ => {}
                }
            }
            Step::Entry { number, .. } => {
                active.push(number.into());
                out.hardware(EXCEPTION, ENTERED | u32::from(number), 2);
            }
            Step::Exit => {
                out.hardware(EXCEPTION, EXITED | active.pop().expect("a handler runs"), 2);
                out.timestamp(now + 1);
                written = out.bytes.len();
                // A handler that is chained to this one has no return before it.
                if !matches!(steps.get(index + 1), Some(Step::Entry { return_to: None, .. })) {
                    out.hardware(EXCEPTION, RETURNED | active[active.len() - 1], 2);
                }
            }
        }
        now += step.cycles();
        if out.bytes.len() > written {
            out.timestamp(now);
        }
    }
    out.bytes
}
