//! Random attention, with every option, against f64.

use widetile::DType::{self, *};
use widetile::ops::Attention;

use super::{Target, run_on};
use crate::support::attention::{bound, dot, weighted_mean, within};
use crate::support::devices::Profile;
use crate::support::draw::{Draw, for_seeds};
use crate::support::numbers::{FLOATS, Number, promote};
use crate::support::reference::Array;

#[test]
fn attention() {
    for_seeds(48, check_any_attention);
}

/// The dtypes and sizes at which a device with matrices uses them.
#[test]
fn attention_on_tiles() {
    for_seeds(12, async |draw| {
        draw.profile = Profile::Native;
        let (dtype, lens) =
            (draw.pick(&[F16, F16, F16, BF16, F32]), [16 + draw.edge(129), 64 + draw.edge(257)]);
        check_attention(draw, [dtype; 3], lens).await;
    });
}

pub async fn check_any_attention(draw: &mut Draw) {
    let usual = draw.pick(&FLOATS);
    let dtypes = [(); 3].map(|()| if draw.one_in(6) { draw.pick(&FLOATS) } else { usual });
    let queries = if draw.rng.bool() { draw.pick(&[1, 1, 2, 3]) } else { draw.edge(65) };
    let keys = if draw.one_in(20) { 0 } else { draw.edge(257) * draw.pick(&[1, 1, 3]) };
    check_attention(draw, dtypes, [queries, keys]).await;
}

fn reals(array: &Array, shape: &[usize]) -> Vec<f64> {
    array.spread(shape).into_iter().map(Number::real).collect()
}

async fn check_attention(draw: &mut Draw, dtypes: [DType; 3], [queries, keys]: [usize; 2]) {
    let leading = draw.pick::<&[usize]>(&[&[], &[], &[1], &[2], &[2, 2]]);
    let (key_heads, group) = (draw.pick(&[1, 1, 2]), draw.pick(&[1, 1, 2, 3, 4, 7]));
    let (items, heads) = (leading.iter().product::<usize>(), key_heads * group);
    // The reference's time is bounded by its depth.
    let deepest = (40_000_000 / (items * heads * queries * keys).max(1)).min(300);
    let depths = [0, 1, 5, 8, 16, 24, 32, 40, 64, 72, 80, 128, 136, 257];
    let depths = &depths[..depths.partition_point(|&depth| depth <= deepest.max(5))];
    let depth = draw.pick(depths);
    let values = if draw.one_in(3) { draw.pick(depths) } else { depth }.max(1);
    let full = |heads: usize, matrix: [usize; 2]| [leading, &[heads], &matrix].concat();
    let some =
        |draw: &mut Draw, heads, matrix: [usize; 2]| [&draw.within(leading)[..], &[heads], &matrix].concat();

    // The first terms of q and k make the scores rise or fall along the keys, by up to 100.
    let slope = draw.pick(&[0.0, 3.0, 100.0]) / keys.max(1) as f64;
    let scale = if draw.one_in(3) { Some(draw.pick(&[0.25, 1.0, -0.5, 0.0])) } else { None };
    let factor = scale.unwrap_or(1.0 / (depth.max(1) as f64).sqrt());
    let q = Array::from_fn(&full(heads, [queries, depth]), dtypes[0], |index| {
        Number::Real(if index % depth == 0 {
            draw.pick(&[1.0, 1.0, -1.0])
        } else {
            2.0 * draw.rng.f64() - 1.0
        })
    });
    let is_cache = draw.one_in(3);
    let [k_shape, v_shape] = [depth, values].map(|last| {
        if is_cache { full(key_heads, [keys, last]) } else { some(draw, key_heads, [keys, last]) }
    });
    let lengths = is_cache.then(|| {
        let (shape, dtype) = (draw.within(leading), draw.pick(&[I32, I64, U32, U16]));
        Array::from_fn(&shape, dtype, |_| Number::Whole(draw.rng.i128(0..=keys as i128)))
    });
    let counts = lengths.as_ref().map_or(vec![keys as f64; items], |lengths| reals(lengths, leading));
    let is_unfilled = |line: usize| is_cache && line % keys >= counts[line / keys / key_heads] as usize;
    let k = Array::from_fn(&k_shape, dtypes[1], |index| {
        let rising = slope * (index / depth % keys) as f64 / factor.abs().max(0.01);
        let own = if index % depth == 0 { rising } else { 2.0 * draw.rng.f64() - 1.0 };
        Number::Real(if is_unfilled(index / depth) { f64::NAN } else { own })
    });
    let v = Array::from_fn(&v_shape, dtypes[2], |index| {
        Number::Real(if is_unfilled(index / values) { f64::NAN } else { 8.0 * draw.rng.f64() - 4.0 })
    });
    let placed_q = draw.place(&q);
    let mut op = Attention::new(&placed_q.tensor, &draw.place(&k).tensor, &draw.place(&v).tensor);
    let window = draw.one_in(4).then(|| draw.edge(257) - 1);
    let is_causal = window.is_some() || draw.rng.bool();
    op = if is_causal { op.causal() } else { op };
    op = window.into_iter().fold(op, Attention::window);
    op = scale.into_iter().fold(op, Attention::scale);
    op = lengths.iter().fold(op, |op, lengths| op.lengths(&draw.place(lengths).tensor));

    // Nine biases are more than a kernel has bindings for on a plain device.
    let (all_scores, biases, is_capped) =
        (full(heads, [queries, keys]), draw.pick(&[0, 0, 0, 1, 1, 9]), draw.one_in(4));
    let mut added = vec![0.0; all_scores.iter().product()];
    if is_capped {
        op = op.scores(|score| (score / 16).tanh() * 16);
    }
    for _ in 0..biases {
        let (shape, dtype) = (draw.within(&all_scores), draw.pick(&[F32, F16, I8]));
        let bias = Array::from_fn(&shape, dtype, |_| Number::Whole(draw.rng.i128(-2..3)));
        added.iter_mut().zip(reals(&bias, &all_scores)).for_each(|(sum, bias)| *sum += bias);
        let bias = draw.place(&bias).tensor;
        op = op.scores(|score| score + bias);
    }
    if draw.rng.bool() {
        // A mask hides runs of keys, so that whole tiles and whole rows are hidden too.
        let (shape, dtype, run) =
            (draw.within(&all_scores), draw.pick(&[Bool, Bool, F32, F16]), draw.pick(&[1, 40, 100]));
        let hidden_runs = draw.rng.u64(..);
        let mask = Array::from_fn(&shape, dtype, |index| {
            let is_hidden =
                draw.one_in(8) || hidden_runs >> (index % shape.last().unwrap_or(&1) / run % 64) & 1 == 1;
            match dtype {
                Bool => Number::Whole((!is_hidden).into()),
                _ => Number::Real(if is_hidden { f64::NEG_INFINITY } else { draw.rng.f64() }),
            }
        });
        let as_bias = |value: f64| if dtype == Bool { value.ln() } else { value };
        added.iter_mut().zip(reals(&mask, &all_scores)).for_each(|(sum, value)| *sum += as_bias(value));
        op = op.mask(&draw.place(&mask).tensor);
    }
    draw.tell(&op);

    let (q, k) = (reals(&q, &q.shape), reals(&k, &full(key_heads, [keys, depth])));
    let v = reals(&v, &full(key_heads, [keys, values]));
    let expected = (0..items * heads * queries).flat_map(|row| {
        let (query, first_line, count) =
            (row % queries, row / queries / group * keys, counts[row / queries / heads] as usize);
        let end = if is_causal { (count + query + 1).saturating_sub(queries) } else { count };
        let mut largest_terms = 0f64;
        let seen = (window.map_or(0, |window| end.saturating_sub(window))..end).map(|key| {
            let (q, k) = (&q[row * depth..][..depth], &k[(first_line + key) * depth..][..depth]);
            let score = factor * dot(q, k);
            largest_terms = largest_terms.max(q.iter().zip(k).map(|(q, k)| (factor * q * k).abs()).sum());
            let score =
                if is_capped { (score / 16.0).tanh() * 16.0 } else { score } + added[row * keys + key];
            (score, &v[(first_line + key) * values..][..values])
        });
        let means = weighted_mean(seen, values);
        // A score's own rounding moves its weight by as much.
        let rounding = (largest_terms + 2.0 * biases as f64) * 2f64.powi(-22);
        within(means, 4.0 * (bound(dtypes.contains(&F32)) + 2.0 * rounding))
    });
    let expected = Vec::from_iter(expected);
    let (shape, own) =
        (full(heads, [queries, values]), dtypes.into_iter().reduce(|a, b| promote(a, b).unwrap()).unwrap());
    let result = if draw.one_in(4) { draw.pick(&FLOATS) } else { own };
    let target = Target::draw(draw, &shape, result, result != own, Some(&placed_q));
    let made = run_on!(draw, op, &target);
    target.check(made, &shape, result, &expected).await;
}
