// One formula: `apply` gives a result from one value of each input. With STEPS_BEFORE it stops after so many steps.
//% if classes | reject("eq", "f32") | list
//% include "formula/integers"
//% endif
//% if "f32" in classes
//% include "formula/floats"
//% include "formula/transcendental"
//% endif
//% set own_steps = steps[:STEPS_BEFORE] if STEPS_BEFORE else steps
//% set own_kinds = input_kinds[:INPUTS] if STEPS_BEFORE else input_kinds
//% set result = own_steps | last

fn apply({% for kind in own_kinds %}x{{ loop.index0 }}: {{ types[kind] }}, {% endfor %}) -> {{ types[result.kind] }} {
//% for step in own_steps
    let v{{ loop.index0 }} = {{ step.value }};
//% endfor
    return v{{ own_steps | length - 1 }};
}

fn apply_to_vector(
    {% for kind in own_kinds %}x{{ loop.index0 }}: array<{{ types[kind] }}, LANES>, {% endfor %}
) -> array<{{ types[result.kind] }}, LANES> {
    return array(
//% for i in range(LANES)
        apply({% for kind in own_kinds %}x{{ loop.index0 }}[{{ i }}], {% endfor %}),
//% endfor
    );
}
