// For general kernels, which take each operand's dtype as data.
//
// There is no `switch` here. SwiftShader, on which a browser runs without a GPU, walks every one of the
// equally short paths through a loop's body, so each switch there multiplies its time to compile.

// Two bits for each dtype hold the logarithm of its size.
const SIZES = 0u{% for dtype in dtypes %} | ({{ {1: 0, 2: 1, 4: 2, 8: 3}[dtype.size] }}u << {{ 2 * dtype.code }}u){% endfor %};

fn size_of(dtype: u32) -> u32 { return 1u << ((SIZES >> (2u * dtype)) & 3u); }

//% for kind in kinds
//% set own = dtypes | reverse | list if kind == "f32" else dtypes | rejectattr("float") | reverse | list
fn decode_any_to_{{ kind }}(raw: Raw, dtype: u32) -> {{ types[kind] }} {
//% for dtype in own
    if dtype == {{ dtype.code }}u {
        return decode_{{ dtype.name }}_to_{{ kind }}(raw);
    }
//% endfor
    return {{ types[kind] }}();
}

fn encode_{{ kind }}_to_any(value: {{ types[kind] }}, dtype: u32) -> Raw {
//% for dtype in own
    if dtype == {{ dtype.code }}u {
        return encode_{{ kind }}_to_{{ dtype.name }}(value);
    }
//% endfor
    return Raw();
}
//% endfor
