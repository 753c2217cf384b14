//! The calls that the selected trace shows from start to end.

use foldhash::HashMap;

use crate::functions::FunctionId;
use crate::stacks::{Ending, Entrance, Frame, Moment, Track, Weight};

#[derive(Clone, Copy, Debug)]
pub(crate) struct WholeCall {
    pub(crate) function: FunctionId,
    /// How many frames are around its first.
    pub(crate) depth: usize,
    pub(crate) start: Moment,
    pub(crate) end: Moment,
    pub(crate) weight: Weight,
}

/// Finds them among the frames that end. A compiler mixes an inlined call with other code, so that one is all its frames
/// from its entry until the next, or until its real function ends. Those must be given in order.
#[derive(Debug, Default)]
pub(crate) struct WholeCalls {
    /// By track, in order of their real frames.
    inlined: HashMap<usize, Vec<OpenInlined>>,
}

#[derive(Debug)]
struct OpenInlined {
    /// The place of the real frame, and the instruction count at its start.
    real: (usize, u64),
    first: Frame,
    call: WholeCall,
}

impl WholeCalls {
    /// A frame has ended. Calls `found` with each call that is now known to be whole.
    #[inline]
    pub(crate) fn leave(
        &mut self,
        track: &Track<'_>,
        frame: &Frame,
        ending: Ending,
        mut found: impl FnMut(WholeCall),
    ) {
        let call = WholeCall {
            function: frame.function,
            depth: track.frames.len(),
            start: frame.start,
            end: track.now,
            weight: track.now - frame.start,
        };
        if frame.inlined_depth > 0 {
            return self.leave_inlined(track, frame, ending, call, found);
        }
        if !self.inlined.is_empty()
            && let Some(open) = self.inlined.get_mut(&track.number)
        {
            let real = (track.frames.len(), frame.start.instructions);
            let first = open.partition_point(|open| open.real.0 < real.0);
            open.drain(first..)
                .filter(|open| open.real == real && !ending.is_unseen())
                .for_each(|open| found(open.call));
        }
        if frame.is_call() && track.shows_whole(frame, ending) {
            found(call);
        }
    }

    #[inline(never)]
    fn leave_inlined(
        &mut self,
        track: &Track<'_>,
        frame: &Frame,
        ending: Ending,
        part: WholeCall,
        mut found: impl FnMut(WholeCall),
    ) {
        let place = track.frames.len() - usize::from(frame.inlined_depth);
        let real = (place, track.frames[place].start.instructions);
        let open = self.inlined.entry(track.number).or_default();
        // Their real frames have ended outside the selection.
        while open.pop_if(|open| open.real.0 >= place && open.real != real).is_some() {}
        let first = open.partition_point(|open| open.real.0 < place);
        let earlier = open[first..].iter().position(|open| open.first.chain == frame.chain);
        let earlier = earlier.map(|index| open.swap_remove(first + index));
        let is_whole = track.shows_whole(frame, ending);
        if frame.entrance == Entrance::Inlined {
            earlier.inspect(|earlier| found(earlier.call));
            open.extend(is_whole.then_some(OpenInlined { real, first: *frame, call: part }));
        } else if is_whole && let Some(mut earlier) = earlier {
            earlier.call.end = part.end;
            earlier.call.weight += part.weight;
            open.push(earlier);
        }
    }
}
