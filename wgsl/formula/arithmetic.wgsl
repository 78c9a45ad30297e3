// Sums and products of floats that keep their order and their rounding under fast math.

const SIGN_BIT = 0x80000000u;

fn bits_of(x: f32) -> u32 { return bitcast<u32>(x); }
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
// Without the shift, a compiler sees a negation. It may move that across a sum, which changes the sign of a zero.
fn opaque_sign_bit() -> u32 { return SIGN_BIT >> opaque_bits(0u); }

// Some compilers turn fma(a, b, fma(a, c, d)) into fma(a, b + c, d). There an addend is hidden, for one instruction.
fn addend(x: f32) -> f32 { return {{ "opaque(x)" if factors_fma else "x" }}; }

// Each takes a one or a zero that the compiler cannot see through. It then neither fuses nor regroups
// the steps of a formula, nor takes x - x for zero, and this costs no instruction.
fn add_f32(a: f32, b: f32) -> f32 { return fma(a, opaque(1f), addend(b)); }
fn sub_f32(a: f32, b: f32) -> f32 { return fma(b, opaque(-1f), addend(a)); }
fn mul_f32(a: f32, b: f32) -> f32 { return fma(a, b, from_bits(opaque_sign_bit())); }
fn square_f32(x: f32) -> f32 { return mul_f32(x, x); }
fn add_scaled_f32(a: f32, b: f32, factor: f32) -> f32 { return fma(b, factor, addend(a)); }
