//! The first pass over calls, returns and the simplest tail calls, which nearly all steps are.
//!
//! [`Local::play`](crate::stacks::local::Local::play) is the plain algorithm, and the second pass uses that alone. This
//! does the same for stacks with no inlined frames, and asks only what is needed to tell that a step is one of those.

use crate::functions::{Position, Role, Site};
use crate::stacks::frame::{Entrance, Frame, Link};
use crate::stacks::legs::LegObserver;
use crate::stacks::local::MAX_LOCAL_DEPTH;
use crate::stacks::steps::{Action, Steps, Target, Transfer};
use crate::stacks::weight::{Moment, Weight};

/// Plays steps until it comes to one that it cannot, and returns how many. The frame at the last barrier is the first.
/// Without `CYCLES`, the steps must have none.
#[inline(never)]
pub(super) fn play<const CYCLES: bool>(
    steps: Steps<'_>,
    frames: &mut Vec<Frame>,
    observer: &mut impl LegObserver,
) -> usize {
    let steps = steps.from(0);
    let since = |frame: &Frame, index| {
        let weight = steps.moment::<CYCLES>(index).wrapping_since(frame.start);
        if CYCLES { weight } else { Weight { cycles: 0, ..weight } }
    };
    for index in 0..steps.len() {
        let Some(Action::Branch(transfer, Target { site, .. }, address)) = steps.stored_action(index) else {
            return index;
        };
        let link = Link { return_to: Some(*address), entrance: Entrance::Call };
        if *transfer == Transfer::Call {
            let Some(top) = frames.last().filter(|_| frames.len() <= MAX_LOCAL_DEPTH) else { return index };
            observer.begin_frame(site.function, top.function);
            frames.push(Frame::new(*site, link, Entrance::Call, steps.moment::<CYCLES>(index)));
            continue;
        }
        let [.., parent, top] = &mut frames[..] else { return index };
        if *transfer == Transfer::Return
            && top.link == link
            && top.link_depth == 0
            && parent.region == site.region
        {
            observer.end_frame(top, parent.function, since(top, index));
            frames.truncate(frames.len() - 1);
        } else if !play_linked(*transfer, *site, link, steps.moment::<CYCLES>(index), frames, observer) {
            return index;
        }
    }
    steps.len()
}

/// Plays a tail call from the first frame of a link, or a return that ends several frames, if the step is that.
#[inline(never)]
fn play_linked(
    transfer: Transfer,
    site: Site,
    link: Link,
    now: Moment,
    frames: &mut Vec<Frame>,
    observer: &mut impl LegObserver,
) -> bool {
    let [.., parent, top] = &mut frames[..] else { return false };
    match transfer {
        Transfer::Return if top.link == link => {
            let count = usize::from(top.link_depth) + 1;
            let Some(caller) = frames.len().checked_sub(count + 1) else { return false };
            if frames[caller].region != site.region {
                return false;
            }
            for pair in frames[caller..].windows(2).rev() {
                observer.end_frame(&pair[1], pair[0].function, now.wrapping_since(pair[1].start));
            }
            frames.truncate(caller + 1);
        }
        Transfer::Jump | Transfer::IndirectJump
            if (site.position == Position::Entry
                || site.position == Position::Unknown && transfer == Transfer::Jump)
                && top.link_depth == 0
                && top.function != site.function
                && top.role != Role::Binder =>
        {
            if top.role.is_stub() {
                observer.end_frame(top, parent.function, now.wrapping_since(top.start));
                observer.begin_frame(site.function, parent.function);
                *top = Frame::new(site, top.link, top.link.entrance, now);
            } else {
                observer.begin_frame(site.function, top.function);
                let frame = Frame::new(site, Link::UNKNOWN, Entrance::TailCall, now).linked_to(top);
                frames.push(frame);
            }
        }
        _ => return false,
    }
    true
}
