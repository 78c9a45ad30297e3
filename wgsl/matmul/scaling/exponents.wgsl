// The biased exponents by which values are scaled into f16.

// Scales stay within 2^40 of one, so that two multiply to a normal f32. Smaller values are scaled as if they
// reached the lowest.
const LOWEST_TOP = 87u;
const HIGHEST_TOP = 167u;
const F16_TOP = 142u;
// Counting its subnormals, f16 holds bf16's eight digits this far below its largest exponent.
const F16_SPAN = 32u;

fn from_exponent(biased: u32) -> f32 { return bitcast<f32>(biased << 23u); }
