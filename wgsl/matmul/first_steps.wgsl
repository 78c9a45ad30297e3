// What comes before a tile kernel's loop over K: the reads for its first AHEAD steps. The last step
// along K goes first, so that the loop never meets the end of K.
    let a_corner = block.at.y + first_row * params.a_side;
    let b_corner = block.at.z + first_col * params.b_side;
    let last = (block.depth - 1u) / TILE_K * TILE_K;
//% for x in ["a", "b"]
    var {{ x }}_next0 = {{ x }}_first_terms({{ x }}_step({{ x }}_corner + last * params.{{ x }}_depth, thread), block.depth - last, thread);
//% for ahead in range(1, AHEAD)
    var {{ x }}_next{{ ahead }} = {{ x }}_step({{ x }}_corner + {{ ahead - 1 }}u * TILE_K * params.{{ x }}_depth, thread);
//% endfor
//% endfor
