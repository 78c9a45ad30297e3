// The stores of operand `o`. There are no bounds checks here, so the kernel must predicate each store.
//% set x = o.name
//% set cells = o.buffer ~ "_cells"

fn {{ x }}_encode(value: {{ x }}_Value) -> Raw {
//% if o.dtype
    return encode_{{ o.kind }}_to_{{ o.dtype }}(value);
//% else
    return encode_{{ o.kind }}_to_any(value, params.{{ x }}_dtype);
//% endif
}

//% if o.fetch == "strided"
fn {{ x }}_store(at: u32, value: {{ x }}_Value) {
    let index = params.{{ x }}_origin + at;
    let raw = {{ x }}_encode(value);
//% if o.cell == "atomic"
    let size = {{ o.size ~ "u" if o.dtype else "size_of(params." ~ x ~ "_dtype)" }};
    let word = index * size / 4u;
    if size < 4u {
        // Other threads may own the rest of this word.
        let shift = index * size % 4u * 8u;
        let mask = select(0xffffu, 0xffu, size == 1u) << shift;
        atomicAnd(&{{ cells }}[word], ~mask);
        atomicOr(&{{ cells }}[word], (raw.x << shift) & mask);
        return;
    }
    atomicStore(&{{ cells }}[word], raw.x);
    if size == 8u {
        atomicStore(&{{ cells }}[word + 1u], raw.y);
    }
//% elif o.size == 8 and o.cell == "word"
    {{ cells }}[2u * index] = raw.x;
    {{ cells }}[2u * index + 1u] = raw.y;
//% else
    {{ cells }}[index] = {{ {"half": "u16(raw.x)", "word": "raw.x", "pair": "raw"}[o.cell] }};
//% endif
}

fn {{ x }}_store_vector(at: u32, stride: u32, values: {{ x }}_Values) {
//% for i in range(o.lanes)
    {{ x }}_store(at + {{ i }}u * stride, values[{{ i }}]);
//% endfor
}
//% else
fn {{ x }}_words(values: {{ x }}_Values) -> {{ x }}_Fetched {
    return array(
//% for w in range(o.words)
//% if o.size >= 4
        {{ x }}_encode(values[{{ 4 * w // o.size }}])[{{ w % (o.size // 4) }}],
//% elif o.dtype == "f16" and o.kind == "f32"
        f16_pair(values[{{ 2 * w }}], values[{{ 2 * w + 1 }}]),
//% else
        0u
//% for i in range(4 // o.size)
            | (({{ x }}_encode(values[{{ 4 * w // o.size + i }}]).x & {{ 256 ** o.size - 1 }}u) << {{ 8 * o.size * i }}u)
//% endfor
        ,
//% endif
//% endfor
    );
}

fn {{ x }}_store_words(at: u32, words: {{ x }}_Fetched) {
    let first = (params.{{ x }}_origin + at) / {{ o.lanes }}u * {{ o.words // o.cell_words }}u;
//% for c in range(o.words // o.cell_words)
    {{ cells }}[first + {{ c }}u] = {{ ["u32", "vec2", "", "vec4"][o.cell_words - 1] }}(
        {% for w in range(o.cell_words) %}words[{{ c * o.cell_words + w }}], {% endfor %}
    );
//% endfor
}

fn {{ x }}_store_vector(at: u32, stride: u32, values: {{ x }}_Values) { {{ x }}_store_words(at, {{ x }}_words(values)); }
//% endif
