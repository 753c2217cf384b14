//! The named values of events.

use crate::event::EventKind;
use crate::field::Value;

impl EventKind {
    /// Calls `visit` with the name and the value of each field, as listings show them. What the trace does not
    /// tell is left out.
    pub fn for_each_field(&self, visit: impl FnMut(&'static str, Value)) {
        let fields = &mut Visitor(visit);
        match *self {
            EventKind::Disable { to, asynchronous } => {
                fields.hex("to", to).flag("asynchronous", Some(asynchronous))
            }
            EventKind::AsyncBranch { to } => fields.hex("to", to),
            EventKind::Mode { isa, interruptible } => {
                fields.text("isa", Some(isa.name())).flag("interruptible", interruptible.then_some(true))
            }
            EventKind::Transaction(step) => fields.text("step", Some(step.name())),
            EventKind::PageTable { root, guest } => fields.hex("root", Some(root)).flag("guest", Some(guest)),
            EventKind::VirtualMachine { id } => fields.hex("id", Some(id)),
            EventKind::PtWrite { value, size } => fields.hex("value", Some(value)).number("size", Some(size)),
            EventKind::Frequency { ratio } => fields.number("ratio", Some(ratio)),
            EventKind::SleepRequest { hints, extensions } => {
                fields.hex("hints", Some(hints)).hex("extensions", Some(extensions))
            }
            EventKind::PowerEntry { state, substate, hardware } => fields
                .number("state", Some(state))
                .number("substate", Some(substate))
                .flag("hardware", Some(hardware)),
            EventKind::PowerExit { last, deepest, reasons } => fields
                .number("last", Some(last))
                .number("deepest", Some(deepest))
                .hex("reasons", Some(reasons)),
            EventKind::ControlFlow { cause, vector, fault_address, exit_reason, exit_qualification } => {
                fields
                    .text("cause", Some(cause.name()))
                    .number("vector", vector)
                    .hex("fault_address", fault_address)
                    .hex("exit_reason", exit_reason)
                    .hex("exit_qualification", exit_qualification)
            }
            EventKind::Trigger { sources } => fields.hex("sources", Some(sources)),
            EventKind::SampleValue { group, index, value } => {
                fields.number("group", Some(group)).number("index", Some(index)).hex("value", Some(value))
            }
            EventKind::Maintenance { payload } => fields.hex("value", Some(payload)),
            EventKind::Exception { class, number } => {
                fields.text("class", Some(class.name())).number("number", Some(number))
            }
            EventKind::Context { context_id, virtual_machine, exception_level, security } => fields
                .number("context_id", context_id)
                .number("virtual_machine", virtual_machine)
                .number("exception_level", exception_level)
                .text("security", security.map(|security| security.name())),
            EventKind::UnknownPath { instructions, to } => {
                fields.number("instructions", instructions).hex("to", to)
            }
            EventKind::Instrumentation { exception_level, value } => {
                fields.number("exception_level", Some(exception_level)).hex("value", Some(value))
            }
            EventKind::SoftwareWrite { master, channel, value, bits, marked } => fields
                .number("master", Some(master))
                .number("channel", Some(channel))
                .hex("value", Some(value))
                .number("bits", Some(bits))
                .flag("marked", Some(marked)),
            EventKind::HardwareWrite { source, value, size } => {
                fields.number("source", Some(source)).hex("value", Some(value)).number("size", Some(size));
                self.dwt().into_iter().for_each(|dwt| dwt.for_each_field(&mut fields.0));
                fields
            }
            EventKind::GlobalTimestamp { ticks } => fields.number("ticks", Some(ticks)),
            EventKind::DataAccess { location, value, .. } => {
                fields.hex("location", location).hex("value", value)
            }

            EventKind::Sync
            | EventKind::Enable
            | EventKind::Overflow
            | EventKind::Stop
            | EventKind::ExecutionStop
            | EventKind::ExceptionReturn
            | EventKind::StoreFailed
            | EventKind::DataSuppressed => fields,
        };
    }
}

/// Passes on the values that are known.
struct Visitor<F>(F);

impl<F: FnMut(&'static str, Value)> Visitor<F> {
    fn visit(&mut self, name: &'static str, value: Option<Value>) -> &mut Self {
        if let Some(value) = value {
            (self.0)(name, value);
        }
        self
    }

    fn number(&mut self, name: &'static str, value: Option<impl Into<u64>>) -> &mut Self {
        self.visit(name, value.map(|value| Value::Number(value.into())))
    }

    fn hex(&mut self, name: &'static str, value: Option<impl Into<u64>>) -> &mut Self {
        self.visit(name, value.map(|value| Value::Hex(value.into())))
    }

    fn flag(&mut self, name: &'static str, value: Option<bool>) -> &mut Self {
        self.visit(name, value.map(Value::Flag))
    }

    fn text(&mut self, name: &'static str, value: Option<&'static str>) -> &mut Self {
        self.visit(name, value.map(|value| Value::Text(value.into())))
    }
}
