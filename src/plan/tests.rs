use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::layout::{Access, Domain, dense_strides};

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Default::default()
    }
}

/// A permuted, stepped, flipped, partly broadcast view at an offset.
fn access(shape: Vec<usize>) -> impl Strategy<Value = Access> {
    let order = Just((0..shape.len()).collect::<Vec<_>>()).prop_shuffle();
    let steps = prop::collection::vec(prop::sample::select(vec![1i64, 1, 1, 1, -1, 2, -3, 0]), shape.len());
    (order, steps, 0..100_000u64).prop_map(move |(order, steps, mut offset)| {
        let mut strides = vec![0; shape.len()];
        let mut pitch = 1;
        for axis in order {
            strides[axis] = pitch * steps[axis];
            pitch *= (shape[axis] as i64 * steps[axis].abs()).max(1);
            offset += (-strides[axis]).max(0) as u64 * (shape[axis] as u64 - 1);
        }
        Access { offset, strides: strides.into() }
    })
}

/// Three operands over a box of up to `2^bits` elements, with windows of `2^window_bits` bytes.
fn problem(bits: u32, window_bits: std::ops::Range<u32>) -> impl Strategy<Value = (Domain, Vec<Space>)> {
    let shape = prop::collection::vec(0.0..1.0f64, 1..5).prop_map(move |weights| {
        let total: f64 = weights.iter().sum::<f64>() + 1e-3;
        weights.iter().map(|weight| (f64::from(bits) * weight / total).exp2() as usize).collect::<Vec<_>>()
    });
    let domain = shape.prop_flat_map(|shape| {
        prop::collection::vec(access(shape.clone()), 3)
            .prop_map(move |accesses| Domain::new(&shape, accesses))
    });
    let space = (0..4u32, window_bits, 0..3u32).prop_map(|(element, window, extra)| Space {
        element: 1 << element,
        page: 1 << (window + extra),
        window: 1 << window,
        align: 32,
    });
    (domain, prop::collection::vec(space, 3))
}

fn address(access: &Access, index: &[usize]) -> i128 {
    let steps = index.iter().zip(&access.strides).map(|(&at, &stride)| at as i128 * i128::from(stride));
    i128::from(access.offset) + steps.sum::<i128>()
}

/// Checks from the box's corners, in 128 bits, that a piece addresses what the whole does, in one window.
fn check_piece(whole: &Domain, piece: &Piece, spaces: &[Space]) {
    for (operand, space) in spaces.iter().enumerate() {
        let Window { page, bytes } = space.window_of(piece.domain.reach(operand)).unwrap();
        assert!(
            bytes.start % space.align == 0
                && bytes.end <= space.page
                && bytes.end - bytes.start <= space.window
        );
        for corner in 0..1usize << whole.rank() {
            let local: Vec<_> =
                (0..whole.rank()).map(|axis| (corner >> axis & 1) * (piece.domain.shape[axis] - 1)).collect();
            let global: Vec<_> = local.iter().zip(&piece.start).map(|(at, start)| at + start).collect();
            assert!(global.iter().zip(&whole.shape).all(|(at, len)| at < len));
            let element = address(&whole.accesses[operand], &global);
            assert_eq!(address(&piece.domain.accesses[operand], &local), element);
            let byte = element * i128::from(space.element) - page as i128 * i128::from(space.page);
            assert!(
                i128::from(bytes.start) <= byte && byte + i128::from(space.element) <= i128::from(bytes.end)
            );
        }
    }
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let strides = dense_strides(shape);
    (0..shape.iter().product::<usize>()).map(move |flat| {
        shape.iter().zip(&strides).map(|(len, &stride)| flat / stride as usize % len).collect()
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn pieces_tile_the_box_in_order_inside_their_windows((domain, spaces) in problem(12, 7..12)) {
        let dense = Access::dense(&domain.shape, |_| true);
        let mut seen = vec![false; domain.elements() as usize];
        for piece in split(domain.clone(), &spaces) {
            check_piece(&domain, &piece, &spaces);
            for local in indices(&piece.domain.shape) {
                let index: Vec<_> = local.iter().zip(&piece.start).map(|(at, start)| at + start).collect();
                let flat = address(&dense, &index) as usize;
                prop_assert!(!seen[flat]);
                seen[flat] = true;
                for axis in (0..domain.rank()).filter(|&axis| index[axis] > 0) {
                    prop_assert!(seen[flat - dense.strides[axis] as usize]);
                }
            }
        }
        prop_assert!(seen.iter().all(|&seen| seen));
    }

    #[test]
    fn huge_plans_hold_each_sampled_index_once(
        (domain, spaces) in problem(35, 29..31),
        points in prop::collection::vec(prop::collection::vec(any::<usize>(), 4), 8),
    ) {
        // Operands that are permuted against each other can take millions of pieces.
        prop_assume!(split(domain.clone(), &spaces).nth(5000).is_none());
        let pieces = Vec::from_iter(split(domain.clone(), &spaces));
        pieces.iter().step_by(pieces.len().div_ceil(50)).for_each(|piece| check_piece(&domain, piece, &spaces));
        prop_assert_eq!(pieces.iter().map(|piece| piece.domain.elements()).sum::<u64>(), domain.elements());
        for point in points {
            let holds = |piece: &&Piece| (0..domain.rank()).all(|axis| {
                (point[axis] % domain.shape[axis]).wrapping_sub(piece.start[axis]) < piece.domain.shape[axis]
            });
            let holders = Vec::from_iter(pieces.iter().filter(holds));
            prop_assert_eq!(holders.len(), 1);
            check_piece(&domain, holders[0], &spaces);
        }
    }

    #[test]
    fn pieces_are_counted_exactly_and_keep_to_a_longest_axis(
        (mut domain, spaces) in problem(12, 7..12),
        longest in 1..100usize,
    ) {
        domain.accesses[0] = Access::dense(&domain.shape, |_| true);
        let pieces = || split(domain.clone(), &spaces).no_longer_than(0, longest);
        prop_assert!(pieces().all(|piece| piece.domain.shape[0] <= longest));
        prop_assert_eq!(pieces().map(|piece| piece.domain.elements()).sum::<u64>(), domain.elements());
        let count = pieces().count() as u64;
        prop_assert!(pieces().exceed(count - 1) && !pieces().exceed(count));
    }

    #[test]
    fn tile_ranges_tile_their_line_and_keep_their_slots_together(
        (len, offset, step) in (1..5000usize, 0..999u64, 0..4i64),
        (tile, slots) in (1..70usize, 1..9usize),
    ) {
        let spaces = [Space { element: 4, page: 1 << 12, window: 1 << 10, align: 32 }];
        let line = Domain::new(&[len], [Access { offset, strides: [step].as_slice().into() }]);
        let mut ends = (0, 0);
        for TileRange { along, tiles } in tile_ranges(&line, &spaces, tile, slots) {
            prop_assert_eq!((along.start, tiles.start), ends);
            prop_assert!(fits(&line.narrowed(0, along.clone()), &spaces));
            prop_assert!(tiles.len() == along.len().div_ceil(tile) && tiles.start / slots == (tiles.end - 1) / slots);
            ends = (along.end, tiles.end);
        }
        prop_assert_eq!(ends.0, len);
    }

    #[test]
    fn a_held_axis_is_never_cut((domain, spaces) in problem(12, 7..12)) {
        let held = domain.rank() - 1;
        let mut covered = 0;
        for piece in split(domain.clone(), &spaces).holding([held]) {
            prop_assert_eq!(piece.domain.shape[held], domain.shape[held]);
            if piece.fits {
                check_piece(&domain, &piece, &spaces);
            }
            covered += piece.domain.elements();
        }
        prop_assert_eq!(covered, domain.elements());
    }

    #[test]
    fn simplifying_keeps_every_tuple_of_addresses((domain, _) in problem(9, 7..8)) {
        let tuples = |domain: &Domain| {
            let tuple = |index: Vec<usize>| domain.accesses.iter().map(|access| address(access, &index)).collect::<Vec<_>>();
            let mut all: Vec<_> = indices(&domain.shape).map(tuple).collect();
            all.sort();
            all
        };
        let mut simple = domain.clone();
        simple.simplify(0);
        prop_assert_eq!(tuples(&simple), tuples(&domain));
    }

    #[test]
    fn grids_cover_every_workgroup_within_the_limits(
        groups in 1..200_000u32,
        group_cost in 1..1u64 << 20,
        side in prop::sample::select(vec![8u32, 100, 65535]),
        max_cost in 1u64 << 20..1 << 36,
    ) {
        let mut next = 0;
        for grid in grids(groups, u64::from(groups) * group_cost, side, max_cost, 3) {
            prop_assert_eq!(grid.groups.start, next);
            prop_assert!(grid.width <= side && grid.height <= side);
            prop_assert!(grid.width * grid.height >= grid.groups.len() as u32);
            prop_assert!(grid.groups.len() as u64 * group_cost <= max_cost);
            next = grid.groups.end;
        }
        prop_assert_eq!(next, groups);
    }
}

#[test]
fn windows_that_overlap_are_cut_by_their_bytes() {
    let spaces = [Space { element: 4, page: Space::UNPAGED, window: 1 << 14, align: 256 }];
    // Short windows either way round, dilated ones, patches of an image, and windows longer than a binding.
    let cases: [(&[usize], &[i64], usize); 5] = [
        (&[1 << 20, 500], &[1, 1], 300),
        (&[500, 1 << 20], &[1, 1], 300),
        (&[1 << 20, 100], &[1, 7], 320),
        (&[4000, 250, 7, 7], &[256, 1, 256, 1], 450),
        (&[1 << 15, 1 << 15], &[1, 1], 2 * 16 * 16),
    ];
    for (shape, strides, most) in cases {
        let domain = Domain::new(shape, [Access { offset: 3, strides: strides.into() }]);
        let pieces = Vec::from_iter(split(domain.clone(), &spaces));
        pieces.iter().for_each(|piece| check_piece(&domain, piece, &spaces));
        assert_eq!(pieces.iter().map(|piece| piece.domain.elements()).sum::<u64>(), domain.elements());
        assert!(pieces.len() <= most, "{} pieces for {shape:?}", pieces.len());
    }
}

#[test]
fn the_number_of_pieces_follows_bytes_and_not_rows() {
    let space = Space { element: 2, page: 1 << 30, window: 1 << 30, align: 256 };
    for shape in [[(1 << 40) / 1001, 1001], [3, (1 << 40) / 3]] {
        // The second operand is one row, so the two axes cannot merge.
        let domain =
            Domain::new(&shape, [Access::dense(&shape, |_| true), Access::dense(&shape, |axis| axis == 1)]);
        let spaces = [space; 2];
        let pieces: Vec<_> = split(domain.clone(), &spaces).collect();
        pieces.iter().for_each(|piece| check_piece(&domain, piece, &spaces));
        assert_eq!(pieces.iter().map(|piece| piece.domain.elements()).sum::<u64>(), domain.elements());
        assert!(pieces.len() <= 3 * 2048, "{} pieces for 2048 pages", pieces.len());
    }
}
