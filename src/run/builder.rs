//! The methods that all builders share.

/// `dtype`, for a builder with a field `dtype: Option<DType>`.
macro_rules! dtype_method {
    () => {
        /// Picks the result's dtype. Arithmetic on integers is exact and then wraps to it; floats are
        /// computed in f32 and rounded once to it. `docs/semantics.md` has each op's rule.
        pub fn dtype(self, dtype: $crate::DType) -> Self {
            Self { dtype: Some(dtype), ..self }
        }
    };
}
pub(crate) use dtype_method;

/// The `run`, `explain` and `warm_up` families, for a call's own sizes. The closure gives the `Op`, from the builder
/// and the view that it is to write into, if there is one.
macro_rules! one_size_methods {
    (|$this:ident, $target:pat_param| $op:expr) => {
        /// Queues the op, and returns its result as a new row-major tensor.
        ///
        /// # Errors
        /// Those of the op, and [`OutOfMemory`](crate::Error::OutOfMemory).
        pub fn run(&self) -> $crate::Result<$crate::Tensor> {
            let ($this, $target) = (self, None::<&$crate::Tensor>);
            $crate::run::run_one($op)
        }

        /// Queues the op to write into `out`, any view of the result's shape. Its dtype is the
        /// result's. It may share storage with the inputs: they count as read first.
        ///
        /// # Errors
        /// Those of the op, [`ShapeMismatch`](crate::Error::ShapeMismatch) for another shape, and
        /// [`SelfOverlap`](crate::Error::SelfOverlap) for a broadcast view.
        pub fn run_into(&self, out: &$crate::Tensor) -> $crate::Result<()> {
            let ($this, $target) = (self, Some(out));
            $crate::run::run_into($op, [out])
        }

        $crate::run::planning_methods!(out);

        fn plan_only(
            &self,
            out: Option<[&$crate::Tensor; 1]>,
            wanted: $crate::run::Pipelines,
        ) -> $crate::Result<$crate::run::Explanation> {
            let ($this, $target) = (self, out.map(|[out]| out));
            $crate::run::explain($op, out, wanted)
        }
    };
}
pub(crate) use one_size_methods;

/// [`one_size_methods`], and warming up for all sizes. The builder supplies `resized`, which makes it again at a
/// trial's sizes.
macro_rules! run_methods {
    (|$this:ident, $target:pat_param| $op:expr) => {
        $crate::run::one_size_methods!(|$this, $target| $op);
        $crate::run::all_sizes_methods!(out);

        pub(crate) fn plan_in(
            &self,
            trial: &$crate::run::Trial,
            out: Option<[&$crate::Tensor; 1]>,
        ) -> $crate::Result<()> {
            let ($this, $target) = (&self.resized(trial)?, out.map(|[out]| out));
            trial.plan($op, out)?;
            let (None, Some(input)) = (out, trial.input_to_write($op)) else { return Ok(()) };
            let $target = Some(&input);
            trial.plan_in_place($op, &input)
        }
    };
}
pub(crate) use run_methods;

/// The `explain` and `warm_up` families, given the names of the arguments of `run_into`. The builder supplies
/// `plan_only`, which plans its call once.
macro_rules! planning_methods {
    ($($out:ident),+) => {
        /// Says which kernels [`run`](Self::run) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn explain(&self) -> $crate::Result<$crate::ops::Explanation> {
            self.plan_only(None, $crate::run::Pipelines::Skip)
        }

        /// Says which kernels [`run_into`](Self::run_into) would use, and in how many pieces.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn explain_into(&self, $($out: &$crate::Tensor),+) -> $crate::Result<$crate::ops::Explanation> {
            self.plan_only(Some([$($out),+]), $crate::run::Pipelines::Skip)
        }

        /// Builds exactly the pipelines that [`run`](Self::run) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run`](Self::run).
        pub fn warm_up(&self) -> $crate::Result<()> {
            self.plan_only(None, $crate::run::Pipelines::Build).map(drop)
        }

        /// Builds exactly the pipelines that [`run_into`](Self::run_into) would use, and does not run it.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into).
        pub fn warm_up_into(&self, $($out: &$crate::Tensor),+) -> $crate::Result<()> {
            self.plan_only(Some([$($out),+]), $crate::run::Pipelines::Build).map(drop)
        }
    };
}
pub(crate) use planning_methods;

/// The methods that warm up for all sizes. The builder supplies `plan_in`, which plans its call at a trial's sizes.
macro_rules! all_sizes_methods {
    ($($out:ident),+) => {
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
            $crate::run::all_sizes::warm_up(|trial| self.plan_in(trial, None))
        }

        /// [`warm_up_all_sizes`](Self::warm_up_all_sizes), for [`run_into`](Self::run_into) views like these.
        ///
        /// # Errors
        /// As [`run_into`](Self::run_into), and [`TooManyPipelines`](crate::Error::TooManyPipelines).
        pub fn warm_up_all_sizes_into(&self, $($out: &$crate::Tensor),+) -> $crate::Result<()> {
            $crate::run::all_sizes::warm_up(|trial| self.plan_in(trial, Some([$($out),+])))
        }
    };
}
pub(crate) use all_sizes_methods;
