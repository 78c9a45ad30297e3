// One formula: `apply` gives a result from one value of each input.
//% if classes | reject("eq", "f32") | list
//% include "elementwise/integers"
//% endif
//% if "f32" in classes
//% include "elementwise/floats"
//% include "elementwise/transcendental"
//% endif
//% set result = steps | last

fn apply({% for kind in input_kinds %}x{{ loop.index0 }}: {{ types[kind] }}, {% endfor %}) -> {{ types[result.kind] }} {
//% for step in steps
    let v{{ loop.index0 }} = {{ step.value }};
//% endfor
    return v{{ steps | length - 1 }};
}

fn apply_to_vector(
    {% for kind in input_kinds %}x{{ loop.index0 }}: array<{{ types[kind] }}, LANES>, {% endfor %}
) -> array<{{ types[result.kind] }}, LANES> {
    return array(
//% for i in range(LANES)
        apply({% for kind in input_kinds %}x{{ loop.index0 }}[{{ i }}], {% endfor %}),
//% endfor
    );
}
