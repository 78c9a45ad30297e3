//! The methods that all builders share.

/// `dtype`, for a builder with a field `dtype: Option<DType>`.
macro_rules! dtype_method {
    () => {
        /// Picks the result's dtype. Arithmetic on integers is exact and then wraps to it; floats are
        /// computed in f32 and rounded once to it. `docs/semantics.md` has each op's rule.
        pub fn dtype(mut self, dtype: $crate::DType) -> Self {
            self.dtype = Some(dtype);
            self
        }
    };
}
pub(super) use dtype_method;

/// The `run`, `explain` and `warm_up` families. The closure gives the `Op`, from the builder and the view
/// that it is to write into, if there is one.
macro_rules! run_methods {
    (|$this:ident, $target:pat_param| $op:expr) => {
        /// Queues the op, and returns its result as a new row-major tensor.
        ///
        /// # Errors
        /// Those of the op, and [`OutOfMemory`](crate::Error::OutOfMemory).
        pub fn run(&self) -> $crate::Result<$crate::Tensor> {
            let ($this, $target) = (self, None::<&$crate::Tensor>);
            $crate::ops::run::run($op).map(|[result]| result)
        }

        /// Queues the op to write into `out`, any view of the result's shape. Its dtype is the
        /// result's. It may share storage with the inputs: they count as read first.
        ///
        /// # Errors
        /// Those of the op, [`ShapeMismatch`](crate::Error::ShapeMismatch) for another shape, and
        /// [`SelfOverlap`](crate::Error::SelfOverlap) for a broadcast view.
        pub fn run_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            let ($this, $target) = (self, Some(out));
            $crate::ops::run::run_into($op, [out])
        }

        /// Says which kernels [`run`](Self::run) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn explain(&self) -> $crate::Result<$crate::ops::Explanation> {
            let ($this, $target) = (self, None::<&$crate::Tensor>);
            $crate::ops::explain::explain($op, None)
        }

        /// Says which kernels [`run_into`](Self::run_into) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn explain_into(&self, out: &$crate::Tensor) -> $crate::Result<$crate::ops::Explanation> {
            let ($this, $target) = (self, Some(out));
            $crate::ops::explain::explain($op, Some([out]))
        }

        /// Builds exactly the pipelines that [`run`](Self::run) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn warm_up(&self) -> $crate::Result<()> {
            let ($this, $target) = (self, None::<&$crate::Tensor>);
            $crate::ops::run::warm_up($op, None)
        }

        /// Builds exactly the pipelines that [`run_into`](Self::run_into) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn warm_up_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            let ($this, $target) = (self, Some(out));
            $crate::ops::run::warm_up($op, Some([out]))
        }

        /// Builds every pipeline that this call could use, were its axes of other lengths, so that no
        /// later length stalls a loop. That covers [`run`](Self::run), and [`run_into`](Self::run_into) a
        /// row-major tensor or one of the inputs.
        ///
        /// Ranks, dtypes and offsets stay as they are, and so do the strides of a view that has gaps. There
        /// may be hundreds of pipelines; `docs/reliability.md` says how they are found.
        ///
        /// # Errors
        /// As [`run`](Self::run), and [`TooManyPipelines`](crate::Error::TooManyPipelines).
        pub fn warm_up_all_sizes(&self) -> $crate::Result<()> {
            $crate::ops::all_sizes::warm_up(|trial| self.plan_in(trial, None))
        }

        /// [`warm_up_all_sizes`](Self::warm_up_all_sizes), for [`run_into`](Self::run_into) a view like `out`.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into), and [`TooManyPipelines`](crate::Error::TooManyPipelines).
        pub fn warm_up_all_sizes_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            $crate::ops::all_sizes::warm_up(|trial| self.plan_in(trial, Some(out)))
        }

        pub(crate) fn plan_in(
            &self,
            trial: &$crate::ops::all_sizes::Trial,
            out: Option<&$crate::Tensor>,
        ) -> $crate::Result<()> {
            let ($this, $target) = (&$crate::ops::all_sizes::Resizable::resized(self, trial)?, out);
            trial.plan($op, out.map(|out| [out]))?;
            let (None, Some(input)) = (out, trial.input_to_write($op)) else { return Ok(()) };
            let $target = Some(&input);
            trial.plan_in_place($op, &input)
        }
    };
}
pub(super) use run_methods;
