//! The call instructions that ran, by the addresses that they return to.

use foldhash::HashMap;
use unspool_flow::CodeId;
use unspool_recording::Recording;

use crate::functions::FunctionId;
use crate::stacks::CallInstruction;

/// A call instruction. [`Recording::locate`](unspool_recording::Recording::locate) names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallSite {
    /// The code that it is in.
    pub code: CodeId,
    /// Its address.
    pub address: u64,
}

#[derive(Debug, Default)]
pub(super) struct CallSites {
    pub(super) all: Vec<CallSite>,
    /// By return address: the place in `all` of the instruction before it, unless processes had different ones there.
    only: HashMap<u64, u32>,
    /// The others, each with its function.
    several: HashMap<u64, Vec<(u32, FunctionId)>>,
}

impl CallSites {
    pub(super) fn of(recording: &Recording, calls: impl IntoIterator<Item = CallInstruction>) -> CallSites {
        let place = |site: CallSite| {
            let location = recording.locate(site.code, site.address);
            (site.address, location.map(|location| (location.module().index(), location.position())))
        };
        let (mut all, mut several) = (Vec::new(), HashMap::<_, Vec<(u32, _)>>::default());
        for CallInstruction { code, address, return_address, function } in calls {
            let (site, known) = (CallSite { code, address }, several.entry(return_address).or_default());
            // Each version of an address space has its own code, and most have the same instruction.
            if !known.iter().any(|it| it.1 == function && place(all[it.0 as usize]) == place(site)) {
                known.push((all.len() as u32, function));
                all.push(site);
            }
        }
        let only = several.extract_if(|_, known| known.len() == 1);
        CallSites { all, only: only.map(|(address, known)| (address, known[0].0)).collect(), several }
    }

    /// Where processes had different calls before the address, the calling function must tell which it was.
    #[inline]
    pub(super) fn find(
        &self,
        return_address: u64,
        caller: impl FnOnce() -> Option<FunctionId>,
    ) -> Option<u32> {
        self.only.get(&return_address).copied().or_else(|| {
            let (known, caller) = (self.several.get(&return_address)?, caller()?);
            let mut fitting = known.iter().filter(|&&(_, function)| function == caller);
            fitting.next().filter(|_| fitting.next().is_none()).map(|&(site, _)| site)
        })
    }
}
