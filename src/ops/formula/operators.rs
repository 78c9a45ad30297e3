//! `+`, `-` and `*`, each giving a `Result`.

use super::builder::{Elementwise, Kind, Operand};
use crate::{Result, Tensor};

// A scalar on the left has one float type and one integer type, so that a literal there needs no suffix.
macro_rules! operator {
    ($name:ident, $method:ident, $scalar_first:ident) => {
        operator!($name, $method, $scalar_first, Tensor);
        operator!($name, $method, $scalar_first, &Tensor);
    };
    ($name:ident, $method:ident, $scalar_first:ident, $tensor:ty) => {
        impl<T: Into<Operand>> std::ops::$name<T> for $tensor {
            type Output = Result<Tensor>;

            fn $method(self, other: T) -> Result<Tensor> {
                Elementwise::$method(&self, other).run()
            }
        }

        operator!($name, $method, $scalar_first, $tensor, f32);
        operator!($name, $method, $scalar_first, $tensor, i64);
    };
    ($name:ident, $method:ident, $scalar_first:ident, $tensor:ty, $scalar:ty) => {
        impl std::ops::$name<$tensor> for $scalar {
            type Output = Result<Tensor>;

            fn $method(self, tensor: $tensor) -> Result<Tensor> {
                Elementwise::new(Kind::$scalar_first, &tensor, self.into()).run()
            }
        }
    };
}

operator!(Add, add, Add);
operator!(Sub, sub, SubFrom);
operator!(Mul, mul, Mul);
