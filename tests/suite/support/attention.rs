//! Attention in f64.

use super::numbers::Expected;

/// One query's result, from the score of each key that it sees and that key's values.
pub fn weighted_mean<'a>(seen: impl IntoIterator<Item = (f64, &'a [f64])>, values: usize) -> Vec<f64> {
    let seen = Vec::from_iter(seen.into_iter().filter(|&(score, _)| score != f64::NEG_INFINITY));
    let peak = seen.iter().map(|&(score, _)| score).fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = seen.iter().map(|(score, _)| (score - peak).exp()).sum();
    let mut means = vec![0.0; values];
    for (score, own) in seen {
        let weight = (score - peak).exp() / total;
        means.iter_mut().zip(own).for_each(|(mean, value)| *mean += weight * value);
    }
    means
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The documented bound on the error, as a share of the largest |v|.
pub fn bound(has_f32: bool) -> f64 {
    if has_f32 { 1e-5 } else { 2e-3 }
}

pub fn within(means: Vec<f64>, slack: f64) -> impl Iterator<Item = Expected> {
    means.into_iter().map(move |mean| Expected::near(mean, slack))
}
