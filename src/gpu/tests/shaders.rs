//! Every branch of every template, through naga to the languages of devices that are not here.

use std::collections::{BTreeSet, HashSet};

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Expression, Module, Statement, TypeInner};

use super::workload::kernels_for;
use crate::gpu::profile::Matrices;
use crate::gpu::render::{TEMPLATES, environment, render_in};
use crate::gpu::{Class, Gpu, Profile};

const APPLE: Profile = Profile {
    class: Class::Apple,
    page: 1 << 30,
    window: 1 << 30,
    align: 32,
    grid_side: 65535,
    pass_cost: 1 << 31,
    workgroup_bytes: 32 << 10,
    storage_bindings: 28,
    may_bind_twice: true,
    mappable_pages: true,
    half_words: true,
    f16_conversions: true,
    matrices: Some(Matrices { side: 8, subgroup: 32, f16: true, f32: true }),
};
const BRANCH: &str = "// branch ";

/// The templates, with a comment that names each branch at its head.
fn marked_templates() -> Vec<(&'static str, String)> {
    let mark =
        |name: &str, (number, line): (usize, &str)| match ["//% if ", "//% elif ", "//% else", "//% for "]
            .iter()
            .any(|head| line.starts_with(head))
        {
            true => format!("{line}\n{BRANCH}{name}:{}\n", number + 1),
            false => format!("{line}\n"),
        };
    TEMPLATES
        .iter()
        .map(|&(name, source)| (name, source.lines().enumerate().map(|line| mark(name, line)).collect()))
        .collect()
}

fn branches(source: &str) -> impl Iterator<Item = String> {
    source.lines().filter_map(|line| Some(line.split_once(BRANCH)?.1.to_owned()))
}

/// Validates each kernel that `profile` needs, hands it to `emit`, and returns the branches taken.
fn translate(
    profile: Profile,
    capabilities: Capabilities,
    emit: fn(&Module, &ModuleInfo),
) -> BTreeSet<String> {
    let templates = marked_templates();
    let environment = environment(templates.iter().map(|(name, source)| (*name, source.as_str()))).unwrap();
    let mut taken = BTreeSet::new();
    for (variant, params) in kernels_for(&Gpu::for_test(), profile) {
        let source =
            render_in(&environment, &variant, &params).unwrap_or_else(|error| panic!("{variant}: {error:#}"));
        let module = naga::front::wgsl::parse_str(&source);
        let module = module.unwrap_or_else(|error| panic!("{variant}: {}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        let info = info.unwrap_or_else(|error| panic!("{variant}: {}", error.emit_to_string(&source)));
        assert!(workgroup_bytes(&module) <= profile.workgroup_bytes, "{variant}");
        let takes_vectors = profile.matrices.is_some_and(|matrices| matrices.side == 16);
        assert!(takes_vectors || matrices_point_at_scalars(&module, &info), "{variant}");
        let types: HashSet<_> = module.types.iter().map(|(_, ty)| &ty.inner).collect();
        assert_eq!(types.len(), module.types.len(), "{variant} has two names for one type");
        emit(&module, &info);
        taken.extend(branches(&source));
    }
    taken
}

/// Whether a branch is the one that stages fragments as vectors, which is never taken on Metal.
fn stores_vectors(branch: &str) -> bool {
    let (name, line) = branch.split_once(':').unwrap();
    let (_, source) = TEMPLATES.iter().find(|(own, _)| *own == name).unwrap();
    source.lines().skip(line.parse::<usize>().unwrap() - 2).take(2).any(|line| line == "//% if VECTORS")
}

fn workgroup_bytes(module: &Module) -> u32 {
    let shared = module.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
    shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx()).next_multiple_of(16)).sum()
}

fn matrices_point_at_scalars(module: &Module, info: &ModuleInfo) -> bool {
    let helpers = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    helpers.chain([(&module.entry_points[0].function, info.get_entry_point(0))]).all(|(function, info)| {
        let loads = function.expressions.iter().filter_map(|(_, expression)| match expression {
            Expression::CooperativeLoad { data, .. } => Some(data.pointer),
            _ => None,
        });
        let stores = function.body.iter().filter_map(|statement| match statement {
            Statement::CooperativeStore { data, .. } => Some(data.pointer),
            _ => None,
        });
        loads.chain(stores).all(|pointer| {
            let target = info[pointer].ty.inner_with(&module.types).pointer_base_type().unwrap();
            matches!(target.inner_with(&module.types), TypeInner::Scalar(_))
        })
    })
}

fn emit_msl(module: &Module, info: &ModuleInfo) {
    let options = msl::Options { lang_version: (3, 0), ..Default::default() };
    let (text, entries) = msl::write_string(module, info, &options, &Default::default()).unwrap();
    assert!(entries.entry_point_names[0].is_ok() && text.contains("kernel void"));
}

fn emit_hlsl(module: &Module, info: &ModuleInfo) {
    let (mut text, options, stage) =
        (String::new(), hlsl::Options::default(), hlsl::PipelineOptions::default());
    let entries = hlsl::Writer::new(&mut text, &options, &stage).write(module, info, None).unwrap();
    assert!(entries.entry_point_names[0].is_ok() && text.contains("numthreads"));
}

#[test]
fn every_template_branch_becomes_msl() {
    // The second is a Mac without Apple silicon, on which all but one of the self-tests fail.
    let f16_only = APPLE.matrices.map(|matrices| Matrices { f32: false, ..matrices });
    let profiles = [
        APPLE,
        Profile {
            class: Class::Discrete,
            matrices: f16_only,
            f16_conversions: false,
            half_words: false,
            ..APPLE
        },
    ];
    let capabilities = msl::supported_capabilities();
    let taken: BTreeSet<_> =
        profiles.into_iter().flat_map(|profile| translate(profile, capabilities, emit_msl)).collect();
    let all: BTreeSet<_> = marked_templates().iter().flat_map(|(_, source)| branches(source)).collect();
    let missed = all.difference(&taken).filter(|branch| !stores_vectors(branch));
    assert_eq!(missed.collect::<Vec<_>>(), [""; 0], "the workload misses these branches");
}

#[test]
fn the_portable_kernels_need_no_features_and_become_hlsl() {
    let profile =
        Profile { class: Class::Discrete, workgroup_bytes: 16352, storage_bindings: 8, ..APPLE.portable() };
    assert!(!translate(profile, Capabilities::empty(), emit_hlsl).is_empty());
}

#[test]
fn the_kernels_for_16_by_16_matrices_fit_their_device() {
    let matrices = Some(Matrices { side: 16, subgroup: 32, f16: true, f32: false });
    let profile = Profile { class: Class::Discrete, workgroup_bytes: 48 << 10, matrices, ..APPLE };
    let taken = translate(profile, Capabilities::all(), |_, _| ());
    assert!(taken.iter().any(|branch| stores_vectors(branch)));
}
