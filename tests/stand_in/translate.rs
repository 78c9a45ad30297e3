//! From the SPIR-V that wgpu hands to the driver, back to its WGSL, and on to what wgpu would hand to Metal.

use std::ffi::CStr;
use std::sync::LazyLock;

use naga::back::{msl, pipeline_constants, spv};
use naga::valid::{ModuleInfo, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ShaderStage, StorageAccess};

/// How the label of each of the library's shaders starts.
const OUR_LABEL: &str = "widetile ";
const ENTRY_POINT: &str = "main";

pub static EMPTY_KERNEL: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (module, info) = parse("@compute @workgroup_size(1) fn main() {}");
    spv::write_vec(&module, &info, &Default::default(), None).expect("naga writes an empty kernel")
});

pub struct Source {
    pub label: String,
    wgsl: String,
}

/// The source of a shader of ours. With `WGPU_DEBUG=1`, naga leaves it in the SPIR-V beside the label.
pub fn our_source(spirv: &[u32]) -> Option<Source> {
    const HEADER_WORDS: usize = 5;
    const OP_SOURCE_CONTINUED: u16 = 2;
    const OP_SOURCE: u16 = 3;
    const OP_STRING: u16 = 7;
    let text = |words: &[u32]| {
        CStr::from_bytes_until_nul(bytemuck::cast_slice(words))
            .map_or(Vec::new(), |text| text.to_bytes().into())
    };
    let (mut label, mut wgsl, mut rest) = (Vec::new(), Vec::new(), &spirv[HEADER_WORDS..]);
    while let Some(&first) = rest.first() {
        match (first as u16, rest.split_off(..(first >> 16) as usize)?) {
            (OP_STRING, [_, _, words @ ..]) => label = text(words),
            (OP_SOURCE, [_, _, _, _, words @ ..]) | (OP_SOURCE_CONTINUED, [_, words @ ..]) => {
                wgsl.extend(text(words))
            }
            _ => {}
        }
    }
    let label = String::from_utf8(label).ok()?.strip_prefix(OUR_LABEL)?.into();
    Some(Source { label, wgsl: String::from_utf8(wgsl).ok()? })
}

pub struct Metal {
    pub text: String,
    pub entry_point: String,
    pub threads: u32,
    /// The group and binding behind each of Metal's buffer slots.
    pub slots: Vec<(u32, u32)>,
    /// For each buffer slot, the number by which naga asks for its size.
    pub size_fields: Vec<usize>,
}

/// These are the steps and options of wgpu's Metal back end, for a module without runtime checks.
pub fn to_metal(source: &Source) -> Metal {
    let (module, info) = parse(&source.wgsl);
    let entry_point = Some((ShaderStage::Compute, ENTRY_POINT));
    let (module, info) =
        pipeline_constants::process_overrides(&module, &info, entry_point, &Default::default())
            .expect("the kernel's overrides have defaults");

    let (mut resources, mut slots, mut size_fields) = (msl::EntryPointResources::default(), vec![], vec![]);
    for (handle, global) in module.global_variables.iter() {
        let Some(binding) = global.binding else { continue };
        let mutable =
            matches!(global.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE));
        let target = msl::BindTarget { buffer: Some(slots.len() as u8), mutable, ..Default::default() };
        resources.resources.insert(binding, target);
        slots.push((binding.group, binding.binding));
        size_fields.push(handle.index());
    }
    resources.sizes_buffer = Some(slots.len() as u8);
    let options = msl::Options {
        lang_version: (3, 2),
        per_entry_point_map: [(ENTRY_POINT.into(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: Default::default(),
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let (text, mut translation) = msl::write_string(&module, &info, &options, &Default::default())
        .unwrap_or_else(|error| panic!("{} has no Metal source: {error}", source.label));
    let entry_point = translation.entry_point_names.remove(0).expect("every binding has a slot");
    let [threads, 1, 1] = module.entry_points[0].workgroup_size else {
        panic!("the workgroups of {} have more than one dimension", source.label)
    };
    Metal { text, entry_point, threads, slots, size_fields }
}

fn parse(wgsl: &str) -> (Module, ModuleInfo) {
    let module = naga::front::wgsl::parse_str(wgsl).expect("wgpu has parsed it");
    let info = Validator::new(ValidationFlags::all(), msl::supported_capabilities()).validate(&module);
    (module, info.unwrap_or_else(|error| panic!("Metal lacks a feature: {}", error.emit_to_string(wgsl))))
}
