//! Generates a kernel's WGSL from its template.
//!
//! naga does not unroll loops, so register tiles have to be written out. Template statements are
//! lines that start with `//%`, which leaves each file readable as WGSL.

use std::collections::HashMap;
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::fields;
use super::statements::{Arguments, statements};
use super::steps::{Source, Step, input_name};
use super::variant::{Cell, Fusion, Kernel, Role, Variant, most_axes};
use crate::DType;
use crate::layout::MAX_RANK;

/// The functions of `wgsl/formula/arithmetic.wgsl`. A kernel that calls no other is spared parsing the rest.
const ARITHMETIC: [&str; 4] = ["add", "sub", "mul", "add_scaled"];

/// The name and the source of each file under `wgsl/`.
pub(crate) fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/wgsl");
    let files = FOLDER.dirs().flat_map(|dir| dir.dirs().chain([dir])).flat_map(Dir::files);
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
    // A misspelt option must be an error, and never silently false.
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    ["defined", "undefined"].into_iter().for_each(|test| environment.remove_test(test));
    for (name, source) in templates {
        environment.add_template(name, source)?;
    }
    Ok(environment)
}

pub(crate) fn render(kernel: &Kernel) -> Result<String, String> {
    let environment = ENVIRONMENT.as_ref().map_err(String::clone)?;
    render_in(environment, kernel).map_err(|error| format!("{error:#}"))
}

pub(crate) fn render_in(environment: &Environment, kernel: &Kernel) -> Result<String, minijinja::Error> {
    let Kernel { variant, fields, .. } = kernel;
    let has_step = |is_it: &dyn Fn(&Step) -> bool| variant.steps.iter().any(is_it);
    let is_cast = |dtype: &DType| {
        has_step(
            &|step| matches!(step.source, Source::Through(stored, read) if [stored, read].contains(dtype)),
        )
    };
    let is_used = |dtype: &DType| {
        is_cast(dtype) || variant.slots.iter().any(|slot| slot.dtype.is_none_or(|own| own == *dtype))
    };
    let is_class = |dtype: &DType| {
        has_step(&|step| matches!(step.source, Source::Call { class, .. } if class == *dtype))
    };
    let has_kind = |kind: &DType| {
        variant.accumulator == *kind
            || variant.slots.iter().any(|slot| slot.kind == *kind)
            || has_step(&|step| step.kind == *kind)
    };
    let is_beyond_arithmetic = |step: &Step| matches!(step.source, Source::Call { name, class: DType::F32, .. } if !ARITHMETIC.contains(&name));
    let operands = Vec::from_iter((0..variant.slots.len()).map(|index| describe_operand(variant, index)));
    let (formulas, quads) = (describe_formulas(variant), variant.quads as usize);
    let options = variant.options().map(|(name, value)| match value {
        fields::Value::Number(number) => (name.to_uppercase(), Value::from(number)),
        fields::Value::Text(text) => (name.to_uppercase(), Value::from(text)),
    });

    let shared = [
        ("accumulator", variant.accumulator.name().into()),
        ("formulas", formulas.iter().cloned().collect()),
        ("has_float_functions", has_step(&is_beyond_arithmetic).into()),
        ("classes", DType::ALL.into_iter().filter(is_class).map(DType::name).collect()),
        ("casts", DType::ALL.into_iter().filter(is_cast).map(DType::name).collect()),
        (
            "kinds",
            [DType::U32, DType::U64, DType::F32].into_iter().filter(has_kind).map(DType::name).collect(),
        ),
        ("types", context! { u32 => "u32", u64 => "vec2<u32>", f32 => "f32" }),
        ("quads", quads.into()),
        ("pick", (0..4 * quads).map(|operand| pick(variant, operand)).collect()),
        // Lines keep one axis to count them by, even where every axis is reduced. A product adds one to sum along.
        ("most_axes", most_axes(variant.slots.len(), fields.len(), 4 * quads).min(MAX_RANK + 1).into()),
        ("nans", format!("{:?}", variant.nans).into()),
        ("native_f16", variant.native_f16.into()),
        ("factors_fma", variant.factors_fma.into()),
        ("half_words", variant.slots.iter().any(|slot| slot.cell == Cell::Half).into()),
        ("dtypes", DType::ALL.into_iter().filter(is_used).map(describe_dtype).collect()),
        ("options", options.clone().map(|(name, value)| context! { name, value }).collect()),
        ("fields", fields.iter().copied().collect()),
        ("operands", operands.iter().cloned().collect()),
    ];
    let named = (variant.slots.iter().map(|slot| slot.name).zip(operands))
        .chain(variant.fusions.iter().map(|fusion| fusion.name).zip(formulas));
    let values = shared.into_iter().chain(named).map(|(name, value)| (name.to_owned(), value)).chain(options);
    Ok(expand_aliases(&environment.get_template(variant.template)?.render(Value::from_pairs(values))?))
}

/// The WGSL that selects an operand's number from `Offsets`.
fn pick(variant: &Variant, operand: usize) -> String {
    if variant.quads == 1 { format!("[{operand}]") } else { format!("[{}][{}]", operand / 4, operand % 4) }
}

fn describe_dtype(dtype: DType) -> Value {
    context! {
        name => dtype.name(),
        code => dtype as u32,
        size => dtype.size(),
        float => dtype.is_float(),
        signed => dtype.is_signed_integer(),
    }
}

fn describe_operand(variant: &Variant, index: usize) -> Value {
    let (slot, lowercase) =
        (&variant.slots[index], |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase());
    let size = slot.dtype.map_or(0, DType::size) as u32;
    let input = (0..variant.fusions.iter().map(|fusion| fusion.inputs).sum())
        .find(|&input| input_name(input) == slot.name);
    context! {
        name => slot.name,
        buffer => slot.owner.map_or(slot.name, |owner| variant.slots[usize::from(owner)].name),
        bound => slot.is_bound(),
        binding => variant.slots[..index].iter().filter(|slot| slot.is_bound()).count(),
        output => slot.role == Role::Output,
        access => if slot.role == Role::Input { "read" } else { "read_write" },
        cell => lowercase(&slot.cell),
        cell_words => slot.cell.bytes().div_ceil(4),
        dtype => slot.dtype.map_or("", DType::name),
        size,
        kind => slot.kind.name(),
        lanes => slot.lanes,
        transposed => slot.is_transposed,
        invariant => slot.is_invariant,
        words => (size * slot.lanes).div_ceil(4),
        fetch => lowercase(&slot.fetch),
        // The inputs of a kernel's formulas follow the output in `Offsets`.
        pick => input.map_or(Value::UNDEFINED, |input| pick(variant, input + 1).into()),
    }
}

fn describe_formulas(variant: &Variant) -> Vec<Value> {
    let (mut first_step, mut first_input) = (0, 0);
    let describe = |&Fusion { name, steps, inputs, results, lanes }: &Fusion| {
        let (earlier, own) = variant.steps[..first_step + steps].split_at(first_step);
        let arguments = Vec::from_iter(
            own.iter().filter(|step| step.source == Source::Input).map(|step| step.kind.name()),
        );
        let slot_of = |input| variant.slots.iter().position(|slot| slot.name == input_name(input));
        let slots = (first_input..first_input + inputs).filter_map(slot_of);
        let (given, first_word) = (arguments.len() - inputs, earlier.iter().map(Step::words).sum());
        let (statements, values) = statements(own, Arguments { given, first_input, first_word });
        let result = |step: usize| context! { value => values[step].as_str(), kind => own[step].kind.name() };
        (first_step, first_input) = (first_step + steps, first_input + inputs);
        context! {
            name,
            lanes,
            statements => Value::from_iter(statements),
            results => Value::from_iter((steps - results..steps).map(result)),
            loops => own.iter().any(|step| step.source == Source::Loop),
            checks => own.iter().any(Step::is_check),
            given => Value::from_iter(arguments[..given].iter().copied()),
            arguments => Value::from_iter(arguments),
            inputs => Value::from_iter(slots.map(|slot| describe_operand(variant, slot))),
        }
    };
    variant.fusions.iter().map(describe).collect()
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
