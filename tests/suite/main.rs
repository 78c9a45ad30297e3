//! The library as a user sees it. One binary, so that all tests share their pipelines.

mod properties;
mod support;
