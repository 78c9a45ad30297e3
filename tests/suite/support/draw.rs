//! Seeded random cases.

use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};

use widetile::{DType, Gpu};

use super::devices::Profile;
use super::numbers::{DTYPES, FLOATS, Number, range};
use super::reference::Array;
use super::views::{AxisView, Placed, View};

/// Around the sides of runs, tiles and workgroups.
const EDGES: [usize; 26] =
    [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 127, 128, 129, 255, 256, 257];

pub struct Draw {
    pub rng: fastrand::Rng,
    pub profile: Profile,
    /// What has been drawn, printed if the case fails.
    story: Vec<String>,
}

/// Runs `case` on `count` seeds from `WIDETILE_SEED`. `WIDETILE_CASES` caps the count, and `WIDETILE_ROUNDS`
/// multiplies it for a longer campaign.
pub fn for_seeds(count: u64, case: impl AsyncFn(&mut Draw) + Sync) {
    let setting = |name| std::env::var(name).ok().map(|text: String| text.parse::<u64>().unwrap());
    let first = setting("WIDETILE_SEED").unwrap_or(0);
    let count =
        (count * setting("WIDETILE_ROUNDS").unwrap_or(1)).min(setting("WIDETILE_CASES").unwrap_or(u64::MAX));
    let next = AtomicU64::new(first);
    let seeds = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&seed| seed < first + count)
    };
    // Most of the time goes into building pipelines, which threads can share out.
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from).min(8) {
            scope.spawn(|| seeds().for_each(|seed| pollster::block_on(case(&mut Draw::new(seed)))));
        }
    });
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        let profile =
            [Profile::Lowered, Profile::Native, Profile::Lowered, Profile::Plain][seed as usize % 4];
        Self {
            rng: fastrand::Rng::with_seed(seed),
            profile,
            story: vec![format!("seed {seed} on {profile:?}")],
        }
    }

    pub fn gpu(&self) -> &'static Gpu {
        self.profile.gpu()
    }

    pub fn tell(&mut self, what: impl Debug) {
        self.story.push(format!("{what:?}"));
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    pub fn dtype(&mut self) -> DType {
        if self.one_in(3) { self.pick(&FLOATS) } else { self.pick(&DTYPES) }
    }

    /// Mostly `usual`, since equal dtypes have the most kernels.
    pub fn dtype_near(&mut self, usual: DType) -> DType {
        if self.one_in(3) { self.dtype() } else { usual }
    }

    pub fn edge(&mut self, most: usize) -> usize {
        self.pick(&EDGES[..EDGES.partition_point(|&edge| edge <= most.max(1))])
    }

    /// A shape that is sometimes tiny or empty, and otherwise large enough for the specialised kernels.
    pub fn shape(&mut self) -> Vec<usize> {
        if self.one_in(6) {
            let rank = self.pick(&[0, 1, 2, 3, 5, 32]);
            return (0..rank)
                .map(|_| if rank > 5 { self.pick(&[1, 1, 1, 2]) } else { self.rng.usize(0..8) })
                .collect();
        }
        let wanted = if self.profile == Profile::Lowered {
            self.rng.usize(600..40_000)
        } else {
            self.rng.usize(66_000..150_000)
        };
        let mut shape = Vec::new();
        for _ in 0..self.rng.usize(0..4) {
            shape.push(self.edge(wanted / shape.iter().product::<usize>() / 2));
        }
        let rest = wanted.div_ceil(shape.iter().product()).next_multiple_of(self.pick(&[1, 16]));
        shape.insert(self.rng.usize(..=shape.len()), rest);
        shape
    }

    /// A shape that is not 0-d, one of its axes, and a name for that from either end.
    pub fn shape_and_axis(&mut self) -> (Vec<usize>, usize, isize) {
        let shape = std::iter::repeat_with(|| self.shape()).find(|shape| !shape.is_empty()).unwrap();
        let axis = self.rng.usize(..shape.len());
        let named = axis as isize - self.pick(&[0, shape.len() as isize]);
        (shape, axis, named)
    }

    /// A shape that broadcasts to `shape`.
    pub fn within(&mut self, shape: &[usize]) -> Vec<usize> {
        if self.rng.bool() {
            return shape.into();
        }
        let dropped = if self.one_in(3) { self.rng.usize(..=shape.len()) } else { 0 };
        shape[dropped..].iter().map(|&len| if self.one_in(3) { 1 } else { len }).collect()
    }

    /// Any integer of `dtype`, unless it is to be computed with as a float, which could overflow.
    pub fn number(&mut self, dtype: DType, result: DType) -> Number {
        if dtype.is_float() {
            return Number::Real(8.0 * self.rng.f64() - 4.0).cast(dtype);
        }
        let (low, high) = range(dtype).into_inner();
        let most = if result.is_float() { 30 } else { i128::MAX };
        Number::Whole(self.rng.i128(low.max(-most)..=high.min(most)))
    }

    /// Random values. Some float arrays also get a NaN, an infinity or a zero.
    pub fn array(&mut self, shape: &[usize], dtype: DType, result: DType) -> Array {
        let mut array = Array::from_fn(shape, dtype, |_| self.number(dtype, result));
        if dtype.is_float() && !array.values.is_empty() && self.one_in(4) {
            let at = self.rng.usize(..array.values.len());
            array.values[at] = Number::Real(self.pick(&[0.0, f64::NAN, f64::INFINITY, -f64::INFINITY]));
        }
        array
    }

    pub fn view(&mut self, rank: usize) -> View {
        let mut view = View::inset(rank, 0);
        if self.one_in(3) {
            return view;
        }
        view.lead = self.pick(&[0, 0, 1, 2, 3, 16]);
        if self.one_in(3) {
            self.rng.shuffle(&mut view.order);
        }
        for _ in 0..self.rng.usize(..=rank.min(2)) {
            let (before, after) = (self.pick(&[0, 0, 1, 3]), self.pick(&[0, 0, 1, 5]));
            let axis = AxisView { before, after, step: self.pick(&[1, 1, 1, 2]), flip: self.one_in(4) };
            view.axes[self.rng.usize(..rank)] = axis;
        }
        view
    }

    pub fn place(&mut self, array: &Array) -> Placed {
        let placed = self.view(array.shape.len()).place(self.gpu(), array);
        self.tell(&placed.tensor);
        placed
    }

    /// A view to write into, which holds other values until then.
    pub fn output(&mut self, shape: &[usize], dtype: DType) -> Placed {
        self.place(&Array::from_fn(shape, dtype, |index| Number::Whole(index as i128 % 2 * 77)))
    }
}

impl Drop for Draw {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story.join("\n  "));
        }
    }
}
