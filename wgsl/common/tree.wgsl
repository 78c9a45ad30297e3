// `count` entries of the array `leaves`, joined in pairs by the function `join`.
//% macro tree(join, leaves, count, first=0)
{%- if count == 1 %}{{ leaves }}[{{ first }}]
{%- else %}{{ join }}({{ tree(join, leaves, count // 2, first) }}, {{ tree(join, leaves, count - count // 2, first + count // 2) }})
{%- endif -%}
//% endmacro
