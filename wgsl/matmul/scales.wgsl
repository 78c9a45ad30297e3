// bf16 on f16 matrices. Each row of a and column of b is a line, scaled by a power of two so that
// its largest exponent is f16's largest. A line fits if all its values are then exact in f16.
//
// `scales` has three words a line, a's lines first and b's from `params.b_lines`: the largest biased
// exponent; 255 less the smallest non-zero value's; and, for the first of each FLAG_LINES, whether
// any of them does not fit. Tiles that touch such lines are left to the tiled kernel.

fn line_word(line: u32, word: u32) -> u32 { return params.scales_origin + 3u * line + word; }
fn flag_word(line: u32) -> u32 { return line_word(line / FLAG_LINES * FLAG_LINES, 2u); }

// Kept within 2^40 of one, so that two lines' scales multiply to a normal f32.
fn top_exponent(line: u32) -> u32 { return clamp(scales_word(line_word(line, 0u)), 87u, 167u); }

// Counting its subnormals, f16 holds bf16's eight digits over exponents -17 to 15.
fn line_fits(line: u32) -> bool {
    let smallest = 255u - scales_word(line_word(line, 1u));
    return scales_word(line_word(line, 0u)) <= top_exponent(line) && smallest + 32u >= top_exponent(line);
}

fn scale(line: u32) -> f32 { return bitcast<f32>((127u + 142u - top_exponent(line)) << 23u); }

fn unscale(row: u32, col: u32) -> f32 {
    return bitcast<f32>((127u + top_exponent(row) + top_exponent(params.b_lines + col) - 2u * 142u) << 23u);
}

fn fits_f16(row: u32, col: u32) -> bool {
    return (scales_word(flag_word(row)) | scales_word(flag_word(params.b_lines + col))) == 0u;
}
