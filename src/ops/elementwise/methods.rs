//! Each row of the formulas' table as a method of `Tensor`.

use crate::formula::{function, one_step, with_table};
use crate::run::run_one;
use crate::{Operand, Result, Tensor};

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
