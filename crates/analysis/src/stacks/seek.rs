//! The stacks at one time, each from decoding one job.

use std::ops::Range;

use unspool_flow::{Block, Cache, CodeId, Sink, Time};
use unspool_recording::{Job, Summary};

use super::frame::Frame;
use super::index::Index;
use super::legs::Nobody;
use super::player::Player;
use super::steps::{Action, Step, StepWorker, Transfer, enough_if};

/// A thread's stack at some time.
pub(crate) struct StackAt {
    pub(crate) owner: usize,
    pub(crate) task: Option<usize>,
    /// Outermost first.
    pub(crate) frames: Vec<Frame>,
    /// The time of the last change of those frames.
    pub(crate) time: u64,
    /// The code that the thread sees, and where in that it is.
    pub(crate) code: Option<CodeId>,
    pub(crate) address: Option<u64>,
}

/// Where flow is after the steps so far.
#[derive(Clone, Copy, Default)]
enum Place {
    /// At the instruction that ran last.
    #[default]
    Last,
    At(u64),
    /// At the start of a function that has yet to run.
    Unknown,
}

impl Index<'_> {
    /// The stack of each selected thread that has begun by `time`, and what decoding those jobs came across.
    pub(crate) fn stacks_at(&self, time: u64) -> (Vec<StackAt>, Summary) {
        let mut latest = vec![None; self.owners.len()];
        for &number in &self.order {
            let stay = &self.stays[number];
            if stay.is_selected && stay.begin <= time {
                latest[stay.owner as usize] = Some(number);
            }
        }
        let mut worker = StepWorker::new(self.source());
        let mut cache = Cache::new();
        let stacks: Vec<_> = latest
            .into_iter()
            .flatten()
            .map(|stay| self.stack_at(stay, time, &mut worker, &mut cache))
            .collect();
        (stacks, self.summary())
    }

    fn stack_at<'a>(
        &'a self,
        stay: usize,
        time: u64,
        worker: &mut StepWorker<'a>,
        cache: &mut Cache,
    ) -> StackAt {
        let job = self.stays[stay].job as usize;
        let mut player = Player::new(self);
        let mut current = self.first_stays[job];
        let mut place = Place::default();
        // The instructions of the job that ran after the last step that was played, and before the next.
        let mut since = 0;
        let mut until = None;
        let mut play = |step: &Step| {
            if step.at.instructions > since {
                place = Place::Last;
            }
            match step.action {
                Action::End { .. } if current < stay => current += 1,
                _ if current < stay => {}
                Action::End { next, .. } if step.at.time <= time => {
                    place = next.map_or(place, Place::At);
                    since = step.at.instructions;
                    return Some(since);
                }
                _ if step.at.time > time => return Some(step.at.instructions),
                action => {
                    player.play(stay, std::slice::from_ref(step), &mut Nobody);
                    since = step.at.instructions;
                    place = match action {
                        Action::Branch(Transfer::Call | Transfer::StackCall | Transfer::Trap, ..)
                        | Action::Handle(_) => Place::Unknown,
                        Action::Branch(_, _, address)
                        | Action::Land(_, address)
                        | Action::Suspend(_, address) => Place::At(address),
                        _ => place,
                    };
                }
            }
            None
        };
        let mut steps = worker.start(self.jobs[job]);
        worker.turn(&mut steps, |steps| {
            until = until.or_else(|| steps.iter().find_map(|step| play(&step)));
            enough_if(until.is_some())
        });

        let until = until.unwrap_or(since);
        let candidates = if since < until { since..until } else { since.saturating_sub(1)..since.max(1) };
        let found = self.find_instruction(self.jobs[job], candidates, time, cache);
        let address = match place {
            Place::At(address) if since == until => Some(address),
            Place::Unknown if since == until => None,
            _ => found.map(|(_, address)| address),
        };
        let track = player.track();
        StackAt {
            owner: track.owner,
            task: track.task,
            frames: track.frames.clone(),
            time: track.now.time,
            code: found.map(|(code, _)| code),
            address,
        }
    }

    /// Of some instructions of a job, by their numbers, the last that the stamps put no later than `time`.
    fn find_instruction(
        &self,
        job: Job<'_>,
        candidates: Range<u64>,
        time: u64,
        cache: &mut Cache,
    ) -> Option<(CodeId, u64)> {
        let mut finder = InstructionFinder { candidates, time, position: 0, stamp: 0, found: None };
        self.recording.job_decoder(job).run(cache, &mut finder);
        finder.found
    }
}

struct InstructionFinder {
    candidates: Range<u64>,
    time: u64,
    position: u64,
    stamp: u64,
    found: Option<(CodeId, u64)>,
}

impl Sink for InstructionFinder {
    fn block(&mut self, block: &Block) {
        let first = self.position;
        self.position += block.instruction_count() as u64;
        if self.position <= self.candidates.start {
            return;
        }
        for (number, address) in (first..).zip(block.addresses()) {
            if number == self.candidates.start || self.candidates.contains(&number) && self.stamp <= self.time
            {
                self.found = Some((block.code(), address));
            }
        }
    }

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.stamp = time.ticks.unwrap_or(self.stamp);
    }

    fn is_full(&self) -> bool {
        self.position >= self.candidates.end
    }
}
