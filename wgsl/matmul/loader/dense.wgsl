// Loads a strided tensor.
//% set input = side.formula.inputs[0]
//% set across_lines = "params.axes[" ~ side.axis ~ "].strides" ~ input.pick
//% set along_k = "params.axes[2].strides" ~ input.pick
// A contiguous axis is written as a stride of 1, which saves a multiplication for each vector.
//% set lane_stride = "1u" if input.fetch in ["aligned", "shifted"] else along_k if side.along_k else across_lines
alias {{ x }}_Cursor = u32;
alias {{ x }}_Fetched = {{ input.name }}_Fetched;

fn {{ x }}_start(block: Block) -> u32 { return block.at{{ input.pick }}; }

// The step is one sum, so that a compiler can keep it out of the loop over K.
fn {{ x }}_moved(cursor: u32, lines: u32, terms: u32) -> u32 {
    return cursor + dot(vec2(lines, terms), vec2({{ across_lines if side.along_k else lane_stride }}, {{ lane_stride if side.along_k else along_k }}));
}

fn {{ x }}_fetch(cursor: u32, spacing: u32) -> {{ x }}_Fetched { return {{ input.name }}_fetch(cursor, spacing * {{ lane_stride }}); }
fn {{ x }}_decode(fetched: {{ x }}_Fetched) -> {{ x }}_Values { return {{ input.name }}_values(fetched); }
