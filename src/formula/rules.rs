//! Which dtypes a function takes, and which it gives.

use crate::{DType, Error, Result, Scalar};

/// A row of the table.
#[derive(Debug)]
pub(crate) struct Function {
    pub name: &'static str,
    pub rule: Rule,
    /// About how many instructions its code has, rare branches included, for floats or for 32-bit integers.
    pub cost: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// The arguments promote, and the result has their dtype.
    Keeps(Takes),
    /// The same, and a chosen dtype is the one that it is computed in. A third argument scales the second.
    Wraps(Takes),
    /// Integers and bools give f32.
    Float,
    /// It gives a bool.
    Tests,
    /// It takes integers and bools, and gives a u8.
    CountsBits,
    /// It gives a bool: these, where the first argument is less than, equal to and greater than the second.
    Compares([bool; 3]),
    /// The first argument is a bool, and the others promote.
    Selects,
    /// The first two arguments are floats and promote. The third is a weight of any dtype.
    Blends,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
    Any,
    /// All but bools.
    Numbers,
    /// Integers and bools.
    Bits,
    Integers,
}

/// An argument, as far as type promotion is concerned.
#[derive(Clone, Copy)]
pub(super) enum Argument {
    Typed(DType),
    /// A weakly typed scalar. It takes the dtype of the other arguments, unless that is bool.
    Scalar(Scalar),
}

impl Argument {
    pub fn own_dtype(self) -> DType {
        match self {
            Self::Typed(dtype) => dtype,
            Self::Scalar(scalar) => scalar.own_dtype(),
        }
    }
}

impl Function {
    /// The dtype that `arguments` are taken as. `chosen` is the result's, if that reaches this node.
    pub(super) fn dtype_of(&self, arguments: &[Argument], chosen: Option<DType>) -> Result<DType> {
        let op = self.name;
        let promoting = match self.rule {
            Rule::Selects if arguments[0].own_dtype() != DType::Bool => {
                return Err(Error::dtypes(op, DType::Bool, arguments[0].own_dtype()));
            }
            Rule::Selects => &arguments[1..],
            Rule::Wraps(_) | Rule::Blends => &arguments[..2],
            _ => arguments,
        };
        let dtype = match float_among(promoting, op)? {
            Some(float) => float,
            None if self.rule == Rule::Float => DType::F32,
            None => integer_among(promoting, op)?,
        };
        let widened = self.widened_for_scalars(promoting, dtype, chosen)?;
        let is_not_float = |argument: &&Argument| matches!(argument, Argument::Typed(own) if !own.is_float());
        let unsupported = match self.rule {
            Rule::Blends => promoting.iter().find(is_not_float).map(|argument| argument.own_dtype()),
            _ => None,
        };
        match unsupported.or(Some(dtype).filter(|&dtype| !self.takes(dtype))) {
            Some(dtype) => Err(Error::UnsupportedDType { op, dtype, rule: None }),
            None => Ok(widened),
        }
    }

    /// The result's dtype, if that does not depend on the arguments.
    pub fn fixed_result(&self) -> Option<DType> {
        match self.rule {
            Rule::Tests | Rule::Compares(_) => Some(DType::Bool),
            Rule::CountsBits => Some(DType::U8),
            _ => None,
        }
    }

    fn takes(&self, dtype: DType) -> bool {
        let (is_bool, is_float) = (dtype == DType::Bool, dtype.is_float());
        match self.rule {
            Rule::Keeps(Takes::Numbers) | Rule::Wraps(Takes::Numbers) => !is_bool,
            Rule::Keeps(Takes::Bits) | Rule::CountsBits => !is_float,
            Rule::Keeps(Takes::Integers) => !is_bool && !is_float,
            Rule::Blends => is_float,
            _ => true,
        }
    }

    /// `dtype` if it holds the scalars. If not, but the `chosen` dtype does, that is no error: `add`, `sub`
    /// and `mul` are computed in it anyway, and any other function takes its integers at 64 bits.
    fn widened_for_scalars(
        &self,
        arguments: &[Argument],
        dtype: DType,
        chosen: Option<DType>,
    ) -> Result<DType> {
        let holding_scalars = |dtype| {
            arguments.iter().try_for_each(|argument| match argument {
                Argument::Scalar(scalar) => scalar.bits(dtype, "the scalar operand", self.name).map(drop),
                Argument::Typed(_) => Ok(()),
            })?;
            Ok(dtype)
        };
        holding_scalars(dtype).or_else(|refusal: Error| {
            holding_scalars(chosen.ok_or_else(|| refusal.clone())?)?;
            let holds_all = |&wide: &DType| {
                let holds = |own: DType| own.promote(wide, self.name).is_ok_and(|both| both == wide);
                holding_scalars(wide).is_ok() && typed(arguments).all(holds)
            };
            match self.rule {
                Rule::Wraps(_) => Ok(dtype),
                _ => [DType::I64, DType::U64].into_iter().find(holds_all).ok_or(refusal),
            }
        })
    }
}

fn typed(arguments: &[Argument]) -> impl Iterator<Item = DType> {
    arguments.iter().filter(|argument| matches!(argument, Argument::Typed(_))).map(|typed| typed.own_dtype())
}

fn promoted(mut dtypes: impl Iterator<Item = DType>, op: &'static str) -> Result<Option<DType>> {
    dtypes.next().map(|first| dtypes.try_fold(first, |all, next| all.promote(next, op))).transpose()
}

/// The float dtype that `arguments` promote to, if any of them is a float.
pub(super) fn float_among(arguments: &[Argument], op: &'static str) -> Result<Option<DType>> {
    let has_float = arguments.iter().any(|argument| argument.own_dtype().is_float());
    Ok(promoted(typed(arguments).filter(|dtype| dtype.is_float()), op)?.or(has_float.then_some(DType::F32)))
}

fn integer_among(arguments: &[Argument], op: &'static str) -> Result<DType> {
    let all_bools = arguments.iter().all(|argument| argument.own_dtype() == DType::Bool);
    // An integer scalar takes the dtype of any other integer, but not that of a bool.
    let integer = promoted(typed(arguments), op)?.filter(|&dtype| dtype != DType::Bool);
    Ok(integer.unwrap_or(if all_bools { DType::Bool } else { DType::I64 }))
}
