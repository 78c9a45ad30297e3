//! Random ops, dtypes, shapes, views and devices, against the reference.
//!
//! The cases are async so that `tests/browser` can run them too.

pub mod attention;
pub mod conv;
pub mod elementwise;
pub mod formula;
pub mod fused_matmul;
pub mod gathers_and_loops;
pub mod generators;
pub mod index;
pub mod matmul;
pub mod program;
pub mod reduce;
pub mod scan;
pub mod sort;
pub mod weights;

use widetile::{DType, Result, Tensor};

use crate::support::draw::Draw;
use crate::support::numbers::{Expected, Number, is_signed};
use crate::support::reference::Array;
use crate::support::views::Placed;

/// Where a case's result goes.
enum Target {
    New(Option<DType>),
    Into(Box<Placed>),
}

impl Target {
    /// `input` is written over sometimes, if it has the result's shape and dtype.
    fn draw(
        draw: &mut Draw,
        shape: &[usize],
        result: DType,
        is_chosen: bool,
        input: Option<&Placed>,
    ) -> Self {
        let fits = |input: &&Placed| input.tensor.shape() == shape && input.tensor.dtype() == result;
        match input.filter(fits) {
            Some(input) if draw.one_in(3) => {
                draw.tell("in place");
                Self::Into(input.clone().into())
            }
            _ if draw.one_in(3) => Self::New(is_chosen.then_some(result)),
            _ => Self::Into(draw.output(shape, result).into()),
        }
    }

    async fn check(
        &self,
        made: Result<Option<Tensor>>,
        shape: &[usize],
        result: DType,
        expected: &[Expected],
    ) {
        match (self, made.unwrap()) {
            (Self::Into(out), _) => out.assert_holds_async(expected).await,
            (_, made) => {
                let made = made.unwrap();
                assert_eq!((made.shape(), made.dtype(), made.is_contiguous()), (shape, result, true));
                Array::of_async(&made).await.assert_is(expected);
            }
        }
    }
}

/// Runs any builder on a target.
macro_rules! run_on {
    ($draw:expr, $op:expr, $target:expr) => {
        match $target {
            Target::New(chosen) => {
                let op = if let Some(dtype) = *chosen { $op.dtype(dtype) } else { $op };
                $draw.tell(op.explain().map(|plan| plan.to_string()));
                op.run().map(Some)
            }
            Target::Into(out) => {
                $draw.tell($op.explain_into(&out.tensor).map(|plan| plan.to_string()));
                $op.run_into(&out.tensor).map(|()| None)
            }
        }
    };
}
use run_on;

/// A value for `alpha` or beta that a `result` of that dtype allows.
fn factor(draw: &mut Draw, result: DType) -> Number {
    match result {
        DType::Bool => Number::Whole(draw.pick(&[0, 1])),
        _ if result.is_float() => Number::Real(draw.pick(&[0.5, -2.0, 3.25, 1.0])),
        _ => Number::Whole(draw.pick(&[0, -1, 3, (1 << 53) + 1])),
    }
}

/// A factor with which a long product neither vanishes nor overflows.
fn lasting_factor(draw: &mut Draw, dtype: DType, result: DType) -> Number {
    let sign = if is_signed(dtype) || dtype.is_float() { draw.pick(&[-1, 1]) } else { 1 };
    match dtype {
        DType::Bool => Number::Whole((!draw.one_in(500)).into()),
        _ if dtype.is_float() => Number::Real(sign as f64 * f64::exp(0.02 * draw.rng.f64() - 0.01)),
        _ if result.is_float() => Number::Whole(sign),
        _ => Number::Whole(draw.number(dtype, result).whole() | 1),
    }
}
