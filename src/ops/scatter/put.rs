//! A scatter as plain data, and the kernel that writes values whose indices do not conflict.

use crate::kernel::{Binding, Fetch, Launch, Recorder, View, kernel};
use crate::ops::elementwise::for_copying;
use crate::ops::index::{Indexed, IndexedParams};
use crate::ops::reduce::{Monoid, MonoidOptions, MonoidParams, Rule};
use crate::{DType, Result};

kernel! {
    "scatter/put",
    options PutOptions { checks: bool, has_runs: bool, combines: bool, monoid: Option<MonoidOptions> }
    params PutParams { indexed: IndexedParams, monoid: Option<MonoidParams> }
}

/// `indices` and `values` are not empty, and broadcast to the shape of `dst` off the axis.
#[derive(Clone, Copy)]
pub(super) struct Put<'a> {
    /// How a value is combined with the element that is there. Without a rule it replaces that.
    pub rule: Option<Rule>,
    pub dst: &'a View,
    pub axis: usize,
    pub indices: &'a View,
    pub values: &'a View,
    /// Whether a bad index is reported. If not it is skipped, and so is a negative one.
    pub checks: bool,
}

/// How elements of `dtype` are combined. The totals of a float sum's runs are f32, whatever the target.
pub(super) fn monoid_for(rule: Rule, dtype: DType) -> Monoid {
    match rule {
        Rule::Sum if dtype.is_float() => Monoid { boxes: true, ..Monoid::new(rule, DType::F32, DType::F32) },
        _ => Monoid::new(rule, dtype, dtype.accumulator()),
    }
}

impl Put<'_> {
    /// The shape that the indices and values broadcast to.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.dst.shape().to_vec();
        shape[self.axis] = self.indices.shape()[self.axis];
        shape
    }

    /// Applies all the values, or only those whose flag in `ends` is set. Those that are applied must not conflict.
    pub fn record(&self, recorder: &Recorder, ends: Option<&View>) -> Result<()> {
        let &Self { rule, dst, axis, indices, values, checks } = self;
        let (to, from, kind) = match rule {
            Some(_) => (dst.place, values.place, dst.place.dtype.accumulator()),
            None => for_copying(dst.place, values.place),
        };
        let monoid = rule.map(|rule| monoid_for(rule, to.dtype));
        let (has_runs, combines) = (ends.is_some(), monoid.is_some());
        let views = Vec::from_iter([dst, values, indices].into_iter().chain(ends));
        Indexed { shape: &self.shape(), views: &views, operand: 0, axis, others: [0, 0], checks }.record(
            recorder,
            |piece| {
                // The target's size counts too. A few rows written into a cache are then as quick as they can be.
                let (domain, elements) = (&piece.domain, piece.elements().max(dst.layout.elements()));
                let is_general = recorder.profile.is_small(elements);
                let lanes = piece.row_lanes(to, from).filter(|_| !is_general).unwrap_or(1);
                let items = piece.elements() / u64::from(lanes);
                let options =
                    PutOptions { checks, has_runs, combines, monoid: monoid.map(|it| it.options(false)) };
                let params = PutParams { indexed: piece.params(items), monoid: monoid.map(|it| it.params()) };
                let mut launch = match monoid {
                    Some(monoid) => monoid.new_launch(options, params),
                    None => Launch::new(options, params, kind),
                };
                launch.bind(Binding::output("dst", to, domain, 0).vectors(lanes, Fetch::whole(lanes)));
                launch.bind(Binding::input("src", from, domain, 1).vectors_along(piece.inner(), lanes));
                launch.bind(piece.indices(1));
                if let Some(ends) = ends {
                    launch.bind(Binding::input("ends", ends.place, domain, 3).of_kind(DType::U32));
                }
                if is_general {
                    launch.generalise();
                }
                piece.launch(recorder, launch, items, 1)
            },
        )
    }
}
