// The formula `f` of a kernel. Its first arguments are `given` by the kernel, and the rest are `inputs` in memory.
// Most kernels need only `_fetch`, which starts the reads for one vector, and `_values`, which computes it.
// If it `checks` indices, the kernel must first set `live_lanes`; see `formula/checks.wgsl`.
//% set are_several = f.results | length > 1

//% if are_several
struct {{ f.name }}_Result { {% for r in f.results %}r{{ loop.index0 }}: {{ types[r.kind] }}, {% endfor %} }
struct {{ f.name }}_Results { {% for r in f.results %}r{{ loop.index0 }}: array<{{ types[r.kind] }}, {{ f.lanes }}>, {% endfor %} }
//% else
alias {{ f.name }}_Result = {{ types[f.results[0].kind] }};
alias {{ f.name }}_Results = array<{{ f.name }}_Result, {{ f.lanes }}>;
//% endif

fn {{ f.name }}_of({% for kind in f.arguments %}arg{{ loop.index0 }}: {{ types[kind] }}, {% endfor %}{{ "is_live: bool" if f.checks else "" }}) -> {{ f.name }}_Result {
//% for statement in f.statements
    {{ statement }}
//% endfor
    return {{ f.name }}_Result({{ f.results | map(attribute="value") | join(", ") }});
}

fn {{ f.name }}_of_vectors({% for kind in f.arguments %}arg{{ loop.index0 }}: array<{{ types[kind] }}, {{ f.lanes }}>, {% endfor %}) -> {{ f.name }}_Results {
//% for i in range(f.lanes)
    let lane{{ i }} = {{ f.name }}_of({% for kind in f.arguments %}arg{{ loop.index0 }}[{{ i }}], {% endfor %}{{ "is_live_lane(" ~ i ~ "u)" if f.checks else "" }});
//% endfor
//% if f.checks
    report_failed_check();
//% endif
//% if are_several
    return {{ f.name }}_Results({% for r in range(f.results | length) %}array({% for i in range(f.lanes) %}lane{{ i }}.r{{ r }}, {% endfor %}), {% endfor %});
//% else
    return array({% for i in range(f.lanes) %}lane{{ i }}, {% endfor %});
//% endif
}

// A struct may not be empty.
struct {{ f.name }}_Fetched { {% for o in f.inputs %}{{ o.name }}: {{ o.name }}_Fetched, {% else %}{{ f.name }}_reads_nothing: u32{% endfor %} }

fn {{ f.name }}_fetch(at: Offsets, strides: Offsets) -> {{ f.name }}_Fetched {
    return {{ f.name }}_Fetched({% for o in f.inputs %}{{ o.name }}_fetch(at{{ o.pick }}, strides{{ o.pick }}), {% endfor %});
}

fn {{ f.name }}_values({% for kind in f.given %}arg{{ loop.index0 }}: array<{{ types[kind] }}, {{ f.lanes }}>, {% endfor %}fetched: {{ f.name }}_Fetched) -> {{ f.name }}_Results {
    return {{ f.name }}_of_vectors({% for kind in f.given %}arg{{ loop.index0 }}, {% endfor %}{% for o in f.inputs %}{{ o.name }}_values(fetched.{{ o.name }}), {% endfor %});
}
