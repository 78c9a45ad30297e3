//! The figures at which planners change from one kernel or shape to another, apart from the algorithms that use them.
//! They were found on an H200. Those that count threads or work are for one core, and so scale to other devices.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod matmul;
pub(crate) mod reduce;
pub(crate) mod scan;
pub(crate) mod weights;
