//! The signals that decide where flow goes.

use unspool_flow::engine::{Needs, Outcomes, Workspace};
use unspool_flow::{EventKind, GapCause};

use super::{Tracing, Walker};
use crate::Erratum;
use crate::walk::Goal;

impl Walker {
    pub(super) fn outcomes(&mut self, outcomes: Outcomes, workspace: &mut Workspace<'_>) {
        self.expect_tracing(workspace);
        self.proceed_to(Goal::Outcomes(outcomes), workspace);
        self.release_after_branch(workspace);
        self.confirm();
    }

    pub(super) fn target(&mut self, to: Option<u64>, workspace: &mut Workspace<'_>) {
        self.expect_tracing(workspace);
        let deferred = std::mem::replace(&mut self.deferred, Outcomes::EMPTY);
        self.defers_tips |= !deferred.is_empty();
        self.has_deferred |= self.defers_tips;
        let followed = self.proceed_to(Goal::Target(to), workspace);
        self.release_after_branch(workspace);
        match to {
            _ if followed => self.after_target = deferred,
            // In events-only mode every TIP comes here, so resume only after a gap.
            Some(to) if self.gap.open().is_some() && !self.awaits_sync => self.resume(to, workspace),
            _ => {}
        }
        self.confirm();
    }

    /// Says that all the signals of a packet have come. A far branch can change the mode of the code in which
    /// deferred outcomes lie, so they wait until now.
    #[inline]
    pub(crate) fn end_packet(&mut self, workspace: &mut Workspace<'_>) {
        if !self.after_target.is_empty() {
            let outcomes = std::mem::replace(&mut self.after_target, Outcomes::EMPTY);
            self.outcomes(outcomes, workspace);
        }
    }

    /// A TIP.PGD with no FUP (SDM, "Packet Generation Disable (TIP.PGD) Packet").
    pub(super) fn disable(&mut self, to: Option<u64>, workspace: &mut Workspace<'_>) {
        if self.tracing != Tracing::Off {
            let followed = self.proceed_to(Goal::Disable(to), workspace);
            self.report_exit(to, workspace);
            let kind = EventKind::Disable { to, asynchronous: false };
            self.stop_tracing(followed.then_some(self.last_executed), kind, workspace);
        }
    }

    /// Erratum SKL014: whether a TIP.PGD with no address can belong to a direct branch.
    pub(super) fn exits_by_filter(&self) -> bool {
        self.config.errata.has(Erratum::Skl014) && !self.config.traced_ranges.is_empty()
    }

    /// Reports the block that has stopped tracing on its way to `to`, and returns whether there is one.
    fn report_exit(&mut self, to: Option<u64>, workspace: &mut Workspace<'_>) -> bool {
        let Some(basic_block) = self.walk.take_waiting() else { return false };
        let block = match basic_block.exit.needs {
            Needs::Nothing => basic_block.executed(true, Some(basic_block.successor(true))),
            _ => basic_block.executed(to.is_some() && to == basic_block.target(), to),
        };
        self.report_block(&block, workspace);
        true
    }

    /// A FUP with a TIP or a TIP.PGD: an asynchronous transfer (SDM, "Compound Packet Event Summary").
    pub(super) fn interrupt(
        &mut self,
        from: u64,
        to: Option<u64>,
        disables: bool,
        workspace: &mut Workspace<'_>,
    ) {
        if disables {
            self.proceed_to(Goal::Suspend { at: from, to }, workspace);
            let asynchronous = !self.report_exit(to, workspace);
            return self.stop_tracing(Some(from), EventKind::Disable { to, asynchronous }, workspace);
        }
        self.expect_tracing(workspace);
        let followed = self.proceed_to(Goal::before(from), workspace);
        self.release_after_branch(workspace);
        self.emit(Some(from), EventKind::AsyncBranch { to }, workspace);
        match to {
            Some(to) if followed => self.walk.jump_to(to),
            Some(to) => self.resume(to, workspace),
            None => self.lose(GapCause::MisplacedPacket("a TIP with no address"), workspace),
        }
        self.confirm();
    }

    fn stop_tracing(&mut self, address: Option<u64>, kind: EventKind, workspace: &mut Workspace<'_>) {
        self.tracing = Tracing::Off;
        self.close_gap(None, workspace);
        self.release_after_branch(workspace);
        self.emit(address, kind, workspace);
        self.confirm();
    }

    #[inline]
    fn expect_tracing(&mut self, workspace: &mut Workspace<'_>) {
        if self.tracing == Tracing::Off {
            self.lose(GapCause::MisplacedPacket("a branch while tracing is off"), workspace);
        }
    }
}
