//! The methods that all builders share.

/// The methods that every builder has. It needs a field `dtype: Option<DType>`, and `Op`.
macro_rules! builder_methods {
    () => {
        /// Picks the result's dtype. Integers are exact and then wrap to it; floats are computed in
        /// f32 and rounded once to it.
        pub fn dtype(mut self, dtype: $crate::DType) -> Self {
            self.dtype = Some(dtype);
            self
        }

        /// Queues the op, and returns its result as a new row-major tensor.
        ///
        /// # Errors
        /// Those of the op, and [`OutOfMemory`](crate::Error::OutOfMemory).
        pub fn run(&self) -> $crate::Result<$crate::Tensor> {
            $crate::ops::run::run(self).map(|[result]| result)
        }

        /// Queues the op to write into `out`, any view of the result's shape. Its dtype is the
        /// result's. It may share storage with the inputs: they count as read first.
        ///
        /// # Errors
        /// Those of the op, [`ShapeMismatch`](crate::Error::ShapeMismatch) for another shape, and
        /// [`SelfOverlap`](crate::Error::SelfOverlap) for a broadcast view.
        pub fn run_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            $crate::ops::run::run_into(self, [out])
        }

        /// Says which kernels [`run`](Self::run) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn explain(&self) -> $crate::Result<$crate::ops::Explanation> {
            $crate::ops::explain::explain(self, None)
        }

        /// Says which kernels [`run_into`](Self::run_into) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn explain_into(&self, out: &$crate::Tensor) -> $crate::Result<$crate::ops::Explanation> {
            $crate::ops::explain::explain(self, Some([out]))
        }

        /// Builds exactly the pipelines that [`run`](Self::run) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn warm_up(&self) -> $crate::Result<()> {
            $crate::ops::run::warm_up(self, None)
        }

        /// Builds exactly the pipelines that [`run_into`](Self::run_into) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn warm_up_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            $crate::ops::run::warm_up(self, Some([out]))
        }
    };
}
pub(super) use builder_methods;
