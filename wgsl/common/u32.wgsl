// Integers of up to 32 bits, each extended by its own sign to a whole word.

fn u32_from_words(low: u32, high: u32) -> u32 { return low; }

//% for dtype in dtypes if not dtype.float
fn decode_{{ dtype.name }}_to_u32(raw: Raw) -> u32 { return widen_{{ dtype.name }}(raw).x; }
//% if dtype.name == "bool"
fn encode_u32_to_bool(value: u32) -> Raw { return vec2(u32(value != 0u), 0u); }
//% else
fn encode_u32_to_{{ dtype.name }}(value: u32) -> Raw { return vec2(value, 0u); }
//% endif
//% endfor
