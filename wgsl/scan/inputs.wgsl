// One vector of each of INPUTS operands, which follow the output in `Offsets`.
struct Fetched {
//% for i in range(INPUTS)
    x{{ i }}: x{{ i }}_Fetched,
//% endfor
}

fn fetch(at: Offsets, strides: Offsets) -> Fetched {
    return Fetched({% for i in range(INPUTS) %}x{{ i }}_fetch(at{{ pick[i + 1] }}, strides{{ pick[i + 1] }}), {% endfor %});
}
