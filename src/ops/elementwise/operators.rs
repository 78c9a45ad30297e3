//! The operators on tensors. Each runs at once and gives a `Result`.

use std::ops;

use crate::{Expr, Operand, Result, Tensor};

/// One operator, for `$type` on the left of any operand, and on the right of a scalar.
macro_rules! binary {
    ($name:ident $method:ident $type:ty, $scalar_first:expr) => {
        impl<T: Into<Operand>> ops::$name<T> for $type {
            type Output = Result<Tensor>;

            fn $method(self, other: T) -> Result<Tensor> {
                Tensor::$method(&self, other)
            }
        }

        binary!(@scalars f32, i64; $name $method $type, $scalar_first);
    };
    (@scalars $($scalar:ty),*; $name:ident $method:ident $type:ty, $scalar_first:expr) => {$(
        impl ops::$name<$type> for $scalar {
            type Output = Result<Tensor>;

            fn $method(self, tensor: $type) -> Result<Tensor> {
                let formula: fn(Expr, Expr) -> Expr = $scalar_first;
                formula(self.into(), tensor.expr()).run()
            }
        }
    )*};
}

macro_rules! operators {
    ($($type:ty),*) => {$(
        // Where the order does not matter, a scalar on either side shares one pipeline.
        binary!(Add add $type, |scalar, tensor| tensor + scalar);
        binary!(Sub sub $type, |scalar, tensor| scalar - tensor);
        binary!(Mul mul $type, |scalar, tensor| tensor * scalar);
        binary!(Div div $type, |scalar, tensor| scalar / tensor);

        impl ops::Neg for $type {
            type Output = Result<Tensor>;

            fn neg(self) -> Result<Tensor> {
                Tensor::neg(&self)
            }
        }
    )*};
}

operators!(Tensor, &Tensor);
