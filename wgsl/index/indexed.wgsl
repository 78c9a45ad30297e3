// For a gather or a scatter by a caller's indices, which acts only on those that fall in its piece of the axis.
//% include "common/piece"
//% include "index/indices"

fn position_of(index: vec2<u32>) -> u32 { return position_in_piece(from_start(index)); }
