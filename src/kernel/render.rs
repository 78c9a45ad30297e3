//! Generates a kernel's WGSL from its template.
//!
//! naga does not unroll loops, so register tiles have to be written out. Template statements are
//! lines that start with `//%`, which leaves each file readable as WGSL.

use std::collections::HashMap;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::steps::{self, Source, Step};
use super::variant::{Cell, Kernel, Role, Slot, most_axes};
use crate::DType;
use crate::layout::MAX_RANK;

/// The name and the source of each file under `wgsl/`.
pub(crate) fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/wgsl");
    let files = FOLDER.dirs().flat_map(Dir::files);
    files.filter_map(|file| Some((file.path().to_str()?.strip_suffix(".wgsl")?, file.contents_utf8()?)))
}

static ENVIRONMENT: LazyLock<Result<Environment<'static>, String>> =
    LazyLock::new(|| environment(templates()).map_err(|error| format!("{error:#}")));

pub(crate) fn environment<'a>(
    templates: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<Environment<'a>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder().line_statement_prefix("//%").keep_trailing_newline(true).build()?,
    );
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    for (name, source) in templates {
        environment.add_template(name, source)?;
    }
    Ok(environment)
}

pub(crate) fn render(kernel: &Kernel) -> Result<String, String> {
    let environment = ENVIRONMENT.as_ref().map_err(String::clone)?;
    render_in(environment, kernel).map_err(|error| format!("{error:#}"))
}

pub(crate) fn render_in(
    environment: &Environment,
    Kernel { variant, fields, .. }: &Kernel,
) -> Result<String, minijinja::Error> {
    let lowercase = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
    let operand = |(index, slot): (usize, &Slot)| {
        let size = slot.dtype.map_or(0, DType::size) as u32;
        context! {
            name => slot.name,
            buffer => if let Role::InPlace(output) = slot.role { variant.slots[usize::from(output)].name } else { slot.name },
            bound => slot.is_bound(),
            binding => variant.slots[..index].iter().filter(|slot| slot.is_bound()).count(),
            constant => slot.role == Role::Constant,
            output => slot.role == Role::Output,
            access => if slot.role == Role::Input { "read" } else { "read_write" },
            cell => lowercase(&slot.cell),
            cell_words => slot.cell.bytes().div_ceil(4),
            dtype => slot.dtype.map_or("", DType::name),
            size,
            kind => slot.kind.name(),
            lanes => slot.lanes,
            lane_axis => slot.lane_axis,
            words => (size * slot.lanes).div_ceil(4),
            fetch => lowercase(&slot.fetch),
        }
    };
    let operands: Vec<Value> = variant.slots.iter().enumerate().map(operand).collect();
    let has_step = |is_it: &dyn Fn(&Step) -> bool| variant.steps.iter().any(is_it);
    let is_cast = |dtype: &DType| has_step(&|step| step.source == Source::Through(*dtype));
    let is_used = |dtype: &DType| {
        let holds = |slot: &Slot| slot.role != Role::Constant && slot.dtype.is_none_or(|own| own == *dtype);
        variant.slots.iter().any(holds) || is_cast(dtype)
    };
    let is_class = |dtype: &DType| {
        has_step(&|step| matches!(step.source, Source::Call { class, .. } if class == *dtype))
    };
    let steps = variant.steps.iter().zip(steps::expressions(&variant.steps));
    let inputs = variant.steps.iter().filter(|step| step.source == Source::Input);
    let describe = |dtype: DType| {
        context! {
            name => dtype.name(),
            code => dtype as u32,
            size => dtype.size(),
            float => dtype.is_float(),
            signed => dtype.is_signed_integer(),
        }
    };
    let has_kind = |kind: &DType| {
        variant.accumulator == *kind
            || variant.slots.iter().any(|slot| slot.kind == *kind)
            || has_step(&|step| step.kind == *kind)
    };
    let kinds = [DType::U32, DType::U64, DType::F32].into_iter().filter(has_kind);
    let dtypes = DType::ALL.into_iter().filter(is_used);
    let quads = variant.quads as usize;
    let pick = |operand| match quads {
        1 => format!("[{operand}]"),
        _ => format!("[{}][{}]", operand / 4, operand % 4),
    };
    let consts = variant.consts.iter().map(|&(name, value)| context! { name, value });

    let shared = [
        ("formula", variant.formula.into()),
        ("accumulator", variant.accumulator.name().into()),
        ("steps", steps.map(|(step, value)| context! { value, kind => step.kind.name() }).collect()),
        ("input_kinds", inputs.map(|step| step.kind.name()).collect()),
        ("classes", DType::ALL.into_iter().filter(is_class).map(DType::name).collect()),
        ("casts", DType::ALL.into_iter().filter(is_cast).map(DType::name).collect()),
        ("kinds", kinds.map(DType::name).collect()),
        ("types", context! { u32 => "u32", u64 => "vec2<u32>", f32 => "f32" }),
        ("quads", quads.into()),
        ("pick", (0..4 * quads).map(pick).collect()),
        // Lines keep one axis to count them by, even where every axis is reduced.
        ("most_axes", most_axes(variant.slots.len(), fields.len(), 4 * quads).min(MAX_RANK + 1).into()),
        ("native_f16", variant.native_f16.into()),
        ("half_words", variant.slots.iter().any(|slot| slot.cell == Cell::Half).into()),
        ("dtypes", dtypes.map(describe).collect()),
        ("consts", consts.collect()),
        ("fields", fields.iter().copied().collect()),
        ("operands", operands.iter().cloned().collect()),
    ];
    let by_name = variant.slots.iter().map(|slot| slot.name).zip(operands.iter().cloned());
    let consts = variant.consts.iter().map(|&(name, value)| (name, Value::from(value)));
    let values = Value::from_pairs(shared.into_iter().chain(by_name).chain(consts));
    Ok(expand_aliases(&environment.get_template(variant.template)?.render(values)?))
}

/// Writes each alias out where it is used. naga makes an alias a type of its own, and the Metal
/// compiler would then refuse to pass one array for its equal.
fn expand_aliases(source: &str) -> String {
    let mut aliases = HashMap::<&str, String>::new();
    let mut expanded = String::with_capacity(source.len());
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let expand = |text: &str, aliases: &HashMap<&str, String>, into: &mut String| {
        for token in text.split_inclusive(is_separator) {
            let word = token.trim_end_matches(is_separator);
            into.extend([aliases.get(word).map_or(word, String::as_str), &token[word.len()..]]);
        }
    };
    for line in source.split_inclusive('\n') {
        if let Some((name, meaning)) = line.strip_prefix("alias ").and_then(|rest| rest.split_once(" = ")) {
            let mut full = String::new();
            expand(meaning.trim_end().trim_end_matches(';'), &aliases, &mut full);
            aliases.insert(name, full);
        } else {
            expand(line, &aliases, &mut expanded);
        }
    }
    expanded
}
