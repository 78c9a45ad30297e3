// These words, and zeros after them.
//% macro padded(own)
Words({% for i in range(WORDS) %}{{ own[i] if i < own | length else "0u" }}, {% endfor %})
//% endmacro

// The words of a value of one or two.
//% macro words_of(value, count)
{{ padded([value ~ ".x", value ~ ".y"] if count == 2 else ["bitcast<u32>(" ~ value ~ ")"]) }}
//% endmacro
