//! Each row of the table as a method of `Expr`.

use super::expr::{Expr, Operation};
use super::table::{function, with_table};

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*): $rule:expr, cost $cost:literal;)*) => {
        #[cfg(test)]
        impl Expr {
            /// Each function, with `x` for its arguments. A mask is `x` as a bool.
            pub(crate) fn of_each_function(x: &crate::Tensor) -> Vec<Self> {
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
    };
}

with_table!(methods);
