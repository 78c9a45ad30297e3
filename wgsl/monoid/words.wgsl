// These words, and zeros after them.
//% macro padded(own)
Words({% for i in range(WORDS) %}{{ own[i] if i < own | length else "0u" }}, {% endfor %})
//% endmacro

// The words of a value that is as wide as the accumulator.
//% macro words_of(value)
{{ padded([value ~ ".x", value ~ ".y"] if accumulator == "u64" else ["bitcast<u32>(" ~ value ~ ")"]) }}
//% endmacro
