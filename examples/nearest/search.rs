//! Nearest neighbours by cosine.

use widetile::ops::Reduce;
use widetile::{Result, Tensor};

/// Each row over its length. A row of zeros stays so.
pub fn unit_rows(table: &Tensor) -> Result<Tensor> {
    let squares = Reduce::sum(table.expr().square(), -1).keep_dims().run()?;
    (table.expr() * squares.expr().maximum(f32::MIN_POSITIVE).rsqrt()).run()
}

/// For each of `queries`, its `k` largest cosines with the rows of `table`, and which rows those are.
/// Both have unit rows.
pub fn nearest(queries: &Tensor, table: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
    queries.matmul(&table.t()?)?.top_k(-1, k)
}
