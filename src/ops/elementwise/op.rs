//! A formula as an op, and each row of the formulas' table as a method of `Tensor`.

use super::copy;
use super::map::Map;
use crate::formula::{Lowered, broadcast_together, function, one_step, with_table};
use crate::kernel::{Recorder, View};
use crate::run::{InPlace, Op, Record, operands, run_methods, run_one};
use crate::{Expr, Operand, Result, Tensor};

/// # Running
impl Expr {
    run_methods!(|formula, out| &formula.lowered(out.map(Tensor::dtype).as_slice())?.as_op::<1>());
}

/// It has at least one input.
impl Lowered<'_> {
    /// It has `N` results.
    pub fn as_op<const N: usize>(&self) -> Op<'_, N, impl Record<N>> {
        let shape = broadcast_together(&self.inputs, self.op);
        let results = shape.map(|shape| std::array::from_fn(|result| (shape.clone(), self.dtypes[result])));
        Op::new(self.op, self.inputs[0].tensor.gpu(), results, |recorder, outputs| {
            self.record(recorder, outputs)
        })
        .reading_inputs(&self.inputs, InPlace::Safe)
        .choosing(Some(self.dtype()))
    }

    fn record(&self, recorder: &Recorder, outputs: &[View]) -> Result<()> {
        let (mut domain, mut places) = operands(recorder, &outputs[0], &self.inputs);
        if self.formula.is_copy() && places[1].dtype == places[0].dtype {
            return copy(recorder, places[0], places[1], domain);
        }
        for output in &outputs[1..] {
            domain.accesses.push(output.access(output.shape()));
            places.push(output.place);
        }
        let (first, others) = places.split_at_mut(1);
        let stored = first.iter_mut().chain(&mut others[self.inputs.len()..]).map(|place| &mut place.dtype);
        Map::of_operands(&self.formula.storing_bits(stored), &places).apply(recorder, domain)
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
                run_one(&one_step(function::$name, self, &[$($argument.into()),*], None)?.as_op::<1>())
            }
        )*}
    };
}

with_table!(methods);
