//! Gives the walker the elements that are committed.

use unspool_flow::engine::Workspace;
use unspool_flow::{EventKind, ExceptionClass, TransactionStep};

use super::element::Element;
use super::exception::{FIRST_MAGIC_ADDRESS, class};
use super::features::Features;
use super::guest::Guest;
use super::{Address, Context};
use crate::Config;
use crate::walker::{ChunkRange, ContextChange, Target, Walker};

/// A sync point after which the trace has not yet restated all that decoding needs.
#[derive(Clone, Copy, Debug)]
struct Syncing {
    offset: u64,
    needs_context: bool,
    needs_address: bool,
    needs_time: bool,
}

#[derive(Debug)]
pub(super) struct Flow {
    pub(super) walker: Walker,
    features: Features,
    /// Without the context, the instruction set is unknown.
    has_context: bool,
    /// An address that still holds, and came before the context that it needs.
    early_address: Option<Target>,
    syncing: Option<Syncing>,
    guest: Guest,
    /// A timestamp that came before the context which says whether its clock is the host's.
    early_time: Option<u64>,
}

impl Flow {
    pub(super) fn new(config: &Config, features: Features, range: ChunkRange) -> Flow {
        let walker = Walker::new(config, features.waypoints, range);
        Flow {
            walker,
            features,
            has_context: false,
            early_address: None,
            syncing: None,
            guest: Guest::new(config),
            early_time: None,
        }
    }

    /// Whether atoms and addresses go to the walker as they are.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.has_context && self.syncing.is_none()
    }

    /// Forgets what trace that was lost may have changed.
    pub(super) fn forget(&mut self) {
        self.has_context = false;
        self.early_address = None;
        self.syncing = None;
        self.early_time = None;
    }

    pub(super) fn apply(&mut self, offset: u64, element: Element, workspace: &mut Workspace<'_>) {
        self.walker.offset = offset;
        if element.is_p0(&self.features) || matches!(element, Element::TraceOn | Element::Sync) {
            self.early_address = None;
        }
        if self.guest.is_possible() && self.skip_guest_element(element, workspace) {
            return;
        }
        match element {
            Element::Atom(taken) => self.walker.atom(taken, workspace),
            Element::Address(address, context) => self.address(address, context, workspace),
            Element::Context(context) => match self.early_address {
                Some(address) => self.address(address, Some(context), workspace),
                None => self.context(context, None, workspace),
            },
            Element::SourceAddress(address) if self.has_context => {
                self.walker.source_address(address.pointer, workspace)
            }
            Element::SourceAddress(_) | Element::FunctionReturn => {}
            Element::Q { count, to, context } => {
                let pointer = if self.has_context { to.map(|to| to.pointer) } else { None };
                self.walker.q_element(count, pointer, workspace);
                if let Some(to) = to {
                    self.address(Target::Compressed(to.pointer), context, workspace);
                }
            }
            Element::Exception { number, return_to, at_target, context } => {
                let m_profile = self.features.m_profile;
                let is_magic = |address: &Address| m_profile && address.value() as u32 >= FIRST_MAGIC_ADDRESS;
                let return_to = return_to.filter(|address| !is_magic(address));
                match (return_to, context) {
                    (Some(target), _) if at_target => {
                        self.address(Target::Compressed(target.pointer), context, workspace)
                    }
                    (_, Some(context)) => self.context(context, None, workspace),
                    (_, None) => {}
                }
                self.early_address = None;
                let class = class(number, m_profile);
                match return_to {
                    Some(address) => self.exception(class, number, address, workspace),
                    None => self.walker.begin_async_branch(
                        None,
                        EventKind::Exception { class, number },
                        workspace,
                    ),
                }
            }
            Element::ExceptionReturn => self.walker.exception_return(workspace),
            Element::Transaction(step @ TransactionStep::Abort) => {
                self.early_address = None;
                self.walker.begin_async_branch(None, EventKind::Transaction(step), workspace);
            }
            Element::Transaction(step) => self.walker.event(EventKind::Transaction(step), workspace),
            Element::TraceOn => self.walker.restart(workspace),
            Element::Sync => {
                let needs_time = self.features.timestamps;
                self.syncing = Some(Syncing { offset, needs_context: true, needs_address: true, needs_time });
                self.walker.sync(workspace);
            }
            Element::Timestamp(ticks) => self.timestamp(ticks, workspace),
            Element::Event(kind) => self.walker.event(kind, workspace),
        }
    }

    /// Takes an element that is a guest's, or may be, and says whether it did.
    fn skip_guest_element(&mut self, element: Element, workspace: &mut Workspace<'_>) -> bool {
        if let Some(context) = element.context() {
            self.guest.observe(context, self.walker.open_branch());
            let early_time = self.early_time.take();
            if self.guest.runs() {
                self.renew_context();
                self.has_context = false;
                self.early_address = None;
                self.walker.enter_guest(context.virtual_machine, workspace);
            } else if let Some(ticks) = early_time {
                self.timestamp(ticks, workspace);
            }
            return self.guest.runs();
        }
        match element {
            Element::Sync => {
                self.guest.restart();
                self.early_time = None;
                return false;
            }
            Element::TraceOn => self.guest.restart(),
            Element::Address(..) => return false,
            Element::Timestamp(ticks) if self.syncing.is_some_and(|syncing| syncing.needs_context) => {
                self.early_time = Some(ticks);
                return true;
            }
            _ => {}
        }
        self.guest.runs()
    }

    fn timestamp(&mut self, ticks: u64, workspace: &mut Workspace<'_>) {
        if let Some(syncing) = &mut self.syncing {
            syncing.needs_time = false;
        }
        self.walker.timestamp(ticks, workspace);
    }

    fn exception(
        &mut self,
        class: ExceptionClass,
        number: u16,
        return_to: Address,
        workspace: &mut Workspace<'_>,
    ) {
        if self.has_context {
            self.walker.exception(class, number, Some(return_to.pointer), workspace);
        } else {
            self.walker.begin_async_branch(
                Some(return_to.value()),
                EventKind::Exception { class, number },
                workspace,
            );
        }
    }

    /// The first context after a sync point is complete.
    fn renew_context(&mut self) {
        if self.syncing.as_mut().is_some_and(|syncing| std::mem::take(&mut syncing.needs_context)) {
            self.walker.forget_context();
        }
    }

    fn context(&mut self, context: Context, next: Option<Target>, workspace: &mut Workspace<'_>) {
        self.renew_context();
        self.has_context = true;
        let change = ContextChange {
            context_id: context.context_id,
            virtual_machine: context.virtual_machine,
            exception_level: Some(context.exception_level),
            security: Some(context.security),
            aarch64: context.aarch64,
        };
        self.walker.context(change, next.map(Target::pointer), workspace);
    }

    fn address(&mut self, address: Target, context: Option<Context>, workspace: &mut Workspace<'_>) {
        if let Some(context) = context {
            self.context(context, Some(address), workspace);
        }
        let is_early = !self.has_context || self.syncing.is_some_and(|syncing| syncing.needs_context);
        self.early_address = is_early.then_some(address);
        if !self.has_context {
            return;
        }
        if is_early && self.walker.contradicts(address.pointer()) {
            // While tracing is off, some units restate the address at which it will resume.
            self.walker.restart(workspace);
        }
        let syncing = match &mut self.syncing {
            Some(syncing) if !is_early => syncing,
            _ => return self.walker.address(address, workspace),
        };
        if std::mem::take(&mut syncing.needs_address) {
            self.walker.sync_address(address.pointer(), workspace);
            self.walker.forget_returns();
        } else {
            self.walker.address(address, workspace);
        }
        if !syncing.needs_time {
            self.walker.hand_over(syncing.offset, workspace);
            self.syncing = None;
        }
    }
}
