//! `at` and `at_or`: gathers inside a formula.
//!
//! Ordinary steps turn the indices into an offset, and test them. Each window of the table is one more input, so a
//! table that spans more windows than a kernel has bindings is cut like any other formula with many inputs.

use foldhash::HashMap;

use super::expr::{Expr, Operation};
use super::input::{Input, TableWindow};
use super::lower::{Lowering, Term};
use super::room::lookup_work;
use super::table::function;
use super::walk::{Walk, view_key};
use crate::kernel::Source;
use crate::plan::{MAX_PIECES, Space};
use crate::{DType, Error, Result, Tensor};

/// # Tables in formulas
///
/// ```
/// # use widetile::{Gpu, Tensor};
/// # let gpu = Gpu::new()?;
/// let table = Tensor::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[2, 3])?;
/// let row = Tensor::from_slice(&gpu, &[0, 1, -1], &[3])?.expr();
/// let column = Tensor::from_slice(&gpu, &[2, 0, 1], &[3])?.expr();
/// assert_eq!((table.at([&row, &column]) * 10).run()?.to_vec::<i32>()?, [30, 40, 50]);
/// assert_eq!(table.at_or([row, column + 1], 0).run()?.to_vec::<i32>()?, [0, 5, 0]);
/// # Ok::<(), widetile::Error>(())
/// ```
impl Tensor {
    /// The elements that `indices` name, as a step of a [formula](Expr). This is NumPy's `table[i, j]`.
    ///
    /// There is one index for each axis. They are of any integer dtype and broadcast together, and a negative one
    /// counts from the end. As in [`take`](Self::take), one that is out of range reads as zero, and a later call
    /// gives an [`Error::Index`].
    ///
    /// Running it gives [`Error::ShapeMismatch`] for another number of indices, and [`Error::DTypeMismatch`] for
    /// one that is not an integer.
    pub fn at(&self, indices: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
        let operation = Operation::Lookup { table: self.clone().into(), has_fill: false };
        Expr::node(operation, indices.into_iter().map(Into::into))
    }

    /// [`at`](Self::at), but that any index outside its axis, a negative one too, gives `fill`. That is
    /// [cast](Self::cast) to this tensor's dtype.
    pub fn at_or(&self, indices: impl IntoIterator<Item = impl Into<Expr>>, fill: impl Into<Expr>) -> Expr {
        let operation = Operation::Lookup { table: self.clone().into(), has_fill: true };
        Expr::node(operation, indices.into_iter().map(Into::into).chain([fill.into()]))
    }
}

/// The steps that all the lookups in one table share.
pub(super) struct Table {
    /// The type of an offset: `U32` in a table of one window, and otherwise `U64`.
    kind: DType,
    /// The offset of the first element from the start of the first window.
    origin: u32,
    strides: Vec<u32>,
    /// Each window's input, and its start and length as scalars if there are several.
    windows: Vec<(u32, Option<[u32; 2]>)>,
    /// The length of an axis, as a scalar of this type.
    lens: HashMap<(usize, DType), u32>,
    /// For an axis, an index and whether it is checked: its position, and whether that is inside the axis.
    positions: HashMap<(usize, u32, DType, bool), [u32; 2]>,
}

impl Table {
    fn new<'a>(lowering: &mut Lowering<'a>, tensor: &'a Tensor, windows: &[TableWindow]) -> Self {
        let (formula, kind) =
            (&mut lowering.formula, if windows.len() == 1 { DType::U32 } else { DType::U64 });
        let (first, len) =
            (windows[0].first, windows.iter().map(|window| u64::from(window.len)).sum::<u64>());
        formula.lookup_work = formula.lookup_work.max(lookup_work(len * tensor.dtype.bytes()));
        let origin = formula.scalar(tensor.layout.offset - first, kind);
        let strides = tensor.strides().iter().map(|&stride| formula.scalar(stride as u64, kind)).collect();
        let read = |&window: &TableWindow| {
            lowering.inputs.push(Input { tensor, window: Some(window) });
            let range = || [window.first - first, window.len.into()].map(|bits| formula.scalar(bits, kind));
            let range = (windows.len() > 1).then(range);
            (formula.input(tensor.dtype.accumulator()), range)
        };
        let windows = windows.iter().map(read).collect();
        Self { kind, origin, strides, windows, lens: HashMap::default(), positions: HashMap::default() }
    }

    /// Forgets what was computed from `step` on, which is about to go out of scope.
    pub fn forget_from(&mut self, step: u32) {
        self.positions.retain(|_, known| known.iter().all(|&own| own < step));
    }

    /// Where `index` lies along `axis`, as an offset's type, and whether that is inside.
    fn position<'a>(
        &mut self,
        lowering: &mut Lowering<'a>,
        index: Term<'a>,
        [axis, len]: [usize; 2],
        is_checked: bool,
    ) -> Result<[u32; 2]> {
        let own = match index.scalar() {
            Some(scalar) if scalar.bits(DType::I64, "", "").is_err() => DType::U64,
            _ => index.dtype(),
        };
        // Read as unsigned, a negative index must lie beyond the axis.
        let (size, is_signed) = (if len > 1 << 31 { 8 } else { own.size().max(4) }, own.is_signed_integer());
        let [dtype, unsigned] = [is_signed, false].map(|is_signed| DType::integer(size, is_signed));
        let index = lowering.value(index, dtype)?;
        if let Some(&known) = self.positions.get(&(axis, index, dtype, is_checked)) {
            return Ok(known);
        }
        let len = *self
            .lens
            .entry((axis, unsigned))
            .or_insert_with(|| lowering.formula.scalar(len as u64, unsigned));
        let mut position = index;
        if is_checked && is_signed {
            position = lowering.formula.push(
                Source::Call { name: "from_start", class: dtype, cost: 3 },
                &[index, len],
                unsigned,
            );
        }
        let mut is_inside = lowering.formula.push(
            Source::Call { name: "lt", class: unsigned, cost: 2 },
            &[position, len],
            DType::U32,
        );
        if is_checked {
            is_inside =
                lowering.formula.push(Source::Check { is_signed }, &[is_inside, index, len], DType::U32);
        }
        if unsigned != self.kind {
            position = lowering.formula.through(position, DType::U32, self.kind);
        }
        self.positions.insert((axis, index, dtype, is_checked), [position, is_inside]);
        Ok([position, is_inside])
    }

    /// The element of `dtype` at `offset`, which is arbitrary if that is outside the table.
    fn element(&self, lowering: &mut Lowering, offset: u32, dtype: DType) -> u32 {
        let mut value = None;
        for &(input, range) in &self.windows {
            let local =
                range.map_or(offset, |[start, _]| lowering.step(function::sub, DType::U64, &[offset, start]));
            let word =
                if range.is_some() { lowering.formula.through(local, DType::U32, DType::U32) } else { local };
            let mut found = lowering.formula.push(Source::Lookup, &[input, word], dtype.accumulator());
            if let Some((earlier, [_, len])) = value.zip(range) {
                let is_here = lowering.step(function::lt, DType::U64, &[local, len]);
                found = lowering.step(function::if_else, dtype, &[is_here, found, earlier]);
            }
            value = Some(found);
        }
        value.unwrap_or(offset)
    }
}

/// At least one window. Between them they hold all that lies from the table's lowest element to its highest.
fn windows_of(table: &Tensor) -> impl Iterator<Item = TableWindow> {
    let (profile, element) = (table.gpu().engine.profile(), table.dtype.bytes());
    let reach = if table.elements() == 0 { 0..0 } else { table.layout.reach() };
    let space =
        Space { element, page: table.storage.page_size, window: profile.window, align: profile.align };
    let fits = reach.is_empty() || space.window_of(reach.clone()).is_some();
    let most = if fits { u64::MAX } else { profile.tiling_window() as u64 / element };
    (reach.start / most..=reach.end.saturating_sub(1) / most).map(move |nth| {
        let first = reach.start.max(nth * most);
        TableWindow { first, len: (reach.end.min((nth + 1) * most) - first) as u32 }
    })
}

impl<'a> Walk<'_, 'a> {
    /// `terms` has the indices, and then the fill if there is one. Without that, the indices are checked.
    pub(super) fn lookup(
        &mut self,
        op: &'static str,
        tensor: &'a Tensor,
        terms: &[Term<'a>],
        has_fill: bool,
    ) -> Result<Term<'a>> {
        let (shape, dtype, lowering) = (tensor.shape(), tensor.dtype, &mut *self.lowering);
        let (indices, fill) = terms.split_at(terms.len() - usize::from(has_fill));
        if indices.len() != shape.len() {
            let found = format!("shape {shape:?} was given {}", indices.len());
            return Err(Error::one_shape(op, [shape, shape], "there must be one index for each axis", found));
        }
        indices.iter().try_for_each(|index| index.dtype().check_holds_indices(op))?;
        let new = || Table::new(lowering, tensor, &Vec::from_iter(windows_of(tensor)));
        let table = self.tables.entry(view_key(tensor)).or_insert_with(new);
        if (lowering.formula.steps.len() + table.windows.len()) as u64 > MAX_PIECES {
            return Err(Error::TooManyPieces { op, limit: MAX_PIECES });
        }

        let (mut offset, mut are_inside) = (table.origin, None);
        for (axis, (&index, &len)) in indices.iter().zip(shape).enumerate() {
            let [position, is_inside] = table.position(lowering, index, [axis, len], !has_fill)?;
            let add_scaled = Source::Call { name: "add_scaled", class: table.kind, cost: 1 };
            offset = lowering.formula.push(add_scaled, &[offset, position, table.strides[axis]], table.kind);
            let both =
                are_inside.map(|earlier| lowering.step(function::and, DType::Bool, &[earlier, is_inside]));
            are_inside = both.or(Some(is_inside));
        }
        let value = table.element(lowering, offset, dtype);
        let fill = match fill.first() {
            Some(&fill) => lowering.cast(fill, dtype).and_then(|fill| lowering.value(fill, dtype))?,
            None => lowering.formula.scalar(0, dtype.accumulator()),
        };
        let chosen =
            are_inside.map(|are_inside| lowering.step(function::if_else, dtype, &[are_inside, value, fill]));
        Ok(Term::exact(chosen.unwrap_or(value), dtype))
    }
}
