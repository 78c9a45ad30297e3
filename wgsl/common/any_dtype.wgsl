// For general kernels, which take each operand's dtype as data.

fn size_of(dtype: u32) -> u32 {
    switch dtype {
//% for dtype in dtypes
        case {{ dtype.code }}u: { return {{ dtype.size }}u; }
//% endfor
        default: { return 1u; }
    }
}

fn decode_any(raw: Raw, dtype: u32) -> Acc {
    switch dtype {
//% for dtype in dtypes
        case {{ dtype.code }}u: { return decode_{{ dtype.name }}(raw); }
//% endfor
        default: { return ZERO; }
    }
}

fn encode_any(value: Acc, dtype: u32) -> Raw {
    switch dtype {
//% for dtype in dtypes
        case {{ dtype.code }}u: { return encode_{{ dtype.name }}(value); }
//% endfor
        default: { return Raw(); }
    }
}
