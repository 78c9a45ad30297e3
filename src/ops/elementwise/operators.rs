//! The operators on tensors. Each runs at once and gives a `Result`.

use std::ops;

use crate::{Expr, Operand, Result, Tensor};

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
