//! Kernels: how a launch is described and recorded, and how its template becomes a pipeline.

mod fields;
mod launch;
mod page_crossing;
mod pipelines;
mod place;
mod precompile;
mod recorder;
pub(crate) mod render;
mod sharing;
mod statements;
mod steps;
mod variant;

pub(crate) use fields::{Count, Field, Names, Options, Stride, Value, Wide, fields, kernel};
pub(crate) use launch::{Binding, Launch};
pub(crate) use pipelines::{Pipeline, Pipelines};
pub(crate) use place::{Place, View};
pub(crate) use recorder::{Recorder, Recording};
pub(crate) use sharing::SharedBindings;
pub(crate) use steps::{MAX_INPUTS, MAX_SCALAR_WORDS, Source, Step, input_name, output_name};
#[cfg(test)]
pub(crate) use variant::Variant;
pub(crate) use variant::{Fetch, Fusion, Kernel, Nans, most_axes};
