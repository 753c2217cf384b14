//! Messages that are kept for a caller, in place of going to standard error.

use std::cell::RefCell;
use std::fmt::Display;

use unspool::printable;

use crate::flags::with_flags;

/// What the command would have written to standard error.
#[derive(Clone, Debug)]
pub struct Message {
    /// How much it matters.
    pub severity: Severity,
    /// One line or more.
    pub text: String,
}

/// How much a [`Message`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It explains a result.
    Note,
    /// Something costs a part of a result.
    Warning,
    /// It is the summary of gaps.
    Gaps,
}

thread_local! {
    static CAPTURED: RefCell<Option<Vec<Message>>> = const { RefCell::new(None) };
}

/// Runs `work`, and gives the messages that it has had for standard error.
pub fn capture<T>(work: impl FnOnce() -> T) -> (T, Vec<Message>) {
    let outer = CAPTURED.replace(Some(Vec::new()));
    (work(), CAPTURED.replace(outer).unwrap_or_default())
}

pub(crate) fn is_captured() -> bool {
    CAPTURED.with_borrow(Option::is_some)
}

/// Keeps a message, or with no severity a further line of the last. Returns false unless messages are captured.
pub(crate) fn keep(severity: Option<Severity>, text: impl Display) -> bool {
    CAPTURED.with_borrow_mut(|messages| {
        let Some(messages) = messages else { return false };
        let text = with_flags(&printable(text.to_string()));
        match (severity, messages.last_mut()) {
            (None, Some(last)) => last.text.extend(["\n", &text]),
            // A report that is made in several forms has the same notes for each.
            (Some(Severity::Note), Some(last)) if last.text == text => {}
            _ => messages.push(Message { severity: severity.unwrap_or(Severity::Note), text }),
        }
        true
    })
}
