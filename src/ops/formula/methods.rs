//! Each row of the table as a method of `Expr`, and as its twin on `Tensor`.

use super::expr::{Expr, Operand, Operation};
use super::run::one_step;
use super::table::{function, with_table};
use crate::ops::run::run;
use crate::{Result, Tensor};

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*): $rule:expr, cost $cost:literal;)*) => {
        #[cfg(test)]
        impl Expr {
            /// Each function, with `x` for its arguments. A mask is `x` as a bool.
            pub(crate) fn of_each_function(x: &Tensor) -> Vec<Self> {
                let first = |rule| if rule == super::rules::Rule::Selects { x.expr().cast(crate::DType::Bool) } else { x.expr() };
                vec![$(first(function::$name.rule).$name($({ let $argument = x; $argument }),*)),*]
            }
        }

        /// # Functions
        #[allow(clippy::should_implement_trait, reason = "the operators are implemented too")]
        impl Expr {$(
            $(#[$doc])*
            pub fn $name(self $(, $argument: impl Into<Expr>)*) -> Self {
                Self::node(Operation::Call(function::$name), [self $(, $argument.into())*])
            }
        )*}

        /// # Elementwise functions
        ///
        /// Each runs at once, and gives a new tensor. [`Expr`] fuses any number of them into one pass, and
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
                run(&one_step(function::$name, self, &[$($argument.into()),*], None)?).map(|[result]| result)
            }
        )*}
    };
}

with_table!(methods);
