//! The values of `--weight`.

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Measure {
    /// Executed instructions
    Instructions,
    /// Elapsed time, with a frame for each kind of untraced time
    Time,
}
