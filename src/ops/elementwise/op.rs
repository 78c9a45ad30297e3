//! A formula as an op, and each row of the formulas' table as a method of `Tensor`.

use super::{apply, copy};
use crate::formula::{Lowered, broadcast_together, function, one_step, with_table};
use crate::kernel::{Recorder, View};
use crate::run::{InPlace, Op, Record, operands, run_methods, run_one};
use crate::{Expr, Operand, Result, Tensor};

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.lowered(out.map(Tensor::dtype))?.as_op());
}

/// It has at least one tensor.
impl Lowered<'_> {
    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let results = broadcast_together(&self.tensors, self.op).map(|shape| [(shape, self.dtype)]);
        Op::new(self.op, self.tensors[0].gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading(self.tensors.iter().copied(), InPlace::Safe)
            .choosing(Some(self.dtype))
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let (domain, places) = operands(recorder, out, &self.tensors);
        if self.formula.is_copy() && places[1].dtype == out.place.dtype {
            return copy(recorder, out.place, places[1], domain);
        }
        apply(recorder, &self.formula, out.place, &places[1..], domain)
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*): $rule:expr, cost $cost:literal;)*) => {
        /// # Elementwise functions
        ///
        /// Each runs at once, and gives a new tensor. [`Expr`](crate::Expr) fuses any number of them into one pass, and
        /// lists their errors. Shapes broadcast and dtypes promote; `docs/semantics.md` has every rule.
        /// `+`, `-`, `*` and `/` give a `Result` too.
        ///
        /// ```
        /// # use widetile::{Gpu, Tensor};
        /// # let gpu = Gpu::new()?;
        /// let column = Tensor::from_slice(&gpu, &[0.0f32, 10.0], &[2, 1])?;
        /// let row = Tensor::from_slice(&gpu, &[1.0f32, 2.0], &[2])?;
        /// assert_eq!(column.add(&row)?.to_vec::<f32>()?, [1.0, 2.0, 11.0, 12.0]);
        /// assert_eq!(row.lerp(5.0, 0.25)?.to_vec::<f32>()?, [2.0, 2.75]);
        /// assert_eq!(row.gt(1)?.if_else(&row, -1)?.to_vec::<f32>()?, [-1.0, 2.0]);
        /// assert_eq!((1.0 - (&row * &row)?)?.to_vec::<f32>()?, [0.0, -3.0]);
        /// # Ok::<(), widetile::Error>(())
        /// ```
        impl Tensor {$(
            $(#[$doc])*
            pub fn $name(&self $(, $argument: impl Into<Operand>)*) -> Result<Self> {
                run_one(&one_step(function::$name, self, &[$($argument.into()),*], None)?.as_op())
            }
        )*}
    };
}

with_table!(methods);
