//! Printing a tensor as NumPy does.

use std::fmt;

use half::{bf16, f16};

use crate::layout::Layout;
use crate::{DType, Error, Result, Tensor};

const OP: &str = "Display";
/// NumPy's defaults: past this many elements, only `EDGE` are shown at each end of an axis.
const THRESHOLD: u64 = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const PRECISION: usize = 8;
const MAX_PRECISION: usize = 64;
/// Even the corners of a tensor of high rank can be too many to print.
const MAX_SHOWN: u64 = 1 << 18;

/// The values as NumPy's `print` shows them. Of a large tensor only the corners are fetched.
/// This waits for the device, and if the values cannot be read it prints why.
///
/// ```
/// # use widetile::{DType, Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let t = Tensor::arange(&gpu, 0, 2, 0.5, DType::F32)?.reshape(&[2, 2])?;
/// assert_eq!(t.to_string(), "[[0.  0.5]\n [1.  1.5]]");
/// # Ok::<(), widetile::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match text(self, f.precision().map_or(PRECISION, |precision| precision.min(MAX_PRECISION))) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{self:?}: {}>", error.renamed(OP)),
        }
    }
}

fn text(tensor: &Tensor, precision: usize) -> Result<String> {
    if tensor.elements() == 0 {
        return Ok("[]".into());
    }
    let is_cut = |len: usize| tensor.elements() > THRESHOLD && len > 2 * EDGE;
    let mut corners =
        Layout { shape: Default::default(), strides: Default::default(), offset: tensor.layout.offset };
    for (&len, &stride) in tensor.shape().iter().zip(tensor.strides()) {
        if is_cut(len) {
            corners.shape.push(2);
            corners.strides.push(stride * (len - EDGE) as i64);
        }
        if len > 1 {
            corners.shape.push(if is_cut(len) { EDGE } else { len });
            corners.strides.push(stride);
        }
    }
    if corners.elements() > MAX_SHOWN {
        return Err(Error::HostMemory { op: OP, requested: corners.elements() * tensor.dtype.bytes() });
    }
    let words = words(&tensor.with_layout(corners), precision)?;
    if tensor.rank() == 0 {
        let word = words[0].trim();
        return Ok(if word.ends_with('.') { format!("{word}0") } else { word.replace(".e", "e") });
    }
    let axes: Vec<_> =
        tensor.shape().iter().map(|&len| if is_cut(len) { (2 * EDGE, true) } else { (len, false) }).collect();
    Ok(nested(&words, &axes, 1))
}

/// Brackets `words` along `axes`, each a length and whether it has a gap.
fn nested(words: &[String], axes: &[(usize, bool)], indent: usize) -> String {
    let ((len, has_gap), inner) = (axes[0], &axes[1..]);
    let part =
        |words: &[String]| if inner.is_empty() { words[0].clone() } else { nested(words, inner, indent + 1) };
    let mut parts: Vec<String> = words.chunks(words.len() / len).map(part).collect();
    if has_gap {
        parts.insert(EDGE, "...".into());
    }
    let margin = " ".repeat(indent);
    if !inner.is_empty() {
        return format!("[{}]", parts.join(&format!("{}{margin}", "\n".repeat(inner.len()))));
    }
    let mut lines = vec![String::new()];
    for word in parts {
        let last = lines.len() - 1;
        if lines[last].is_empty() {
            lines[last] = word;
        } else if 2 * indent + lines[last].len() + 1 + word.len() <= LINE_WIDTH {
            lines[last] += &format!(" {word}");
        } else {
            lines[last] = lines[last].trim_end().into();
            lines.push(word);
        }
    }
    format!("[{}]", lines.join(&format!("\n{margin}")))
}

/// Each value as text, all of one width.
fn words(values: &Tensor, precision: usize) -> Result<Vec<String>> {
    values.check_readable(OP)?;
    let dtype = values.dtype;
    let bool_word = |value: bool| if value { " True" } else { "False" }.into();
    let words: Vec<String> = match dtype {
        DType::Bool => values.read_new(OP)?.into_iter().map(bool_word).collect(),
        DType::U64 => values.read_new::<u64>(OP)?.iter().map(u64::to_string).collect(),
        _ if dtype.is_float() => floats(&values.cast(DType::F32)?.read_new(OP)?, dtype, precision),
        _ => values.cast(DType::I64)?.read_new::<i64>(OP)?.iter().map(i64::to_string).collect(),
    };
    let width = words.iter().map(String::len).max().unwrap_or(0);
    Ok(words.iter().map(|word| format!("{word:>width$}")).collect())
}

/// Floats with their points in line, and the fewest digits that tell them from their neighbours.
fn floats(values: &[f32], dtype: DType, precision: usize) -> Vec<String> {
    let (round, largest_plain): (fn(f64) -> f32, f32) = match dtype {
        DType::F16 => (|value| f16::from_f64(value).to_f32(), 1e3),
        DType::BF16 => (|value| bf16::from_f64(value).to_f32(), 1e3),
        _ => (|value| value as f32, 1e6),
    };
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let magnitudes = || finite().map(f32::abs).filter(|&magnitude| magnitude > 0.0);
    let (low, high) = (magnitudes().fold(f32::INFINITY, f32::min), magnitudes().fold(0.0, f32::max));
    // These are NumPy's bounds on the magnitudes, and on their ratio.
    let is_scientific = high >= largest_plain || low < 1e-4 || high / low > 1000.0;

    let written = |value: f32, digits: usize| {
        if is_scientific { format!("{value:.digits$e}") } else { format!("{value:.digits$}") }
    };
    let digits_of = |value: f32| {
        let parsed = |digits| written(value, digits).parse::<f64>().ok();
        (0..precision)
            .find(|&digits| parsed(digits).map(round) == Some(value) || parsed(digits) == parsed(precision))
            .unwrap_or(precision)
    };
    let most = finite().map(digits_of).max().unwrap_or(0);
    let word = |&value: &f32| {
        if !value.is_finite() {
            return value.to_string().to_lowercase();
        }
        let digits = if is_scientific { most } else { digits_of(value) };
        let (text, point) = (written(value, digits), if digits == 0 { "." } else { "" });
        match text.split_once('e') {
            Some((mantissa, exponent)) => {
                format!("{mantissa}{point}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
            }
            None => format!("{text}{point}{}", " ".repeat(most - digits)),
        }
    };
    values.iter().map(word).collect()
}
