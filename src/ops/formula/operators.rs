//! The operators. On tensors each runs at once and gives a `Result`; on formulas each adds a step.
//!
//! A scalar on the left has one float type and one integer type, so that a literal there needs no suffix.

use std::ops;

use super::expr::{Expr, Operand};
use crate::{Result, Tensor};

macro_rules! on_tensors {
    ($($name:ident $method:ident |$scalar:ident, $tensor:ident| $scalar_first:expr;)*) => {$(
        on_tensors!(@one $name $method Tensor, |$scalar, $tensor| $scalar_first);
        on_tensors!(@one $name $method &Tensor, |$scalar, $tensor| $scalar_first);
    )*};
    (@one $name:ident $method:ident $type:ty, |$scalar:ident, $tensor:ident| $scalar_first:expr) => {
        impl<T: Into<Operand>> ops::$name<T> for $type {
            type Output = Result<Tensor>;

            fn $method(self, other: T) -> Result<Tensor> {
                Tensor::$method(&self, other)
            }
        }

        on_tensors!(@left $name $method $type, f32, |$scalar, $tensor| $scalar_first);
        on_tensors!(@left $name $method $type, i64, |$scalar, $tensor| $scalar_first);
    };
    (@left $name:ident $method:ident $type:ty, $left:ty, |$scalar:ident, $tensor:ident| $scalar_first:expr) => {
        impl ops::$name<$type> for $left {
            type Output = Result<Tensor>;

            fn $method(self, tensor: $type) -> Result<Tensor> {
                let ($scalar, $tensor) = (Expr::from(self), tensor.expr());
                $scalar_first.run()
            }
        }
    };
}

// Where the order does not matter, a scalar on either side shares one pipeline.
on_tensors! {
    Add add |scalar, tensor| tensor + scalar;
    Sub sub |scalar, tensor| scalar - tensor;
    Mul mul |scalar, tensor| tensor * scalar;
    Div div |scalar, tensor| scalar / tensor;
}

impl ops::Neg for &Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        Tensor::neg(self)
    }
}

impl ops::Neg for Tensor {
    type Output = Result<Tensor>;

    fn neg(self) -> Result<Tensor> {
        -&self
    }
}

macro_rules! on_formulas {
    ($($name:ident $method:ident $function:ident [$($left:ty),*];)*) => {$(
        on_formulas!(@one $name $method $function Expr, [$($left),*]);
        on_formulas!(@one $name $method $function &Expr, [$($left),*]);
    )*};
    (@one $name:ident $method:ident $function:ident $type:ty, [$($left:ty),*]) => {
        impl<T: Into<Expr>> ops::$name<T> for $type {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::$function(self.into(), other)
            }
        }

        $(impl ops::$name<$type> for $left {
            type Output = Expr;

            fn $method(self, formula: $type) -> Expr {
                Expr::$function(self.into(), formula)
            }
        })*
    };
}

on_formulas! {
    Add add add [f32, i64, bool];
    Sub sub sub [f32, i64, bool];
    Mul mul mul [f32, i64, bool];
    Div div div [f32, i64, bool];
    BitAnd bitand and [i64, bool];
    BitOr bitor or [i64, bool];
    BitXor bitxor xor [i64, bool];
    Shl shl shl [i64, bool];
    Shr shr shr [i64, bool];
}

macro_rules! unary {
    ($($name:ident $method:ident $type:ty;)*) => {$(
        impl ops::$name for $type {
            type Output = Expr;

            fn $method(self) -> Expr {
                Expr::$method(self.into())
            }
        }
    )*};
}

unary! {
    Neg neg Expr;
    Neg neg &Expr;
    Not not Expr;
    Not not &Expr;
}
