// The formula `f` of a kernel. Its first arguments are `given` by the kernel, and the rest are `inputs` in memory.
// Most kernels need only `_fetch`, which starts the reads for one vector, and `_values`, which computes it.
//% set vector = "array<" ~ types[f.kind] ~ ", " ~ f.lanes ~ ">"

fn {{ f.name }}_of({% for kind in f.arguments %}arg{{ loop.index0 }}: {{ types[kind] }}, {% endfor %}) -> {{ types[f.kind] }} {
//% for step in f.steps
    let v{{ loop.index0 }} = {{ step }};
//% endfor
    return v{{ f.steps | length - 1 }};
}

fn {{ f.name }}_of_vectors({% for kind in f.arguments %}arg{{ loop.index0 }}: array<{{ types[kind] }}, {{ f.lanes }}>, {% endfor %}) -> {{ vector }} {
    return array(
//% for i in range(f.lanes)
        {{ f.name }}_of({% for kind in f.arguments %}arg{{ loop.index0 }}[{{ i }}], {% endfor %}),
//% endfor
    );
}

// A struct may not be empty.
struct {{ f.name }}_Fetched { {% for o in f.inputs %}{{ o.name }}: {{ o.name }}_Fetched, {% else %}{{ f.name }}_reads_nothing: u32{% endfor %} }

fn {{ f.name }}_fetch(at: Offsets, strides: Offsets) -> {{ f.name }}_Fetched {
    return {{ f.name }}_Fetched({% for o in f.inputs %}{{ o.name }}_fetch(at{{ o.pick }}, strides{{ o.pick }}), {% endfor %});
}

fn {{ f.name }}_values({% for kind in f.given %}arg{{ loop.index0 }}: array<{{ types[kind] }}, {{ f.lanes }}>, {% endfor %}fetched: {{ f.name }}_Fetched) -> {{ vector }} {
    return {{ f.name }}_of_vectors({% for kind in f.given %}arg{{ loop.index0 }}, {% endfor %}{% for o in f.inputs %}{{ o.name }}_values(fetched.{{ o.name }}), {% endfor %});
}
