//! The first pass over calls, returns and the simplest tail calls, which nearly all steps are.
//!
//! [`Local::play`](crate::stacks::local::Local::play) is the plain algorithm, and the second pass uses that alone. This
//! does the same for stacks with no inlined frames, and asks only what is needed to tell that a step is one of those.

use crate::functions::{Position, Role};
use crate::stacks::frame::{Entrance, Frame, Link};
use crate::stacks::legs::LegObserver;
use crate::stacks::local::MAX_LOCAL_DEPTH;
use crate::stacks::steps::{Action, Steps, Transfer};

/// Plays steps from the one at `start` on, and returns the index of the first that it cannot. The frame at the last
/// barrier is the first.
#[inline(never)]
pub(super) fn play(steps: Steps<'_>, start: usize, frames: &mut Vec<Frame>, observer: &mut impl LegObserver) -> usize {
    let parts = steps.parts(start);
    let end = start + parts.len();
    for (index, (action, now)) in parts.enumerate() {
        let (&Action::Branch(transfer, target, address), Some(top)) = (action, frames.last()) else {
            return start + index;
        };
        let site = target.site;
        match transfer {
            Transfer::Call if frames.len() <= MAX_LOCAL_DEPTH => {
                observer.begin_frame(site.function, top.function);
                let link = Link { return_to: Some(address), entrance: Entrance::Call };
                frames.push(Frame::new(site, link, Entrance::Call, now));
            }
            Transfer::Return => {
                let first = frames.len() - 1 - usize::from(top.link_depth);
                let link = Link { return_to: Some(address), entrance: Entrance::Call };
                if first == 0 || top.link != link || frames[first - 1].region != site.region {
                    return start + index;
                }
                for pair in frames[first - 1..].windows(2).rev() {
                    observer.end_frame(&pair[1], pair[0].function, now);
                }
                frames.truncate(first);
            }
            Transfer::Jump | Transfer::IndirectJump
                if site.position == Position::Entry
                    && top.link_depth == 0
                    && top.function != site.function
                    && top.role != Role::Binder
                    =>
            {
                let [.., parent, top] = &mut frames[..] else { return start + index };
                if top.role.is_stub() {
                    observer.end_frame(top, parent.function, now);
                    observer.begin_frame(site.function, parent.function);
                    *top = Frame::new(site, top.link, top.link.entrance, now);
                } else {
                    observer.begin_frame(site.function, top.function);
                    let frame = Frame::new(site, Link::UNKNOWN, Entrance::TailCall, now).linked_to(top);
                    frames.push(frame);
                }
            }
            _ => return start + index,
        }
    }
    end
}
