//! Which frames are reported.

use unspool_recording::Summary;

use crate::functions::Function;

/// What [`Calls::for_each_with`](crate::Calls::for_each_with) leaves out or sums up. The default is nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallFilter {
    /// The least duration of a frame or an untraced span: in time, or else in instructions. With one, a frame enters
    /// only once it has proved so long, which is after any writes that came in it until then.
    pub shortest: u64,
    /// How many levels of frames there are at most.
    pub depth: usize,
    /// Whether PLT stubs and veneers are passed over.
    pub hide_stubs: bool,
    /// Whether all calls that one frame makes of one function are reported once, in the place of the first, and with
    /// what they call folded likewise. [`CallEvent::folded`](crate::CallEvent::folded) has their sums. Events then come
    /// late, and track by track.
    pub fold: bool,
}

impl Default for CallFilter {
    fn default() -> Self {
        CallFilter { shortest: 0, depth: usize::MAX, hide_stubs: false, fold: false }
    }
}

/// What a [`CallFilter`] left out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallReport {
    /// How many frames and untraced spans were too short.
    pub too_short: u64,
    /// How many frames were too deep.
    pub too_deep: u64,
    /// The gaps, and how much was decoded.
    pub summary: Summary,
}

/// Where the frames of a function are reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    Everywhere,
    /// Only inside a frame that is reported.
    Inside,
    Nowhere,
}

/// By function. A stub that was chosen is not hidden.
pub(super) fn visibilities(
    functions: &[Function],
    is_chosen: Option<&[bool]>,
    hide_stubs: bool,
) -> Vec<Visibility> {
    let is_stub = |function: &Function| function.name.ends_with("@plt") || &*function.name == ".plt";
    let visibility = |(index, function)| match is_chosen.map(|is_chosen| is_chosen[index]) {
        Some(true) => Visibility::Everywhere,
        _ if hide_stubs && is_stub(function) => Visibility::Nowhere,
        Some(false) => Visibility::Inside,
        None => Visibility::Everywhere,
    };
    functions.iter().enumerate().map(visibility).collect()
}
