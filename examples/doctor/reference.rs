//! Every elementwise function in f64 and i128, and how far the device may stray from it. The tests use it too.

use widetile::{Expr, Operand, Result, Tensor};

pub struct Function {
    pub name: &'static str,
    pub arity: usize,
    pub formula: fn(&[Expr]) -> Expr,
    #[allow(dead_code, reason = "only the tests use it")]
    pub twin: fn(&Tensor, &[Operand]) -> Result<Tensor>,
    /// `None` if it takes no floats.
    pub real: Option<fn(&[f64]) -> f64>,
    /// `None` if it takes integers as floats.
    #[allow(dead_code, reason = "only the tests use it")]
    pub whole: Option<fn(&[i128]) -> i128>,
}

macro_rules! functions {
    ($($name:ident($first:ident $(, $rest:ident)*): [$($real:expr)?], [$($whole:expr)?];)*) => {
        pub const FUNCTIONS: &[Function] = &[$(Function {
            name: stringify!($name),
            arity: [stringify!($first) $(, stringify!($rest))*].len(),
            formula: |all| {
                let [$first $(, $rest)*] = all else { unreachable!() };
                $first.clone().$name($($rest),*)
            },
            twin: |$first, others| {
                let [$($rest),*] = others else { unreachable!() };
                $first.$name($($rest.clone()),*)
            },
            real: functions!(@closure [$first $(, $rest)*] $($real)?),
            whole: functions!(@closure [$first $(, $rest)*] $($whole)?),
        }),*];
    };
    (@closure $arguments:tt) => { None };
    (@closure $arguments:tt $value:expr) => {
        Some(|all| {
            #[allow(unused_variables, reason = "some results are constant")]
            let &$arguments = all else { unreachable!() };
            $value
        })
    };
}

functions! {
    neg(x): [-x], [-x];
    abs(x): [x.abs()], [x.abs()];
    sign(x): [if x == 0.0 { 0.0 } else { x.signum() }], [x.signum()];
    square(x): [x * x], [x.wrapping_mul(x)];
    sqrt(x): [x.sqrt()], [];
    rsqrt(x): [1.0 / x.sqrt()], [];
    exp(x): [x.exp()], [];
    expm1(x): [x.exp_m1()], [];
    log(x): [x.ln()], [];
    log2(x): [x.log2()], [];
    log10(x): [x.log10()], [];
    log1p(x): [x.ln_1p()], [];
    sin(x): [x.sin()], [];
    cos(x): [x.cos()], [];
    tan(x): [x.tan()], [];
    asin(x): [x.asin()], [];
    acos(x): [x.acos()], [];
    atan(x): [x.atan()], [];
    tanh(x): [x.tanh()], [];
    sigmoid(x): [1.0 / (1.0 + (-x).exp())], [];
    silu(x): [if x == f64::NEG_INFINITY { -0.0 } else { x / (1.0 + (-x).exp()) }], [];
    erf(x): [libm::erf(x)], [];
    gelu(x): [if x == f64::NEG_INFINITY { -0.0 } else { x * libm::erfc(-x / 2f64.sqrt()) / 2.0 }], [];
    floor(x): [x.floor()], [x];
    ceil(x): [x.ceil()], [x];
    round(x): [x.round_ties_even()], [x];
    trunc(x): [x.trunc()], [x];
    is_nan(x): [x.is_nan().into()], [0];
    is_finite(x): [x.is_finite().into()], [1];
    not(x): [], [!x];
    add(a, b): [a + b], [a + b];
    sub(a, b): [a - b], [a - b];
    mul(a, b): [a * b], [a.wrapping_mul(b)];
    div(a, b): [a / b], [];
    floor_div(a, b): [real_quotient(a, b)], [if b == 0 { 0 } else { (a - whole_remainder(a, b)) / b }];
    remainder(a, b): [real_remainder(a, b)], [whole_remainder(a, b)];
    pow(a, b): [a.powf(b)], [whole_power(a, b)];
    atan2(y, x): [y.atan2(x)], [];
    minimum(a, b): [extreme(a, b, std::cmp::min_by)], [a.min(b)];
    maximum(a, b): [extreme(a, b, std::cmp::max_by)], [a.max(b)];
    eq(a, b): [(a == b).into()], [(a == b).into()];
    ne(a, b): [(a != b).into()], [(a != b).into()];
    lt(a, b): [(a < b).into()], [(a < b).into()];
    le(a, b): [(a <= b).into()], [(a <= b).into()];
    gt(a, b): [(a > b).into()], [(a > b).into()];
    ge(a, b): [(a >= b).into()], [(a >= b).into()];
    and(a, b): [], [a & b];
    or(a, b): [], [a | b];
    xor(a, b): [], [a ^ b];
    shl(a, b): [], [if (0..64).contains(&b) { a << b } else { 0 }];
    shr(a, b): [], [a >> if (0..64).contains(&b) { b } else { 64 }];
    clamp(x, low, high): [extreme(extreme(x, low, std::cmp::max_by), high, std::cmp::min_by)], [x.max(low).min(high)];
    if_else(mask, yes, no): [if mask != 0.0 { yes } else { no }], [if mask != 0 { yes } else { no }];
    lerp(a, b, weight): [lerp(a, b, weight)], [];
}

type Order = fn(&f64, &f64) -> std::cmp::Ordering;

fn extreme(a: f64, b: f64, pick: fn(f64, f64, Order) -> f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { pick(a, b, f64::total_cmp) }
}

fn real_remainder(a: f64, b: f64) -> f64 {
    let left = a % b;
    if left != 0.0 && (left < 0.0) != (b < 0.0) { left + b } else { left.copysign(b) }
}

fn real_quotient(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let left = a % b;
    let quotient = ((a - left) / b).round() - f64::from(left != 0.0 && (left < 0.0) != (b < 0.0));
    if quotient == 0.0 { quotient.copysign(a / b) } else { quotient }
}

fn whole_remainder(a: i128, b: i128) -> i128 {
    if b == 0 { 0 } else { (a % b + b) % b }
}

fn whole_power(base: i128, exponent: i128) -> i128 {
    match (base, exponent) {
        (-1 | 1, _) => base.pow((exponent % 2).unsigned_abs() as u32),
        (_, ..0) => 0,
        _ => base
            .wrapping_pow(1 << 31)
            .wrapping_pow(2)
            .wrapping_pow((exponent >> 32) as u32)
            .wrapping_mul(base.wrapping_pow(exponent as u32)),
    }
}

pub fn lerp(a: f64, b: f64, weight: f64) -> f64 {
    match weight {
        0.0 => a,
        1.0 => b,
        _ if a.is_infinite() || b.is_infinite() => (1.0 - weight) * a + weight * b,
        _ => a + weight * (b - a),
    }
}

/// The gap between the f32 values around `value`.
pub fn ulp(value: f64) -> f64 {
    f64::from_bits(value.abs().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into()).to_bits() >> 52 << 52)
        / 8_388_608.0
}

fn is_subnormal(value: f64) -> bool {
    value != 0.0 && value.abs() < f32::MIN_POSITIVE.into()
}

impl Function {
    /// How far from `value`, its true value at `arguments`, the result may be before it is rounded.
    pub fn slack(&self, arguments: &[f64], value: f64) -> f64 {
        let (x, y) = (arguments[0], arguments[arguments.len() - 1]);
        match self.name {
            _ if !value.is_finite() => 0.0,
            "sin" | "cos" => (4.0 * ulp(value)).max(ulp(1.0)),
            "gelu" if x < -1.0 => (1e-4 * value.abs()).max(ulp(0.0)),
            "div" if is_subnormal(value) => ulp(value),
            "gelu" | "silu" => 8.0 * ulp(value),
            "pow" if y.fract() == 0.0 && y.abs() <= 16.0 && f64::from(value as f32) == value => 0.0,
            "pow" => (4.0 + 2.0 * (y * x.abs().ln()).abs().min(104.0)) * ulp(value),
            "rsqrt" | "exp" | "expm1" | "log" | "log1p" | "tanh" | "sigmoid" | "erf" => 4.0 * ulp(value),
            "log2" | "log10" | "tan" | "asin" | "acos" | "atan" | "atan2" => 4.0 * ulp(value),
            // NumPy's steps round, which shows once a quotient has few digits to spare.
            "floor_div" if value.abs() > 2e6 => 4.0 * ulp(value),
            "lerp" if y != 0.0 && y != 1.0 => {
                2.5 * ulp(1.0) * (x.abs() + arguments[1].abs()) * (1.0 + y.abs())
            }
            _ => 0.0,
        }
    }

    /// Whether `found` is right for these `arguments`, where `round` rounds an f32 to the result's dtype.
    pub fn admits(&self, arguments: &[f64], found: f32, round: impl Fn(f32) -> f32) -> bool {
        let Some(real) = self.real else { return false };
        let keeps_subnormals = matches!(
            self.name,
            "eq" | "ne"
                | "lt"
                | "le"
                | "gt"
                | "ge"
                | "minimum"
                | "maximum"
                | "clamp"
                | "if_else"
                | "remainder"
                | "neg"
                | "abs"
        );
        let is_right = |arguments: &[f64]| {
            let value = real(arguments);
            let slack = self.slack(arguments, value);
            let [low, high] = [value - slack, value + slack].map(|end| round(end as f32));
            match value {
                _ if value.is_nan() => found.is_nan(),
                0.0 => found.to_bits() == (value as f32).to_bits(),
                _ => {
                    (low..=high).contains(&found)
                        || (found == 0.0 && !keeps_subnormals && is_subnormal(value.abs() - slack))
                }
            }
        };
        let flushed =
            || Vec::from_iter(arguments.iter().map(|&x| if is_subnormal(x) { 0f64.copysign(x) } else { x }));
        is_right(arguments) || (!keeps_subnormals && is_right(&flushed()))
    }
}

/// Values at which some function changes its way, or has a special case.
pub fn edges() -> Vec<f32> {
    let finite =
        [0.0, 1e-40, f32::MIN_POSITIVE, 1e-30, 1e-10, 0.25, 0.5f32.next_down(), 0.5, 1f32.next_down(), 1.0];
    let larger = [
        1f32.next_up(),
        1.5,
        2.0,
        2.5,
        3.0,
        7.0,
        9.0,
        16.0,
        30.0,
        88.0,
        89.0,
        104.0,
        4096.0,
        8_388_609.0,
        1e10,
    ];
    let all = finite.into_iter().chain(larger).chain([1e30, 3e38, f32::MAX, f32::INFINITY, f32::NAN]);
    all.flat_map(|value| [value, -value]).collect()
}

/// Columns of f32 arguments for a function of `arity`: every combination of edges, and then `count` random rows.
pub fn arguments(arity: usize, count: usize) -> Vec<Vec<f32>> {
    let (edges, mut random) = (edges(), fastrand::Rng::with_seed(arity as u64));
    let edges = Vec::from_iter(
        edges
            .chunks(2)
            .step_by(if arity > 2 { 3 } else { 1 })
            .flatten()
            .copied()
            .chain([f32::NAN, f32::INFINITY]),
    );
    let mut column = |index: usize| {
        let rows = 0..edges.len().pow(arity as u32);
        let combined = rows.map(|row| edges[row / edges.len().pow(index as u32) % edges.len()]);
        let draw = |_| match random.u32(..5) {
            0 => f32::from_bits(random.u32(..)),
            1 => random.i32(-20..=20) as f32 / 2f32.powi(random.i32(0..3)),
            2 => 1.0 + (random.f32() - 0.5) / 2f32.powi(random.i32(0..12)),
            _ => (random.f32() - 0.5) * 2f32.powi(random.i32(-2..9)),
        };
        Vec::from_iter(combined.chain((0..count).map(draw)))
    };
    (0..arity).map(&mut column).collect()
}
