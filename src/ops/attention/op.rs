//! Attention as an op: its shapes, its dtypes, and the plain data that it is planned from.

use std::f32::consts::LOG2_E;

use smallvec::SmallVec;

use super::problem::{DEPTH, KEYS, Problem, QUERIES, Role, Sight, VALUES};
use super::{Attention, OP};
use crate::formula::{Formula, Input, Lowered};
use crate::kernel::{Recorder, View};
use crate::layout::{Access, Domain, Shape, broadcast_shapes, check_broadcasts};
use crate::run::{InPlace, Op, Record};
use crate::{DType, Error, Expr, Result, Scalar, Tensor};

/// A call whose arguments have all been checked.
pub(crate) struct Checked<'a> {
    call: &'a Attention,
    sizes: Sizes,
    /// It gives a masked score from a dot product.
    score: Lowered<'a>,
    rate: f32,
    lengths: Option<Tensor>,
    dtype: DType,
}

struct Sizes {
    leading: Shape,
    /// Whether any operand has an axis of heads, and so the result too.
    has_heads: bool,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    depth: usize,
    values: usize,
}

impl Sizes {
    fn of([q, k, v]: [&[usize]; 3]) -> Result<Self> {
        let parts = |shape: &[usize], rule| match *shape {
            [rows, columns] => Ok((Shape::new(), [1, rows, columns])),
            [ref leading @ .., heads, rows, columns] => {
                Ok((Shape::from_slice(leading), [heads, rows, columns]))
            }
            _ => Err(Error::one_shape(OP, [shape, shape], rule, format!("its shape is {shape:?}"))),
        };
        let (q_leading, [heads, queries, depth]) =
            parts(q, "q must be [.., heads, queries, depth] or a matrix")?;
        let (k_leading, [key_heads, keys, k_depth]) =
            parts(k, "k must be [.., heads, keys, depth] or a matrix")?;
        let (v_leading, [v_heads, v_keys, values]) =
            parts(v, "v must be [.., heads, keys, depth] or a matrix")?;
        let rules = [
            (depth == k_depth, q, k, "q and k must have the same depth"),
            (keys == v_keys, k, v, "k and v must have as many keys"),
            (key_heads == v_heads, k, v, "k and v must have as many heads"),
            (heads.is_multiple_of(key_heads), q, k, "the heads of q must be a multiple of those of k"),
        ];
        if let Some((_, first, second, rule)) = rules.into_iter().find(|&(holds, ..)| !holds) {
            return Err(Error::shapes(OP, first, second, rule));
        }
        let both = |first: &Shape, second: &Shape, shapes: [&[usize]; 2], rule| {
            broadcast_shapes(first, second).ok_or_else(|| Error::shapes(OP, shapes[0], shapes[1], rule))
        };
        both(&k_leading, &v_leading, [k, v], "the leading axes of k and v must broadcast")?;
        let leading = both(&q_leading, &k_leading, [q, k], "the leading axes of q and k must broadcast")?;
        let leading = both(&leading, &v_leading, [q, v], "the leading axes of q and v must broadcast")?;
        let has_heads = [q, k, v].iter().any(|shape| shape.len() > 2);
        Ok(Self { leading, has_heads, heads, key_heads, queries, keys, depth, values })
    }

    /// The shape that has this matrix for each head of q.
    fn for_each_head(&self, matrix: [usize; 2]) -> Shape {
        self.leading.iter().copied().chain(self.has_heads.then_some(self.heads)).chain(matrix).collect()
    }
}

impl Attention {
    /// The caller's formula and then the mask, if there is either.
    pub(crate) fn masked_scores(&self) -> Option<Expr> {
        let scores = self.scores.clone().map(|scores| scores.cast(DType::F32));
        let Some(mask) = &self.mask else { return scores };
        // A hidden score is replaced, and not added to, since it may be NaN.
        Some(Expr::epilogue(scores, |score| match mask.dtype {
            DType::Bool => mask.expr().if_else(score, f32::NEG_INFINITY),
            _ => mask.expr().eq(f32::NEG_INFINITY).if_else(f32::NEG_INFINITY, score + mask),
        }))
    }

    /// `scores` is what [`Self::masked_scores`] gave, and `out` the dtype of the view that it is to write into.
    pub(crate) fn checked<'a>(&'a self, scores: &'a Option<Expr>, out: Option<DType>) -> Result<Checked<'a>> {
        let sizes = Sizes::of([&self.q, &self.k, &self.v].map(Tensor::shape))?;
        let is_mask: fn(DType) -> bool = |dtype| dtype.is_float() || dtype == DType::Bool;
        let dtype_rules = [
            (Some(&self.q), DType::is_float as fn(DType) -> bool, "q must hold floats"),
            (Some(&self.k), DType::is_float, "k must hold floats"),
            (Some(&self.v), DType::is_float, "v must hold floats"),
            (self.mask.as_ref(), is_mask, "the mask must hold bools or floats"),
            (
                self.lengths.as_ref(),
                |dtype| dtype.check_holds_indices(OP).is_ok(),
                "the lengths must be integers",
            ),
        ];
        for (tensor, allows, rule) in dtype_rules {
            if let Some(dtype) = tensor.map(Tensor::dtype).filter(|&dtype| !allows(dtype)) {
                return Err(Error::UnsupportedDType { op: OP, dtype, rule: Some(rule) });
            }
        }
        let promoted = self.q.dtype.promote(self.k.dtype, OP)?.promote(self.v.dtype, OP)?;
        let dtype = self.dtype.or(out).unwrap_or(promoted);
        dtype.accept(promoted, OP)?;

        let all_scores = sizes.for_each_head([sizes.queries, sizes.keys]);
        if let Some(mask) = &self.mask {
            check_broadcasts(
                mask.shape(),
                &all_scores,
                OP,
                "the mask must broadcast to [.., heads, queries, keys]",
            )?;
        }
        let (score, rate) = self.score_formula(scores, sizes.depth)?;
        let rule = "the tensors of scores() must broadcast to [.., heads, queries, keys]";
        score.inputs.iter().try_for_each(|input| check_broadcasts(input.shape(), &all_scores, OP, rule))?;
        let lengths = self.lengths.as_ref().map(|lengths| {
            // A single length serves any batch, whatever its rank.
            let lengths = if lengths.elements() == 1 { lengths.reshape(&[])? } else { lengths.clone() };
            let rule = "the lengths must broadcast to the axes before the heads";
            check_broadcasts(lengths.shape(), &sizes.leading, OP, rule).map(|()| lengths)
        });
        Ok(Checked { call: self, lengths: lengths.transpose()?, sizes, score, rate, dtype })
    }

    /// The formula from a dot product to a score, and what turns the difference of two scores into a power of two.
    fn score_formula<'a>(&self, scores: &'a Option<Expr>, depth: usize) -> Result<(Lowered<'a>, f32)> {
        let scale = self.scale.unwrap_or(Scalar::from(1.0 / (depth.max(1) as f64).sqrt()));
        let bits = scale.factor(DType::F32, "the scale", OP)?;
        // Where nothing else needs the true scores, the scale joins the rate, which saves a multiplication for each.
        let rate = f32::from_bits(bits as u32) * LOG2_E;
        let only_hides = self.scores.is_none() && self.mask.iter().all(|mask| !mask.dtype.is_float());
        let (formula, rate) = match only_hides && (1e-9..1e9).contains(&rate) {
            true => (Formula::of_input(DType::F32), rate),
            false => (Formula::linear(DType::F32, bits, None), LOG2_E),
        };
        let scaled = Lowered { op: OP, formula, inputs: SmallVec::new(), dtypes: [DType::F32].into() };
        Ok((if let Some(scores) = scores { scores.continuing(scaled, DType::F32)? } else { scaled }, rate))
    }
}

impl Checked<'_> {
    pub fn as_op(&self) -> Op<'_, 1, impl Record> {
        let Attention { q, k, v, lengths, .. } = self.call;
        let results = Ok([(self.sizes.for_each_head([self.sizes.queries, self.sizes.values]), self.dtype)]);
        Op::new(OP, q.gpu(), results, |recorder, [out]| self.record(recorder, out))
            .reading([q, k, v].into_iter().chain(lengths), InPlace::Unsafe)
            .reading_inputs(&self.score.inputs, InPlace::Unsafe)
            .choosing(Some(self.dtype))
    }

    /// An operand's access on the problem's axes. `matrix` has the two of those that its last two axes are.
    fn access(&self, of: impl FnOnce(&[usize]) -> Access, heads: usize, matrix: [usize; 2]) -> Access {
        let Sizes { ref leading, key_heads, queries, keys, depth, values, .. } = self.sizes;
        let lens = matrix.map(|axis| [0, queries, keys, depth, values][axis]);
        let mut access = of(&Shape::from_iter(leading.iter().copied().chain([heads]).chain(lens)));
        let own: SmallVec<[i64; 3]> = access.strides.drain(leading.len()..).collect();
        let (group, mut last) = (heads / key_heads, [0; 5]);
        (last[0], last[matrix[0]], last[matrix[1]]) = (if group > 1 { own[0] } else { 0 }, own[1], own[2]);
        access.strides.extend([own[0] * group as i64].into_iter().chain(last));
        access
    }

    fn record(&self, recorder: &Recorder, out: &View) -> Result<()> {
        let (call, &Sizes { ref leading, heads, key_heads, queries, keys, depth, values, .. }) =
            (self.call, &self.sizes);
        let own_axes = [key_heads, heads / key_heads, queries, keys.max(1), depth.max(1), values];
        let shape = Shape::from_iter(leading.iter().copied().chain(own_axes));
        // With no keys there is nothing to read, and the kernels are given one key that nothing sees.
        let (bare, inputs) =
            (Formula::of_input(DType::F32), if keys > 0 { &self.score.inputs[..] } else { &[] });
        let read =
            inputs.iter().map(|input| self.access(|shape| input.access(shape), heads, [QUERIES, KEYS]));
        let written = self.access(|shape| out.access(shape), heads, [QUERIES, VALUES]);
        let unused = Role::ALL.map(|_| Access::still(shape.len()));
        let is_mask = |input: &Input| call.mask.as_ref().is_some_and(|mask| input.is_view_of(mask));
        let mut problem = Problem {
            dst: out.place,
            inputs: inputs.iter().map(|input| input.place(recorder)).collect(),
            roles: Default::default(),
            domain: Domain::new(&shape, [written].into_iter().chain(read).chain(unused)),
            score: if keys > 0 { &self.score.formula } else { &bare },
            mask: inputs.iter().position(is_mask),
            rate: self.rate,
            sight: Sight::new([queries, keys], call.is_causal, call.window),
            largest: call.v.dtype.largest_float(),
            forced: call.forced,
        };
        let mut give = |role, tensor: &Tensor, heads, matrix| {
            let access = self.access(|shape| tensor.access(shape), heads, matrix);
            problem.set(role, Some((tensor.place(recorder), access)));
        };
        if keys > 0 && depth > 0 {
            give(Role::Q, &call.q, heads, [QUERIES, DEPTH]);
            give(Role::K, &call.k, key_heads, [KEYS, DEPTH]);
        }
        if keys > 0 {
            give(Role::V, &call.v, key_heads, [KEYS, VALUES]);
        } else {
            problem.set(Role::V, Some((recorder.scratch(1, DType::F32), Access::still(shape.len()))));
        }
        if let Some(lengths) = &self.lengths {
            let mut access = lengths.access(leading);
            access.strides.resize(shape.len(), 0);
            problem.set(Role::Lengths, Some((lengths.place(recorder), access)));
        }
        problem.record(recorder)
    }
}
