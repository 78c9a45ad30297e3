//! NaN, infinity, signed zeros, subnormals and ties, which a device or its compiler is free to get wrong.

use widetile::DType::{self, *};
use widetile::half::{bf16, f16};
use widetile::{Gpu, Result, Tensor};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;
/// Small work takes the general kernels, and large work the specialised ones.
const REPEATS: [usize; 2] = [1, 1 << 16];

/// Prints a line for each check, and returns whether all were right.
pub fn check(gpu: &Gpu) -> Result<bool> {
    println!("\nspecial values");
    let mut is_right = true;
    for dtype in [F32, F16, BF16] {
        let mut checks = Checks { gpu, dtype, is_right: true };
        checks.nan_and_infinity()?;
        checks.lines()?;
        checks.signed_zeros()?;
        checks.subnormals()?;
        is_right &= checks.is_right;
    }
    is_right &= integer_ties(gpu)?;
    // Either is allowed, so this is only reported.
    let tiny = f32::from_bits(3);
    let doubled = Tensor::from_slice(gpu, &[tiny], &[])?.mul(2)?.item::<f32>()?;
    println!("  f32 arithmetic {} subnormals", if doubled == 0.0 { "flushes" } else { "keeps" });
    Ok(is_right && (doubled == 0.0 || doubled == 2.0 * tiny))
}

/// WGSL lets a device round an integer to either of its neighbours in f32.
fn integer_ties(gpu: &Gpu) -> Result<bool> {
    let ties = [0x0100_0001u32, 0x0100_0003, 0xc480_0080, 0xc480_0180];
    let words = Vec::from_iter(ties.into_iter().flat_map(|tie| [tie - 1, tie, tie + 1]));
    let x = Tensor::from_slice(gpu, &words, &[words.len()])?;
    let wide = x.cast(U64)?.shl(32)?;
    let found = Tensor::concat(&[&x.cast(F32)?, &x.cast(I32)?.cast(F32)?, &wide.cast(F32)?], 0)?.to_vec()?;
    let casts: [fn(u32) -> f32; 3] =
        [|word| word as f32, |word| word as i32 as f32, |word| (u64::from(word) << 32) as f32];
    let expected = Vec::from_iter(casts.into_iter().flat_map(|cast| words.iter().copied().map(cast)));
    let wrong = first_wrong(&found, &expected);
    println!("  integers beside a tie, as f32: {}", wrong.as_deref().unwrap_or("right"));
    Ok(wrong.is_none())
}

struct Checks<'a> {
    gpu: &'a Gpu,
    dtype: DType,
    is_right: bool,
}

impl Checks<'_> {
    fn nan_and_infinity(&mut self) -> Result<()> {
        let (a, b) = ([NAN, INF, INF, -INF, 0.0, 1.0], [1.0, 1.0, -INF, 0.0, NAN, 2.0]);
        self.each("add of NaN and infinity", [&a, &b], &[NAN, INF, NAN, -INF, NAN, 3.0], |[a, b]| a.add(b))?;
        self.each("mul of NaN and infinity", [&a, &b], &[NAN, INF, -INF, NAN, NAN, 2.0], |[a, b]| a.mul(b))?;
        let weights = [1.0, 0.5, 0.5, 0.75, 0.0, NAN];
        let between = [1.0, INF, NAN, -INF, 0.0, NAN];
        self.each("lerp of NaN and infinity", [&a, &b, &weights], &between, |[a, b, w]| a.lerp(b, w))?;
        if self.dtype != F16 {
            self.each("lerp of huge ends", [&[3e38], &[-3e38]], &[0.0], |[a, b]| a.lerp(b, 0.5))?;
        }
        let sums = [1.0, INF, INF, NAN, NAN];
        self.each("cumsum of infinity", [&[1.0, INF, 1.0, -INF, 1.0]], &sums, |[x]| x.cumsum(1))?;
        let whole = [0.0, 127.0, 127.0, -128.0, 0.0, 1.0];
        self.each("casts of NaN and infinity", [&a], &whole, |[x]| x.cast(I8)?.cast(F32))?;
        [4, 160].into_iter().try_for_each(|side| self.product(side))
    }

    fn lines(&mut self) -> Result<()> {
        let (nans, masked) = ([2.0, -NAN, INF, NAN], [-INF, 3.0, -INF, 3.0]);
        self.each("max of NaN", [&nans], &[NAN], |[x]| x.max(1))?;
        self.each("argmin of NaN", [&nans], &[1.0], |[x]| x.argmin(1)?.cast(F32))?;
        self.each("softmax of -inf", [&masked], &[0.0, 0.5, 0.0, 0.5], |[x]| x.softmax(1))?;
        self.each("softmax of NaN", [&nans], &[NAN; 4], |[x]| x.softmax(1))?;
        self.each("logsumexp of infinity", [&[INF, 1.0, -INF, INF]], &[INF], |[x]| x.logsumexp(1))?;
        let (factors, products) = ([0.0, 6e4, -1.0, INF], [0.0, 0.0, -0.0, NAN]);
        self.each("cumprod of zero and infinity", [&factors], &products, |[x]| x.cumprod(1))
    }

    /// Each special value must reach its own row, and no other.
    fn product(&mut self, side: usize) -> Result<()> {
        let mut a = vec![1.0; side * side];
        (a[side - 1], a[side], a[2 * side], a[2 * side + 1]) = (NAN, -INF, INF, -INF);
        let product = self.tensor(&a, 1)?.reshape(&[side, side])?.matmul(&Tensor::ones(
            self.gpu,
            &[side, side],
            self.dtype,
        )?)?;
        let rows = [NAN, -INF, NAN].into_iter().chain(std::iter::repeat(side as f32));
        let expected = Vec::from_iter(rows.take(side).flat_map(|sum| vec![sum; side]));
        self.report(
            &format!("matmul of NaN and infinity, {side} a side"),
            first_wrong(&values(&product)?, &expected),
        );
        Ok(())
    }

    fn signed_zeros(&mut self) -> Result<()> {
        let (a, b) = ([-0.0, -0.0, 0.0, 0.0], [-0.0, 0.0, -0.0, -1.0]);
        self.each("add of signed zeros", [&a, &b], &[-0.0, 0.0, 0.0, -1.0], |[a, b]| a.add(b))?;
        self.each("mul of signed zeros", [&a, &b], &[0.0, -0.0, -0.0, -0.0], |[a, b]| a.mul(b))?;
        let other = if self.dtype == F32 { F16 } else { F32 };
        self.each("casts of signed zeros", [&a], &a, |[x]| x.cast(other))
    }

    fn subnormals(&mut self) -> Result<()> {
        let least = if self.dtype == F16 { f16::from_bits(1).to_f32() } else { bf16::from_bits(1).to_f32() };
        let tiny = [least, -3.0 * least, 127.0 * least];
        let other = if self.dtype == F32 { BF16 } else { F32 };
        self.each("casts of subnormals", [&tiny], &tiny, |[x]| x.cast(other))?;
        self.each("subnormals as bools", [&tiny], &[1.0; 3], |[x]| x.cast(Bool)?.cast(F32))?;
        if self.dtype == F16 {
            // They are normal in f32, where the arithmetic is done.
            self.each("add of subnormals", [&tiny], &tiny.map(|value| 2.0 * value), |[x]| x.add(x))?;
        }
        Ok(())
    }

    /// Runs `op` on tensors whose every row is one of `inputs`.
    fn each<const N: usize>(
        &mut self,
        name: &str,
        inputs: [&[f32]; N],
        expected: &[f32],
        op: impl Fn([&Tensor; N]) -> Result<Tensor>,
    ) -> Result<()> {
        let mut wrong = None;
        for rows in REPEATS {
            let tensors = inputs.iter().map(|row| self.tensor(row, rows)).collect::<Result<Vec<_>>>()?;
            let found = values(&op(std::array::from_fn(|index| &tensors[index]))?)?;
            wrong = wrong.or(first_wrong(&found, &expected.repeat(rows)));
        }
        self.report(name, wrong);
        Ok(())
    }

    /// Converted on the host, so that only the op under test can be at fault.
    fn tensor(&self, row: &[f32], rows: usize) -> Result<Tensor> {
        let (all, shape) = (row.repeat(rows).into_iter(), [rows, row.len()]);
        match self.dtype {
            F16 => Tensor::from_slice(self.gpu, &Vec::from_iter(all.map(f16::from_f32)), &shape),
            BF16 => Tensor::from_slice(self.gpu, &Vec::from_iter(all.map(bf16::from_f32)), &shape),
            _ => Tensor::from_slice(self.gpu, &Vec::from_iter(all), &shape),
        }
    }

    fn report(&mut self, name: &str, wrong: Option<String>) {
        self.is_right &= wrong.is_none();
        println!("  {} {name}: {}", self.dtype, wrong.as_deref().unwrap_or("right"));
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(match tensor.dtype() {
        F16 => tensor.to_vec()?.into_iter().map(f16::to_f32).collect(),
        BF16 => tensor.to_vec()?.into_iter().map(bf16::to_f32).collect(),
        _ => tensor.to_vec()?,
    })
}

/// Zeros must agree in sign, and any NaN stands for another.
fn first_wrong(found: &[f32], expected: &[f32]) -> Option<String> {
    let differ = |(found, expected): (&f32, &f32)| {
        found.to_bits() != expected.to_bits() && !(found.is_nan() && expected.is_nan())
    };
    let at = found.iter().zip(expected).position(differ)?;
    Some(format!(
        "WRONG, element {at} of {} is {:?} and should be {:?}",
        found.len(),
        found[at],
        expected[at]
    ))
}
