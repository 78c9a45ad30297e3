//! The known case on which attention on cooperative matrices proves itself.

use super::known_product::matrix;
use crate::kernel::Recorder;
use crate::ops::Attention;
use crate::run::run_untested;
use crate::{DType, Gpu, Result, Tensor};

/// Queries, keys and depth. None is a multiple of a tile's, and the keys take several.
const LENS: [usize; 3] = [70, 100, 24];

/// What a result may be off by, where v is at most 1. Rounding the weights to f16 takes half of it.
pub(super) fn tolerance(fragment: DType) -> f32 {
    if fragment == DType::F16 { 1e-3 } else { 1e-5 }
}

/// Queues causal attention on `fragment`, and gives its values.
///
/// Some rows' scores rise steeply along the keys and others' fall, so the sums are rescaled whichever
/// way the kernel goes. They are too large for f16 to hold their fractions.
pub(super) fn known_attention(gpu: &Gpu, recorder: Recorder, fragment: DType) -> Result<(Tensor, Vec<f32>)> {
    let [queries, keys, depth] = LENS;
    let q_at = |row: usize, d: usize| match d {
        0 => [0.5, -0.5, 0.0][row % 3],
        1 => 48.0,
        _ => ((row * 7 + d * 3) % 5) as f32 / 8.0,
    };
    let k_at = |key: usize, d: usize| match d {
        0 => key as f32,
        1 => 48.0,
        _ => ((key * 5 + d * 11) % 7) as f32 / 4.0,
    };
    let v_at = |key: usize, e: usize| ((key * 3 + e * 13) % 17) as f32 / 8.0 - 1.0;
    let expected = (0..queries).flat_map(|row| {
        let score =
            |key| (0..depth).map(|d| f64::from(q_at(row, d) * k_at(key, d))).sum::<f64>() - 48.0 * 48.0;
        let weights = Vec::from_iter((0..=row + keys - queries).map(|key| score(key).exp()));
        let total: f64 = weights.iter().sum();
        (0..depth).map(move |e| {
            let terms = weights.iter().enumerate().map(|(key, weight)| weight * f64::from(v_at(key, e)));
            (terms.sum::<f64>() / total) as f32
        })
    });
    let (q, k) =
        (matrix(gpu, [queries, depth], fragment, q_at)?, matrix(gpu, [keys, depth], fragment, k_at)?);
    let call = Attention::new(&q, &k, &matrix(gpu, [keys, depth], fragment, v_at)?).scale(1).causal();
    let result = run_untested(&call.checked(&None, Some(DType::F32))?.as_op(), recorder)?;
    Ok((result, expected.collect()))
}
