//! What runs ops in order to learn about a device, or to ready it: self-tests, tuning and warm-up.

mod known_attention;
mod known_conversions;
mod known_product;
mod self_test;
pub(crate) mod tuning;
mod warm_up;

pub use self_test::SelfTest;
pub(crate) use self_test::self_test;
pub use tuning::Tuning;
pub use warm_up::OpKind;
