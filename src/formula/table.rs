//! Every elementwise function. A row gives a method of `Expr` and its twin on `Tensor`, and names WGSL
//! functions in `wgsl/formula`: `{name}_f32`, and those of the integers that its rule takes.

/// Hands the rows to the macro `$reader`.
macro_rules! with_table {
    ($reader:ident) => {
        $reader! {
            /// `−self`. Integers wrap.
            neg(): Keeps(Numbers), cost 1;
            /// The magnitude. The lowest signed integer wraps to itself.
            abs(): Keeps(Any), cost 2;
            /// −1, 0 or 1, and NaN for NaN.
            sign(): Keeps(Numbers), cost 5;
            /// `self·self`.
            square(): Keeps(Numbers), cost 1;
            /// The square root, correctly rounded.
            sqrt(): Float, cost 35;
            /// One over the square root.
            rsqrt(): Float, cost 25;
            /// e to the power of `self`.
            exp(): Float, cost 25;
            /// `exp(self) − 1`, accurate near zero too.
            expm1(): Float, cost 30;
            /// The natural logarithm.
            log(): Float, cost 40;
            /// The logarithm to base 2, which is exact at powers of two.
            log2(): Float, cost 40;
            /// The logarithm to base 10.
            log10(): Float, cost 45;
            /// `log(1 + self)`, accurate near zero too.
            log1p(): Float, cost 50;
            /// The sine, of any finite angle in radians.
            sin(): Float, cost 130;
            /// The cosine, of any finite angle in radians.
            cos(): Float, cost 130;
            /// The tangent, of any finite angle in radians.
            tan(): Float, cost 200;
            /// The inverse sine, from −π/2 to π/2.
            asin(): Float, cost 60;
            /// The inverse cosine, from 0 to π.
            acos(): Float, cost 60;
            /// The inverse tangent, from −π/2 to π/2.
            atan(): Float, cost 60;
            /// The hyperbolic tangent.
            tanh(): Float, cost 30;
            /// `1 / (1 + exp(−self))`.
            sigmoid(): Float, cost 35;
            /// `self·sigmoid(self)`, also known as swish.
            silu(): Float, cost 40;
            /// The error function.
            erf(): Float, cost 50;
            /// `self` times the normal distribution function of `self`: GELU's exact form.
            gelu(): Float, cost 32;
            /// The largest whole number that is not above `self`.
            floor(): Keeps(Any), cost 12;
            /// The smallest whole number that is not below `self`.
            ceil(): Keeps(Any), cost 12;
            /// The nearest whole number, with ties to even.
            round(): Keeps(Any), cost 7;
            /// The whole part.
            trunc(): Keeps(Any), cost 7;
            /// Whether it is NaN.
            is_nan(): Tests, cost 2;
            /// Whether it is neither NaN nor infinite.
            is_finite(): Tests, cost 2;
            /// The bitwise complement, which is logical for bools.
            not(): Keeps(Bits), cost 1;
            /// How many bits are set, at the dtype's own width, as a u8.
            count_ones(): CountsBits, cost 2;

            /// `self + other`. For bools this is or.
            add(other): Wraps(Any), cost 1;
            /// `self − other`.
            sub(other): Wraps(Numbers), cost 1;
            /// `self·other`, element by element. For bools this is and.
            mul(other): Wraps(Any), cost 1;
            /// `self / other`, correctly rounded. Integers and bools give f32.
            div(other): Float, cost 60;
            /// The quotient rounded down. For integers, a zero divisor gives 0.
            floor_div(other): Keeps(Numbers), cost 190;
            /// What `floor_div` leaves, exactly. It has the sign of `other`.
            remainder(other): Keeps(Numbers), cost 200;
            /// `self` to the power of `exponent`. Integers wrap, and their negative powers are truncated.
            pow(exponent): Keeps(Numbers), cost 140;
            /// The angle of the point (`x`, `self`), from −π to π.
            atan2(x): Float, cost 100;
            /// The smaller of the two, and NaN if either is.
            minimum(other): Keeps(Any), cost 12;
            /// The larger of the two, and NaN if either is.
            maximum(other): Keeps(Any), cost 12;
            /// `self == other`.
            eq(other): Compares([false, true, false]), cost 10;
            /// `self != other`, which is the only comparison that is true of NaN.
            ne(other): Compares([true, false, true]), cost 10;
            /// `self < other`.
            lt(other): Compares([true, false, false]), cost 10;
            /// `self <= other`.
            le(other): Compares([true, true, false]), cost 10;
            /// `self > other`.
            gt(other): Compares([false, false, true]), cost 10;
            /// `self >= other`.
            ge(other): Compares([false, true, true]), cost 10;
            /// Bitwise and, which is logical for bools.
            and(other): Keeps(Bits), cost 1;
            /// Bitwise or, which is logical for bools.
            or(other): Keeps(Bits), cost 1;
            /// Bitwise exclusive or, which is logical for bools.
            xor(other): Keeps(Bits), cost 1;
            /// `self << count`. A count that is negative, or the width or more, gives 0.
            shl(count): Keeps(Integers), cost 6;
            /// `self >> count`, which keeps the sign. A count that is negative, or the width or more, gives 0 or −1.
            shr(count): Keeps(Integers), cost 8;

            /// `minimum(maximum(self, low), high)`.
            clamp(low, high): Keeps(Any), cost 24;
            /// `yes` where `self`, a bool, is true, and `no` elsewhere. A NaN in the other stays out.
            if_else(yes, no): Selects, cost 2;
            /// `self + weight·(end − self)`, for float endpoints. It is exactly `self` at weight 0, and `end` at 1.
            lerp(end, weight): Blends, cost 20;
        }
    };
}
pub(crate) use with_table;

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*): $rule:expr, cost $cost:literal;)*) => {
        $(pub const $name: &Function = &Function { name: stringify!($name), rule: $rule, cost: $cost };)*
    };
}

/// Each function by its name.
#[allow(non_upper_case_globals, reason = "a row has only the method's name")]
pub(crate) mod function {
    use super::super::rules::Function;
    use super::super::rules::Rule::*;
    use super::super::rules::Takes::*;

    with_table!(constants);
}
