// For a kernel that acts on those of a caller's indices which fall in its piece of the axis.
//% include "common/piece"
//% include "index/indices"

fn place_of(index: vec2<u32>) -> u32 { return place_in_piece(from_start(index)); }
