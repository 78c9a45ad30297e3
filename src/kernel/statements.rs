//! A formula's steps as the body of a WGSL function.

use super::steps::{Source, Step, input_name, scalar_field};
use crate::DType;

/// Where a formula's arguments come from, in a kernel that may have others before it.
pub(super) struct Arguments {
    /// How many of them the kernel supplies. The rest are its inputs from `first_input` on.
    pub given: usize,
    pub first_input: usize,
    /// The first word of its scalars.
    pub first_word: usize,
}

/// The statements, and an expression for each step's value. Argument i is `arg{i}`.
pub(super) fn statements(steps: &[Step], arguments: Arguments) -> (Vec<String>, Vec<String>) {
    let (mut statements, mut values) = (Vec::new(), Vec::<String>::new());
    let (mut inputs, mut words) = (Vec::new(), arguments.first_word..);
    for (index, step) in steps.iter().enumerate() {
        let argument = |nth: usize| &values[step.arguments()[nth] as usize];
        let kind_of = |nth: usize| steps[step.arguments()[nth] as usize].kind;
        let all = || Vec::from_iter((0..step.arguments().len()).map(|nth| argument(nth).as_str())).join(", ");
        let mut value = format!("v{index}");
        let named = |expression: String| Some(format!("let v{index} = {expression};"));
        statements.extend(match step.source {
            // Leaves are written out where they are used, so that they have no scope.
            Source::Input => {
                value = format!("arg{}", inputs.len());
                inputs.push(index as u32);
                None
            }
            Source::Scalar => {
                let mut own =
                    words.by_ref().take(step.words()).map(|word| format!("params.{}", scalar_field(word)));
                let [low, high] = [(); 2].map(|()| own.next().unwrap_or("0u".into()));
                value = format!("{}_from_words({low}, {high})", step.kind);
                None
            }
            Source::Copy => named(all()),
            Source::Through(stored, read) => {
                named(through(argument(0), [kind_of(0), stored, read, step.kind]))
            }
            Source::Call { name, class, .. } => named(format!("{name}_{class}({})", all())),
            Source::Lookup => {
                let table = inputs.partition_point(|&input| input < step.arguments()[0]);
                named(format!(
                    "{}_load({})",
                    input_name(arguments.first_input + table - arguments.given),
                    argument(1)
                ))
            }
            Source::Check { is_signed } => {
                named(format!("check_{}({}, {is_signed}, is_live)", kind_of(1), all()))
            }
            Source::Variable => Some(format!("var v{index} = {};", all())),
            Source::Loop => Some(format!("for (var v{index} = {}; v{index} != 0u; v{index}--) {{", all())),
            Source::While => Some(format!("if {} == 0u {{ break; }}", all())),
            Source::Assign => Some(format!("{} = {};", argument(0), argument(1))),
            Source::End => Some("}".into()),
        });
        values.push(value);
    }
    (statements, values)
}

fn through(value: &str, [from, stored, read, to]: [DType; 4]) -> String {
    let raw = format!("encode_{from}_to_{stored}({value})");
    // A compiler may take the device's two f16 conversions for no change at all. And under fast math, it takes bits
    // that it can trace to or from a float never to be those of a NaN.
    let is_hidden = stored == DType::F16 || (stored != read && (stored.is_float() || read.is_float()));
    let raw = if is_hidden { format!("vec2(opaque_bits({raw}.x), 0u)") } else { raw };
    format!("decode_{read}_to_{to}({raw})")
}
