// A pairwise reduction tree, unrolled: `count` entries of the array `leaves`, combined by the function `join`.
//% macro tree(join, leaves, count, first=0)
{%- if count == 1 %}{{ leaves }}[{{ first }}]
{%- else %}{{ join }}({{ tree(join, leaves, count // 2, first) }}, {{ tree(join, leaves, count - count // 2, first + count // 2) }})
{%- endif -%}
//% endmacro

// The same with a predicate: `choose` puts `neutral` in the place of leaf i unless `elements[i].is_valid`. Each `run`
// of leaves shares one predicate.
//% macro masked_tree(join, leaves, choose, neutral, count, run, first=0)
{%- if count == run %}{{ choose }}({{ neutral }}, {{ tree(join, leaves, run, first) }}, elements[{{ first }}].is_valid)
{%- else %}{% set half = count // run // 2 * run %}
{{- join }}({{ masked_tree(join, leaves, choose, neutral, half, run, first) }}, {{ masked_tree(join, leaves, choose, neutral, count - half, run, first + half) }})
{%- endif -%}
//% endmacro
