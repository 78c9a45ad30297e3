//! The library as a user sees it. One binary, so that all tests share their pipelines.

mod accuracy;
mod attention;
mod bits;
mod buffers;
mod casts;
mod conv;
mod display;
mod elementwise;
#[cfg(any(feature = "gguf", feature = "npy", feature = "safetensors"))]
mod files;
mod float_sums;
mod formulas;
mod functions;
mod fused_matmul;
mod gpt2;
mod habits;
mod index;
#[cfg(feature = "gguf")]
mod llama;
mod lookups;
mod loops;
mod matmul;
#[cfg(feature = "ndarray")]
mod ndarray;
mod normalize;
mod programs;
mod properties;
mod random;
mod reduce;
mod refusals;
mod reliability;
mod resnet;
#[cfg(all(unix, feature = "npy"))]
mod saving;
mod scan;
mod scatter;
mod search;
mod several_results;
mod size;
mod sort;
mod split_matmul;
mod stand_in;
mod support;
mod tuning;
mod waiting;
mod weights;
