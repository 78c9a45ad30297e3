// Decodes block weights. A vector is one group of 32 along K, and a cursor is a row and a column of the weights.
// The host guarantees that K and its slices start and end at whole groups.
//% set input = side.formula.inputs[0]
//% set cells = input.buffer ~ "_cells"
//% include "weights/formats"
alias {{ x }}_Cursor = vec2<u32>;
alias {{ x }}_Fetched = Packed;

fn {{ x }}_start(block: Block) -> vec2<u32> { return vec2(params.first_row, params.first_column + block.at{{ input.pick }}); }
fn {{ x }}_moved(cursor: vec2<u32>, lines: u32, terms: u32) -> vec2<u32> { return cursor + vec2(lines, terms); }
fn {{ x }}_fetch(cursor: vec2<u32>, spacing: u32) -> Packed { return fetch_group(cursor, 0u); }
fn {{ x }}_decode(fetched: Packed) -> {{ x }}_Values { return weights_of(decode_group(fetched)); }
