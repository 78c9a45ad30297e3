//! The suite's random cases, and the faults that only a browser has, as a wasm module. A failure panics.
#![cfg(target_family = "wasm")]

mod faults;
#[allow(unused_imports, reason = "only the native tests use some")]
#[path = "../../suite/properties/mod.rs"]
mod properties;
mod size;
#[allow(dead_code, reason = "only the native tests use some")]
#[path = "../../suite/support/mod.rs"]
mod support;

use wasm_bindgen::prelude::wasm_bindgen;

use crate::properties::{
    attention, conv, elementwise, formula, fused_matmul, gathers_and_loops, generators, index, matmul,
    program, reduce, scan, sort, weights,
};
use crate::support::devices;
use crate::support::draw::Draw;

/// Opens the devices that the cases share, and returns the adapter's name.
#[wasm_bindgen]
pub async fn open() -> String {
    console_error_panic_hook::set_once();
    devices::open_shared().await;
    devices::Profile::Native.gpu().adapter_info().name.clone()
}

macro_rules! cases {
    (seeded: [$($seeded:path,)*], single: [$($single:path,)*],) => {
        /// The cases that take a seed.
        #[wasm_bindgen]
        pub fn seeded() -> Vec<String> {
            vec![$(stringify!($seeded).into()),*]
        }

        /// The others.
        #[wasm_bindgen]
        pub fn single() -> Vec<String> {
            vec![$(stringify!($single).into()),*]
        }

        /// Runs one case.
        #[wasm_bindgen]
        pub async fn run(name: String, seed: u32) {
            match name.as_str() {
                $(stringify!($seeded) => $seeded(&mut Draw::new(seed.into())).await,)*
                $(stringify!($single) => $single().await,)*
                _ => panic!("there is no case {name}"),
            }
        }
    };
}

cases! {
    seeded: [
        attention::check_any_attention,
        conv::check_any_convolution,
        conv::check_fused_convolution,
        conv::check_pool,
        conv::check_pad,
        elementwise::check_arithmetic,
        elementwise::check_lerp,
        elementwise::check_copy,
        elementwise::check_integer_ties,
        formula::check_formula,
        fused_matmul::check_any_fused_product,
        gathers_and_loops::check_lookup,
        gathers_and_loops::check_loop,
        gathers_and_loops::check_long_loop,
        gathers_and_loops::check_several_results,
        faults::check_bad_index_in_a_formula,
        generators::check_random,
        generators::check_arange,
        index::check_take,
        index::check_scatter,
        index::check_compress,
        index::check_join_of_windows,
        index::check_op_on_windows,
        matmul::check_any_product,
        program::check_program,
        reduce::check_reduction,
        reduce::check_normalisation,
        scan::check_scan,
        sort::check_sort,
        sort::check_search,
        weights::check_decoding,
        weights::check_any_linear,
    ],
    single: [
        size::first_small_scans,
        size::a_long_line_of_bools_is_counted,
        size::a_tensor_past_two_to_the_32,
        size::an_axis_stops_short_of_two_to_the_32,
        size::no_length_builds_a_pipeline_after_warming_up_all_sizes,
        faults::blocking_calls_are_refused,
        faults::a_program_reports_each_runs_faults,
        faults::a_bad_index_spoils_its_own_result,
        faults::a_rejected_kernel_is_named_with_the_compilers_message,
        faults::warming_up_reports_a_rejected_kernel,
        faults::a_refused_page_is_reported_and_not_used_again,
        faults::a_destroyed_buffer_is_named_as_the_cause,
        faults::a_destroyed_device_gives_errors,
        faults::another_devices_queue_is_refused,
    ],
}
