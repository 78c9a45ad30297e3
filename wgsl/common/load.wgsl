// The loads of operand `o`. `at` counts elements from its origin, and a cell is one element of the bound array.
//
// Every read is clamped to the binding. A kernel may therefore read out of bounds, and gets arbitrary values
// there, which it must keep out of every stored result.
//% set x = o.name
//% set cells = o.buffer ~ "_cells"
//% set cell_type = {"half": "u16", "word": "u32", "atomic": "atomic<u32>", "pair": "vec2<u32>", "quad": "vec4<u32>"}[o.cell]

alias {{ x }}_Value = {{ types[o.kind] }};

//% if o.bound
@group(1) @binding({{ o.binding }}) var<storage, {{ o.access }}> {{ cells }}: array<{{ cell_type }}>;
//% endif

fn {{ x }}_cell(index: u32) -> {{ cell_type if o.cell_words > 1 else "u32" }} {
    let inside = min(index, arrayLength(&{{ cells }}) - 1u);
//% if o.cell == "atomic"
    return atomicLoad(&{{ cells }}[inside]);
//% elif o.cell == "half"
    return u32({{ cells }}[inside]);
//% else
    return {{ cells }}[inside];
//% endif
}

fn {{ x }}_word(index: u32) -> u32 {
//% if o.cell_words > 1
    return {{ x }}_cell(index / {{ o.cell_words }}u)[index % {{ o.cell_words }}u];
//% else
    return {{ x }}_cell(index);
//% endif
}

fn {{ x }}_raw(at: u32) -> Raw {
    let index = params.{{ x }}_origin + at;
//% if not o.dtype
    let size = size_of(params.{{ x }}_dtype);
    let byte = index * size;
    return vec2({{ x }}_word(byte / 4u) >> (byte % 4u * 8u), {{ x }}_word((byte + size - 1u) / 4u));
//% elif o.size == 8 and o.cell == "pair"
    return {{ x }}_cell(index);
//% elif o.size == 8
    return vec2({{ x }}_word(2u * index), {{ x }}_word(2u * index + 1u));
//% elif o.size == 4 or o.cell == "half"
    return vec2({{ x }}_word(index), 0u);
//% else
    return vec2({{ x }}_word(index / {{ 4 // o.size }}u) >> (index % {{ 4 // o.size }}u * {{ 8 * o.size }}u), 0u);
//% endif
}

fn {{ x }}_decode(raw: Raw) -> {{ x }}_Value {
//% if o.dtype
    return decode_{{ o.dtype }}_to_{{ o.kind }}(raw);
//% else
    return decode_any_to_{{ o.kind }}(raw, params.{{ x }}_dtype);
//% endif
}

fn {{ x }}_load(at: u32) -> {{ x }}_Value { return {{ x }}_decode({{ x }}_raw(at)); }

// A vector of elements, `stride` apart. `fetch` issues the loads and `values` converts them, so that a kernel can
// prefetch, and do other work between the two.
alias {{ x }}_Values = array<{{ x }}_Value, {{ o.lanes }}>;

//% if o.fetch == "broadcast"
alias {{ x }}_Fetched = {{ x }}_Value;

fn {{ x }}_fetch(at: u32, stride: u32) -> {{ x }}_Fetched { return {{ x }}_load(at); }

fn {{ x }}_values(value: {{ x }}_Fetched) -> {{ x }}_Values {
    return array({% for i in range(o.lanes) %}value, {% endfor %});
}
//% elif o.fetch == "strided"
alias {{ x }}_Fetched = array<Raw, {{ o.lanes }}>;

fn {{ x }}_fetch(at: u32, stride: u32) -> {{ x }}_Fetched {
    return array({% for i in range(o.lanes) %}{{ x }}_raw(at + {{ i }}u * stride), {% endfor %});
}

fn {{ x }}_values(raws: {{ x }}_Fetched) -> {{ x }}_Values {
    return array({% for i in range(o.lanes) %}{{ x }}_decode(raws[{{ i }}]), {% endfor %});
}
//% else
alias {{ x }}_Fetched = array<u32, {{ o.words }}>;

fn {{ x }}_fetch(at: u32, stride: u32) -> {{ x }}_Fetched {
    let byte = (params.{{ x }}_origin + at) * {{ o.size }}u;
//% for c in range(o.words // o.cell_words + (1 if o.fetch == "shifted" else 0))
    let cell{{ c }} = {{ x }}_cell((byte + {{ 4 * o.cell_words * c }}u) / {{ 4 * o.cell_words }}u);
//% for w in range(o.cell_words)
    var word{{ c * o.cell_words + w }} = cell{{ c }}{{ "[" ~ w ~ "]" if o.cell_words > 1 else "" }};
//% endfor
//% endfor
//% if o.fetch == "shifted"
    // The vector may start anywhere in its first cell, so funnel-shift it down: by whole words, and then by bytes.
//% for step in [2, 1] if step < o.cell_words
//% for w in range(o.words + step)
    word{{ w }} = select(word{{ w }}, word{{ w + step }}, (byte & {{ 4 * step }}u) != 0u);
//% endfor
//% endfor
//% for w in range(o.words) if o.size < 4
    word{{ w }} = (word{{ w }} >> (byte % 4u * 8u)) | ((word{{ w + 1 }} << 8u) << (24u - byte % 4u * 8u));
//% endfor
//% elif o.size * o.lanes < 4
    word0 >>= byte % 4u * 8u;
//% endif
    return array({% for w in range(o.words) %}word{{ w }}, {% endfor %});
}

fn {{ x }}_values(words: {{ x }}_Fetched) -> {{ x }}_Values {
    return array(
//% for i in range(o.lanes)
//% if o.size == 8
        {{ x }}_decode(vec2(words[{{ 2 * i }}], words[{{ 2 * i + 1 }}])),
//% else
        {{ x }}_decode(vec2(words[{{ i * o.size // 4 }}] >> {{ i * o.size % 4 * 8 }}u, 0u)),
//% endif
//% endfor
    );
}
//% endif

fn {{ x }}_vector(at: u32, stride: u32) -> {{ x }}_Values { return {{ x }}_values({{ x }}_fetch(at, stride)); }
