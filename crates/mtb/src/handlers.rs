//! Which exception a handler is for. The MTB does not say, but the vector table may.

use std::collections::BTreeMap;

use unspool_flow::{Code, ExceptionClass};

/// Armv8-M has at most so many vectors, the initial stack pointer included.
const MOST_VECTORS: usize = 512;
const FIRST_IRQ: u16 = 16;

/// The handlers that are known, each with the number of its exception, or 0 if that is not known.
#[derive(Default)]
pub(crate) struct Handlers(Option<BTreeMap<u64, u16>>);

impl Handlers {
    pub(crate) fn contains(&mut self, address: u64, code: &mut dyn Code) -> bool {
        self.table(code).contains_key(&address)
    }

    /// Notes that an exception led to `address`, and gives its class and number.
    pub(crate) fn enter(&mut self, address: u64, code: &mut dyn Code) -> (ExceptionClass, u16) {
        let table = self.table(code);
        if table.len() < 2 * MOST_VECTORS {
            table.entry(address).or_default();
        }
        let number = table.get(&address).copied().unwrap_or(0);
        (class(number), number)
    }

    fn table(&mut self, code: &mut dyn Code) -> &mut BTreeMap<u64, u16> {
        self.0.get_or_insert_with(|| read_vectors(code))
    }
}

/// The table at address 0, where it is after a reset. It ends at the first word that is no pointer to Thumb code.
fn read_vectors(code: &mut dyn Code) -> BTreeMap<u64, u16> {
    let mut handlers = BTreeMap::new();
    let mut end = 4 * MOST_VECTORS as u64;
    for number in 1..MOST_VECTORS as u16 {
        let (at, mut word) = (4 * u64::from(number), [0; 4]);
        if at >= end || code.read(at, &mut word) < word.len() {
            break;
        }
        let pointer = u64::from(u32::from_le_bytes(word));
        if pointer & 1 != 0 && code.read(pointer - 1, &mut [0; 2]) > 0 {
            // Several exceptions can share a handler.
            handlers.entry(pointer - 1).and_modify(|known| *known = 0).or_insert(number);
            end = end.min(pointer - 1);
        } else if pointer != 0 && number >= FIRST_IRQ {
            break;
        } else if number == 1 {
            // With no reset handler, this is no vector table.
            break;
        }
    }
    handlers
}

/// Arm DDI 0553, "Exception numbers and exception priority numbers".
fn class(number: u16) -> ExceptionClass {
    use ExceptionClass::*;
    match number {
        1 => Reset,
        2 => Nmi,
        3 => HardFault,
        4 => MemManage,
        5 => BusFault,
        6 => Trap,
        7 => SecureFault,
        11 => Call,
        12 => Breakpoint,
        14 => PendSv,
        15 => SysTick,
        FIRST_IRQ.. => Irq,
        _ => Other,
    }
}
