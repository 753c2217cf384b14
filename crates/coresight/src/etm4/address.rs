//! Addresses, which packets give as a change to a recent one.

use crate::walker::Target;

/// The address of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    /// With bit 0 set for T32.
    pub(super) pointer: u64,
}

impl Address {
    /// The address.
    pub fn value(self) -> u64 {
        self.pointer & !1
    }

    /// Whether the instruction is T32, and not A32 or A64.
    pub fn is_t32(self) -> bool {
        self.pointer & 1 != 0
    }

    /// As the target of an address packet of `len` bytes. A Long Address packet has five or more.
    #[inline(always)]
    pub(super) fn target(self, len: usize) -> Target {
        Target::new(self.pointer, len >= 5)
    }
}

/// How a packet gives an address: as a recent one, with some low bits replaced.
///
/// The plain way to read one is a `match` on the header, with an arm each for the Exact Match, Short and Long Address
/// packets of Arm IHI 0064. That branch is too hard for a processor to predict, so the differences are data.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    /// The bits that are replaced, and the length of the payload, when its first byte has bit 7 clear and set.
    masks: [u64; 2],
    lens: [u8; 2],
    /// The bits of the payload's second byte that are in use, and those of its further bytes.
    second: u16,
    rest: u64,
    t32: bool,
    /// Which of the last three addresses it starts from.
    recent: u8,
}

static BY_HEADER: [Option<Form>; 16] = {
    let mut forms = [None; 16];
    // Exact Match Address
    forms[0x0] = Form::recent(0);
    forms[0x1] = Form::recent(1);
    forms[0x2] = Form::recent(2);
    // Short Address, IS0 and IS1
    forms[0x5] = Form::short(false);
    forms[0x6] = Form::short(true);
    // Long Address, 32 and 64 bits
    forms[0xa] = Form::long(false, 4);
    forms[0xb] = Form::long(true, 4);
    forms[0xd] = Form::long(false, 8);
    forms[0xe] = Form::long(true, 8);
    forms
};

impl Form {
    /// The form that the low four bits of an address packet's header stand for.
    #[inline(always)]
    pub(super) fn of_header(header: u8) -> Option<&'static Form> {
        BY_HEADER[usize::from(header % 16)].as_ref()
    }

    const fn recent(recent: u8) -> Option<Form> {
        Some(Form { masks: [0; 2], lens: [0; 2], second: 0, rest: 0, t32: false, recent })
    }

    const fn short(t32: bool) -> Option<Form> {
        let masks = if t32 { [0xff, 0xffff] } else { [0x1ff, 0x1_ffff] };
        Some(Form { masks, lens: [1, 2], second: 0xff00, rest: 0, t32, recent: 0 })
    }

    const fn long(t32: bool, len: u8) -> Option<Form> {
        let (mask, second) = (u64::MAX >> (64 - len * 8), if t32 { 0xff00 } else { 0x7f00 });
        Some(Form { masks: [mask; 2], lens: [len; 2], second, rest: !0xffff, t32, recent: 0 })
    }
}

/// The last three addresses, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History([Address; 3]);

impl History {
    /// The address that `payload` starts with, and its length there; `None` if it is cut short.
    #[inline(always)]
    pub(super) fn read(&self, form: &Form, payload: &[u8]) -> Option<(Address, usize)> {
        let word = word(payload);
        // The first byte lacks its top bit, and the bits that alignment makes 0.
        let low = ((word & 0x7f) << 1 | word & u64::from(form.second)) << u8::from(!form.t32);
        let given = word & form.rest | low | u64::from(form.t32);
        let continues = usize::from(word & 0x80 != 0);
        let (mask, len) = (form.masks[continues], usize::from(form.lens[continues]));
        let pointer = self.0[usize::from(form.recent)].pointer & !mask | given & mask;
        (len <= payload.len()).then_some((Address { pointer }, len))
    }

    /// The low four bits of the header, and the payload, that give `address` in the fewest bytes.
    /// With `long`, the payload has four at least.
    pub(super) fn write(&self, address: Address, long: bool) -> (u8, Vec<u8>) {
        let pointer = address.pointer;
        let low = pointer >> if address.is_t32() { 1 } else { 2 };
        let mut whole = pointer.to_le_bytes();
        whole[0] = low as u8 & 0x7f;
        whole[1] >>= u8::from(!address.is_t32());
        let payloads = [&[][..], &whole[..1], &[whole[0] | 0x80, (low >> 7) as u8], &whole[..4], &whole];
        let mut choices = payloads[if long { 3 } else { 0 }..]
            .iter()
            .flat_map(|&payload| (0..16).map(move |header| (header, payload)));
        let (header, payload) = choices
            .find(|&(header, payload)| {
                Form::of_header(header).and_then(|form| self.read(form, payload))
                    == Some((address, payload.len()))
            })
            .unwrap_or_else(|| panic!("{pointer:#x} is misaligned"));
        (header, payload.to_vec())
    }

    #[inline(always)]
    pub(super) fn push(&mut self, address: Address) {
        self.0 = [address, self.0[0], self.0[1]];
    }
}

/// The first eight bytes, with zeros for those that are lacking.
#[inline(always)]
pub(super) fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
