//! Compiles a kernel's Metal source for the CPU, and loads it.
//!
//! Metal's language is C++ with attributes. `metal_stdlib.hpp` supplies its library, and a few generated
//! lines call the kernel with the arguments that its attributes ask for.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use libloading::Library;

use crate::translate::{self, Metal, Source};
use crate::workgroup::Thread;

const FLAGS: &[&str] = &[
    // wgpu leaves Metal's fast math on. The compiler is not told that subnormals will be flushed, which is
    // the harder case: it may then test a float in place of its bits.
    "-O2",
    "-ffast-math",
    // Metal has no double.
    "-Xclang=-cl-single-precision-constant",
    // A GPU has fused multiply-add, and each thread is scalar. x86's own estimate of a root turns 0 into NaN.
    "-march=x86-64-v3",
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-mrecip=none",
    "-std=c++17",
    "-fno-exceptions",
    "-w",
    "-fPIC",
    "-shared",
    "-nostartfiles",
    "-lm",
];

pub struct Kernel {
    pub label: String,
    /// The generated file, which the messages about this kernel's lines refer to.
    pub path: PathBuf,
    pub threads: u32,
    pub slots: Vec<(u32, u32)>,
    pub run_thread: unsafe extern "C" fn(&mut Thread),
    _library: Library,
}

impl Kernel {
    pub fn build(source: &Source) -> Self {
        let metal = translate::to_metal(source);
        let program = program(&source.label, &metal);
        let folder =
            PathBuf::from(crate::setting("STAND_IN_KERNELS").expect("STAND_IN_KERNELS names a folder"));
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((&program, FLAGS));
        let (path, object) =
            (folder.join(format!("{hash:016x}.cpp")), folder.join(format!("{hash:016x}.so")));
        if !object.exists() {
            write_whole(&path, |temporary| std::fs::write(temporary, program).expect("the source is saved"));
            write_whole(&object, |temporary| {
                let clang = crate::clang().expect("these hooks are in use only with a compiler");
                let status = Command::new(clang).arg(&path).args(FLAGS).arg("-o").arg(temporary).status();
                assert!(status.expect("clang starts").success(), "clang refuses {}", source.label);
            });
        }
        // The script looks for this, to tell a run that passed from one in which no kernel came here.
        crate::setting("STAND_IN_RAN")
            .inspect(|mark| std::fs::write(mark, "ran").expect("the mark is saved"));
        // SAFETY: the library was compiled from `program`, which defines `run_thread` with this type.
        let (run_thread, library) = unsafe {
            let library = Library::new(&object).expect("the compiled kernel loads");
            (*library.get(b"run_thread").expect("it has its entry point"), library)
        };
        let Metal { threads, slots, .. } = metal;
        Self { label: source.label.clone(), path, threads, slots, run_thread, _library: library }
    }
}

/// Other threads and processes may be building the same kernel, and must never see half a file.
fn write_whole(path: &Path, write: impl FnOnce(&Path)) {
    let temporary = tempfile::NamedTempFile::new_in(path.with_file_name("")).expect("the folder is writable");
    write(temporary.path());
    temporary.persist(path).expect("the file is renamed");
}

fn program(label: &str, metal: &Metal) -> String {
    let entry = &metal.entry_point;
    let (_, signature) =
        metal.text.split_once(&format!("kernel void {entry}(")).expect("naga wrote the kernel");
    let parameters = signature.lines().skip(1).take_while(|line| !line.starts_with(')'));
    let (mut shared, mut arguments) = (String::new(), Vec::new());
    for parameter in parameters.map(|line| line.trim_start_matches([',', ' '])) {
        let (declaration, attribute) = parameter.split_once(" [[").unwrap_or((parameter, ""));
        let (kind, name) = declaration.rsplit_once(' ').expect("a type and a name");
        let (kind, attribute) = (kind.trim_end_matches('&'), attribute.trim_end_matches(']'));
        arguments.push(match attribute.strip_prefix("buffer") {
            Some(_) if kind.ends_with("_mslBufferSizes") => buffer_sizes(metal),
            Some(slot) => format!("*({kind}*)self->bindings[{slot}].address"),
            None if kind.starts_with("threadgroup") => {
                shared += &format!("{kind} {name}; ");
                format!("((Shared*)self->shared)->{name}")
            }
            None => format!("self->{attribute}()"),
        });
    }
    let body =
        String::from_iter(metal.text.split_inclusive('\n').filter(|line| !line.starts_with("#include")));
    format!(
        "// {label}\n{library}\nnamespace {{\n{body}\nstruct Shared {{ {shared}}};\n}}\n\
         extern \"C\" void run_thread(stand_in::Thread* self) {{\n    \
             stand_in::current = self;\n    {entry}(\n        {arguments});\n}}\n",
        library = include_str!("metal_stdlib.hpp"),
        body = with_swizzles_as_calls(&body),
        arguments = arguments.join(",\n        "),
    )
}

/// naga's struct has a field for each array of unknown length, in the order of their slots.
fn buffer_sizes(metal: &Metal) -> String {
    let slots = metal.size_fields.iter().enumerate();
    let sized = slots.filter(|(_, field)| metal.text.contains(&format!("uint size{field};")));
    let sizes = Vec::from_iter(sized.map(|(slot, _)| format!("uint(self->bindings[{slot}].bytes)")));
    format!("_mslBufferSizes {{{}}}", sizes.join(", "))
}

/// Turns `v.zx` into `v.swizzle(2, 0)`, since a C++ struct cannot have a member for every order.
fn with_swizzles_as_calls(text: &str) -> String {
    let rewrite = |after_dot: &str| {
        let rest = after_dot.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let member = &after_dot[..after_dot.len() - rest.len()];
        match member.chars().map(|c| Some("xyzw".find(c)?.to_string())).collect::<Option<Vec<_>>>() {
            Some(indices) if indices.len() > 1 => format!("swizzle({}){rest}", indices.join(", ")),
            _ => after_dot.into(),
        }
    };
    Vec::from_iter(text.split('.').map(rewrite)).join(".")
}
