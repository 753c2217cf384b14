//! The trace elements of Arm IHI 0064: what packets say, whichever of their formats says it.

use unspool_flow::{EventKind, TransactionStep};

use super::features::Features;
use super::{Address, Context};
use crate::walker::Target;

#[derive(Clone, Copy, Debug)]
pub(super) enum Element {
    Atom(bool),
    SourceAddress(Address),
    Q { count: Option<u32>, to: Option<Address>, context: Option<Context> },
    Exception { number: u16, return_to: Option<Address>, at_target: bool, context: Option<Context> },
    ExceptionReturn,
    FunctionReturn,
    Transaction(TransactionStep),
    Address(Target, Option<Context>),
    Context(Context),
    TraceOn,
    Sync,
    Timestamp(u64),
    Event(EventKind),
}

impl Element {
    /// Whether it is a P0 element, which commits and cancels count.
    pub(super) fn is_p0(&self, features: &Features) -> bool {
        match self {
            Element::Atom(_)
            | Element::SourceAddress(_)
            | Element::Q { .. }
            | Element::Exception { .. }
            | Element::FunctionReturn => true,
            Element::ExceptionReturn => features.m_profile,
            Element::Transaction(TransactionStep::Begin) => features.transaction_start_is_p0,
            _ => false,
        }
    }

    /// The context that comes with it.
    pub(super) fn context(&self) -> Option<Context> {
        match *self {
            Element::Context(context) => Some(context),
            Element::Address(_, context)
            | Element::Q { context, .. }
            | Element::Exception { context, .. } => context,
            _ => None,
        }
    }

    /// Whether it holds even if the instructions before it did not run.
    pub(super) fn outlives_speculation(&self) -> bool {
        matches!(self, Element::Sync | Element::Timestamp(_) | Element::Event(EventKind::Trigger { .. }))
    }
}
