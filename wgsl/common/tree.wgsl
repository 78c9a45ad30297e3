// `count` entries of the array `leaves`, joined in pairs by the function `join`.
//% macro tree(join, leaves, count, first=0)
{%- if count == 1 %}{{ leaves }}[{{ first }}]
{%- else %}{{ join }}({{ tree(join, leaves, count // 2, first) }}, {{ tree(join, leaves, count - count // 2, first + count // 2) }})
{%- endif -%}
//% endmacro

// The same over `leaves` that match those of `block`, where `choose(neutral, …)` stands for those that are not real.
// Each `run` of them is all real or not at all.
//% macro real_tree(join, leaves, choose, neutral, count, run, first=0)
{%- if count == run %}{{ choose }}({{ neutral }}, {{ tree(join, leaves, run, first) }}, block[{{ first }}].is_real)
{%- else %}{% set half = count // run // 2 * run %}
{{- join }}({{ real_tree(join, leaves, choose, neutral, half, run, first) }}, {{ real_tree(join, leaves, choose, neutral, count - half, run, first + half) }})
{%- endif -%}
//% endmacro
