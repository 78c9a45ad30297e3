// A partial result within one tile. With NARROW it is a sum of 8- or 16-bit integers, which 32 bits
// hold, at half the arithmetic and workgroup memory.

//% if NARROW
alias Part = u32;
const NO_PART = 0u;

fn part(value: Acc) -> Part { return value.x; }
fn join(a: Part, b: Part) -> Part { return a + b; }
fn whole(value: Part) -> Acc { return vec2(value, bitcast<u32>(bitcast<i32>(value) >> 31u)); }
//% else
alias Part = Acc;
const NO_PART = IDENTITY;

fn part(value: Acc) -> Part { return value; }
fn join(a: Part, b: Part) -> Part { return combine(a, b); }
fn whole(value: Part) -> Acc { return value; }
//% endif
