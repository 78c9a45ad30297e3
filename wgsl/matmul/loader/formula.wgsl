// Computes the operand from a formula, each time that it is loaded.
alias {{ x }}_Cursor = Offsets;
alias {{ x }}_Fetched = {{ x }}_formula_Fetched;

fn {{ x }}_start(block: Block) -> Offsets { return block.at; }

fn {{ x }}_moved(cursor: Offsets, lines: u32, terms: u32) -> Offsets {
    // With a stride that it can see to be 0, a compiler reads a line's scale once, outside the loop over K.
    var along_k = params.axes[2].strides;
//% for input in side.formula.inputs if input.invariant
    along_k{{ input.pick }} = 0u;
//% endfor
    return moved(moved(cursor, lines, params.axes[{{ side.axis }}].strides), terms, along_k);
}

fn {{ x }}_fetch(cursor: Offsets, spacing: u32) -> {{ x }}_Fetched {
    return {{ x }}_formula_fetch(cursor, moved(Offsets(), spacing, params.axes[{{ 2 if side.along_k else side.axis }}].strides));
}

fn {{ x }}_decode(fetched: {{ x }}_Fetched) -> {{ x }}_Values { return {{ x }}_formula_values(fetched); }
