//! The bytes that packets begin with.

pub(crate) const PAD: u8 = 0x00;
/// A second byte from the list below follows.
pub(crate) const EXTENDED: u8 = 0x02;
pub(super) const TSC: u8 = 0x19;
pub(crate) const MTC: u8 = 0x59;
pub(super) const MODE: u8 = 0x99;
pub(super) const TRIG: u8 = 0xd9;

/// The low bits of the first byte of a CYC, which are those under the mask.
pub(crate) const CYC: u8 = 0x03;
pub(crate) const CYC_MASK: u8 = 0x03;

/// The bits that hold the next four opcodes. The rest are IPBytes, which says how the address is compressed.
pub(crate) const IP_OPCODE_MASK: u8 = 0x1f;
pub(crate) const TIP_PGD: u8 = 0x01;
pub(crate) const TIP: u8 = 0x0d;
pub(crate) const TIP_PGE: u8 = 0x11;
pub(super) const FUP: u8 = 0x1d;

// Second bytes.
pub(super) const CBR: u8 = 0x03;
pub(super) const CFE: u8 = 0x13;
pub(super) const PWRE: u8 = 0x22;
pub(super) const PSB_END: u8 = 0x23;
pub(super) const PIP: u8 = 0x43;
pub(super) const EVD: u8 = 0x53;
pub(super) const BBP: u8 = 0x63;
pub(super) const TMA: u8 = 0x73;
pub(super) const PSB: u8 = 0x82;
pub(super) const TRACE_STOP: u8 = 0x83;
pub(super) const PWRX: u8 = 0xa2;
pub(crate) const LONG_TNT: u8 = 0xa3;
pub(super) const MWAIT: u8 = 0xc2;
pub(super) const MNT: [u8; 2] = [0xc3, 0x88];
pub(super) const VMCS: u8 = 0xc8;
pub(crate) const OVF: u8 = 0xf3;

// Second bytes in which `WITH_FUP` may be set.
pub(super) const PTW: u8 = 0x12;
pub(super) const BEP: u8 = 0x33;
pub(super) const EXSTOP: u8 = 0x62;
pub(super) const WITH_FUP: u8 = 0x80;
