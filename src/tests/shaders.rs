//! Every branch of every template, through naga to the languages of devices that are not here.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use naga::back::pipeline_constants::process_overrides;
use naga::back::{hlsl, msl};
use naga::compact::{KeepUnused, compact};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Expression, Module, ShaderStage, Statement, TypeInner};

use super::workload::kernels_for;
use crate::Gpu;
use crate::device::{Class, Matrices, Profile};
use crate::kernel::render::{environment, render_in, templates};

/// What an M-series GPU reports.
const APPLE: Profile = Profile {
    class: Class::Apple,
    tuned: None,
    page: 1 << 30,
    window: 1 << 30,
    align: 32,
    grid_side: 65535,
    pass_cost: 1 << 31,
    most_pipelines: 1024,
    workgroup_bytes: 32 << 10,
    workgroup_threads: 1024,
    storage_bindings: 28,
    may_bind_twice: true,
    mappable_pages: true,
    half_words: true,
    int64: true,
    f16_conversions: true,
    factors_fma: false,
    subgroup_barriers: true,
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
    templates()
        .map(|(name, source)| (name, source.lines().enumerate().map(|line| mark(name, line)).collect()))
        .collect()
}

fn branches(source: &str) -> impl Iterator<Item = String> {
    source.lines().filter_map(|line| Some(line.split_once(BRANCH)?.1.to_owned()))
}

struct Kernel<'a> {
    label: String,
    template: &'static str,
    params: &'a [&'static str],
    source: &'a str,
    module: Module,
    info: ModuleInfo,
}

/// Validates each kernel that `profile` needs, hands it to `emit`, and returns the branches taken.
fn translate(
    profile: Profile,
    capabilities: Capabilities,
    mut emit: impl FnMut(&Kernel),
) -> BTreeSet<String> {
    let templates = marked_templates();
    let environment = environment(templates.iter().map(|(name, source)| (*name, source.as_str()))).unwrap();
    let mut taken = BTreeSet::new();
    for kernel in kernels_for(&Gpu::for_test(), profile.clone()) {
        let variant = &kernel.variant;
        let source = render_in(&environment, &kernel).unwrap_or_else(|error| panic!("{variant}: {error:#}"));
        let module = naga::front::wgsl::parse_str(&source);
        let module = module.unwrap_or_else(|error| panic!("{variant}: {}", error.emit_to_string(&source)));
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
        let info = info.unwrap_or_else(|error| panic!("{variant}: {}", error.emit_to_string(&source)));
        assert!(workgroup_bytes(&module) <= profile.workgroup_bytes, "{variant}");
        let takes_vectors = profile.matrices.is_some_and(|matrices| matrices.side == 16);
        assert!(takes_vectors || matrices_point_at_scalars(&module, &info), "{variant}");
        let mut types = HashSet::new();
        let repeated = module.types.iter().find(|(_, ty)| !types.insert(&ty.inner));
        assert_eq!(repeated, None, "{variant} has two names for one type");
        emit(&Kernel {
            label: variant.to_string(),
            template: variant.template,
            params: &kernel.fields,
            source: &source,
            module,
            info,
        });
        taken.extend(branches(&source));
    }
    taken
}

/// Whether a branch is the one that stages fragments as vectors, which is never taken on Metal.
fn stores_vectors(branch: &str) -> bool {
    <[_; 2]>::from(lines_at(branch)).contains(&"//% if VECTORS")
}

/// The line that opens a branch, and the one before it.
fn lines_at(branch: &str) -> (&'static str, &'static str) {
    let (name, line) = branch.split_once(':').unwrap();
    let (_, source) = templates().find(|(own, _)| *own == name).unwrap();
    let at = |number: usize| source.lines().nth(number - 1).unwrap();
    let line = line.parse::<usize>().unwrap();
    (at(line), at(line - 1))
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

/// The module as each of wgpu's back ends hands it to naga's writer.
fn as_written<'a>(Kernel { module, info, .. }: &'a Kernel) -> (Cow<'a, Module>, Cow<'a, ModuleInfo>) {
    process_overrides(module, info, Some((ShaderStage::Compute, "main")), &Default::default()).unwrap()
}

fn emit_msl(kernel: &Kernel) {
    let (module, info) = as_written(kernel);
    let options = msl::Options { lang_version: (3, 0), ..Default::default() };
    let (text, entries) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(entries.entry_point_names[0].is_ok() && text.contains("kernel void"));
    let mut used = module.clone().into_owned();
    compact(&mut used, KeepUnused::No);
    assert_eq!(module.functions.len(), used.functions.len(), "{} gives Metal dead code", kernel.label);
}

fn emit_hlsl(kernel: &Kernel) {
    let (module, info) = as_written(kernel);
    let (mut text, options, stage) =
        (String::new(), hlsl::Options::default(), hlsl::PipelineOptions::default());
    let entries = hlsl::Writer::new(&mut text, &options, &stage).write(&module, &info, None).unwrap();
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
            factors_fma: true,
            half_words: false,
            int64: false,
            ..APPLE
        },
    ];
    let capabilities = msl::supported_capabilities();
    let taken: BTreeSet<_> =
        profiles.into_iter().flat_map(|profile| translate(profile, capabilities, emit_msl)).collect();
    assert_all_taken(&taken, stores_vectors);
}

/// `tests/browser/run tint` hands these to Tint.
#[test]
fn the_browsers_kernels_take_every_branch_that_a_browser_can() {
    let (folder, mut count) = (std::env::var_os("WIDETILE_WGSL_FOLDER").map(PathBuf::from), 0);
    let mut save = |Kernel { label, source, .. }: &Kernel| {
        count += 1;
        if let Some(folder) = &folder {
            std::fs::write(folder.join(format!("{count}.wgsl")), format!("// {label}\n{source}")).unwrap();
        }
    };
    // A browser tells a software adapter from the rest, and no more. Its limits may be the defaults.
    let roomy = Profile { class: Class::Integrated, f16_conversions: true, ..APPLE.portable() };
    let plain = Profile {
        class: Class::Software,
        workgroup_bytes: 16 << 10,
        storage_bindings: 8,
        ..APPLE.portable()
    };
    let taken = [roomy, plain].map(|profile| translate(profile, Capabilities::default(), &mut save));
    assert_all_taken(&taken.into_iter().flatten().collect(), is_native_only);
}

fn assert_all_taken(taken: &BTreeSet<String>, is_exempt: fn(&str) -> bool) {
    let all: BTreeSet<_> = marked_templates().iter().flat_map(|(_, source)| branches(source)).collect();
    let missed = all.difference(taken).filter(|branch| !is_exempt(branch));
    assert_eq!(missed.collect::<Vec<_>>(), [""; 0], "the workload misses these branches");
}

/// Whether a branch needs cooperative matrices, 16-bit storage or a buffer that is bound twice.
fn is_native_only(branch: &str) -> bool {
    let templates = [
        "matmul/cooperative:",
        "matmul/staging/fragments:",
        "matmul/multiply/",
        "matmul/scaling/",
        "matmul/rescale:",
        "attention/cooperative:",
        "attention/fragments:",
        "attention/seen_tiles:",
        "elementwise/broadcast:",
    ];
    let features = ["TAILS", "ANCHORED", "INT64", "half_words", r#"== "half""#, "ONLY_FALLBACKS"];
    // Only the matrices' tiles prefetch several steps.
    let matrix_steps = ["turn > 0", "range(1, PREFETCH)"];
    let (head, _) = lines_at(branch);
    templates.iter().any(|name| branch.starts_with(name))
        || features.iter().chain(&matrix_steps).any(|condition| head.contains(condition))
}

#[test]
fn the_portable_kernels_need_no_features_and_become_hlsl() {
    let profile =
        Profile { class: Class::Discrete, workgroup_bytes: 16352, storage_bindings: 8, ..APPLE.portable() };
    assert!(!translate(profile, Capabilities::empty(), emit_hlsl).is_empty());
}

#[test]
fn the_kernels_for_16_by_16_matrices_fit_their_device_and_read_all_their_parameters() {
    let matrices = Some(Matrices { side: 16, subgroup: 32, f16: true, f32: false });
    let profile = Profile { class: Class::Discrete, workgroup_bytes: 48 << 10, matrices, ..APPLE };
    let mut is_read = BTreeMap::<_, bool>::new();
    let taken = translate(profile, Capabilities::all(), |kernel| {
        let read = params_read(kernel);
        for &param in kernel.params {
            *is_read.entry((kernel.template, param)).or_default() |= read.contains(param);
        }
    });
    assert!(taken.iter().any(|branch| stores_vectors(branch)));
    is_read.retain(|_, is_read| !*is_read);
    assert!(is_read.is_empty(), "no variant reads these parameters: {:?}", is_read.keys());
}

/// The fields of `params` that the kernel's live code reads.
fn params_read(kernel: &Kernel) -> HashSet<String> {
    let (module, _) = as_written(kernel);
    let (params, global) =
        module.global_variables.iter().find(|(_, global)| global.space == AddressSpace::Uniform).unwrap();
    let TypeInner::Struct { members, .. } = &module.types[global.ty].inner else {
        panic!("{}", kernel.label)
    };
    let functions =
        module.functions.iter().map(|(_, function)| function).chain([&module.entry_points[0].function]);
    let read = functions.flat_map(|function| {
        function.expressions.iter().filter_map(|(_, expression)| match *expression {
            Expression::AccessIndex { base, index }
                if function.expressions[base] == Expression::GlobalVariable(params) =>
            {
                members[index as usize].name.clone()
            }
            _ => None,
        })
    });
    read.collect()
}

#[test]
fn a_misspelt_option_is_an_error() {
    for source in ["//% if UNROL\n//% endif\n", "//% if UNROL is defined\n//% endif\n"] {
        let environment = environment([("kernel", source)].into_iter()).unwrap();
        assert!(
            environment.get_template("kernel").unwrap().render(minijinja::context! { UNROLL => 1 }).is_err()
        );
    }
}
