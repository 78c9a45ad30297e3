//! What an op is, and the readers of its recording: running it, explaining it, warming it up and keeping it in a program.

pub(crate) mod all_sizes;
mod builder;
mod execute;
mod explain;
mod op;
mod program;
mod report;

pub(crate) use all_sizes::Trial;
pub(crate) use builder::{all_sizes_methods, dtype_method, one_size_methods, planning_methods, run_methods};
pub(crate) use execute::{
    Pipelines, known, run, run_exactly, run_into, run_into_first, run_one, run_plain, run_untested,
};
pub(crate) use explain::explain;
pub use explain::{Explanation, KernelUse};
pub(crate) use op::{InPlace, Op, Record, Results, Targets, operands, record};
pub use program::Program;
pub use report::{CallUse, KernelTime, ProgramExplanation, ProgramProfile};
