//! The operators on formulas.
//!
//! A scalar on the left has one float type and one integer type, so that a literal there needs no suffix.

use std::ops;

use super::expr::Expr;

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
