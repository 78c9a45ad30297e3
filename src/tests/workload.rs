//! Plans a wide spread of calls for a described device, and collects the kernels that they need.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::DType::{self, *};
use crate::device::speeds::Tile;
use crate::device::{Known, Profile};
use crate::kernel::{Kernel, Recorder, Variant};
use crate::ops::create::record_arange;
use crate::ops::create::record_random;
use crate::ops::elementwise::copy_view;
use crate::ops::matmul::{Plan, Unit};
use crate::ops::weights::{Band, Rows};
use crate::ops::{
    Attention, Compress, Conv, Matmul, Normalize, Pool, Precision, Reduce, Scan, Scatter, Sort, Take,
};
use crate::probe::tuning::candidates::candidates;
use crate::run::{Op, record};
use crate::{Expr, Gpu, Result, Tensor, WeightFormat, Weights};

pub(super) fn kernels_for(gpu: &Gpu, profile: Profile) -> Vec<Kernel> {
    let planner = Planner { gpu, profile, kernels: RefCell::default() };
    planner.elementwise();
    planner.functions();
    planner.gathers_and_loops();
    planner.generators();
    planner.matmul();
    planner.fused_products();
    planner.weights();
    planner.attention();
    planner.convolutions();
    planner.pools();
    planner.scan();
    planner.other_scans();
    planner.reductions();
    planner.normalisations();
    planner.indexing();
    planner.sorts();
    planner.kernels.take().into_values().collect()
}

struct Planner<'a> {
    gpu: &'a Gpu,
    profile: Profile,
    kernels: RefCell<HashMap<Variant, Kernel>>,
}

impl Planner<'_> {
    fn dense(&self, shape: &[usize], dtype: DType) -> Tensor {
        Tensor::imagined(self.gpu, shape, dtype, "test").unwrap()
    }

    /// Row-major, column-major, offset by one element, and stepped.
    fn layouts(&self, rows: usize, cols: usize, dtype: DType) -> [Tensor; 4] {
        [
            self.dense(&[rows, cols], dtype),
            self.dense(&[cols, rows], dtype).transpose(0, 1).unwrap(),
            self.dense(&[rows, cols + 33], dtype).narrow(1, 1, cols).unwrap(),
            self.dense(&[rows, 2 * cols], dtype).step(1, 2).unwrap(),
        ]
    }

    fn plan(&self, op: &Op, out: &Tensor) {
        self.note(|recorder| record(op, recorder, Some([out])).map(drop));
    }

    fn plan_new<const N: usize>(&self, op: &Op<N>) {
        self.note(|recorder| record(op, recorder, None).map(drop));
    }

    fn copy(&self, dst: &Tensor, src: &Tensor) {
        self.note(|recorder| copy_view(recorder, &dst.view(recorder), &src.view(recorder)));
    }

    fn note(&self, plan: impl FnOnce(&Recorder) -> Result<()>) {
        let recorder = Recorder::new("test", self.profile.clone(), Known::default());
        plan(&recorder).unwrap();
        for kernel in recorder.finish().kernels {
            let mut kernels = self.kernels.borrow_mut();
            let first = kernels.entry(kernel.variant.clone()).or_insert_with(|| (*kernel).clone());
            assert_eq!(first.fields, kernel.fields, "{} was given two sets of parameters", kernel.variant);
        }
    }

    fn formula(&self, formula: Expr, out: &Tensor) {
        self.plan(&formula.lowered(&[out.dtype]).unwrap().as_op(), out);
    }

    fn product(&self, matmul: Matmul, out: &Tensor) {
        self.plan(&matmul.checked(Some(out.dtype)).unwrap().as_op(), out);
    }

    fn elementwise(&self) {
        for dtype in DType::ALL {
            let (small, large) = (self.dense(&[3], dtype), self.dense(&[512, 512], dtype));
            self.formula(small.expr() * true, &small);
            for other in [F32, F16, I64].map(|other| self.dense(&[512, 512], other)) {
                self.copy(&other, &large);
                self.copy(&large, &other);
            }
        }
        for dtype in [U8, F16, F32, I64] {
            let (column, dense) = (self.dense(&[512, 1], dtype), self.dense(&[512, 512], dtype));
            let others = self.layouts(512, 512, dtype);
            for (a, out) in self.layouts(512, 512, dtype).iter().zip(self.layouts(512, 512, dtype).iter()) {
                self.formula(a.expr() + &column, &self.dense(&[512, 512], dtype));
                self.formula(dense.expr() + a, out);
                self.formula(others.iter().fold(a.expr(), |sum, other| sum + other), out);
            }
        }
        let (odd, transposed) =
            (self.dense(&[511, 511], U8), self.dense(&[511, 511], U8).transpose(0, 1).unwrap());
        self.formula(odd.expr() + &transposed, &odd);
        let points = self.dense(&[1 << 16, 3], F16);
        self.formula(points.expr() + self.dense(&[3], F16), &points);
        let odd = self.dense(&[511, 1023], F16);
        self.formula(odd.expr() + self.dense(&[1023], F16), &odd);
        self.formula(odd.expr() + self.dense(&[511, 1], F16), &odd);
        let (batch, shared) = (self.dense(&[11, 1 << 24], F16), self.dense(&[1 << 24], F16));
        self.formula(batch.expr() + &shared, &batch);
        self.formula(shared.expr().lerp(&batch, 0.5), &self.dense(batch.shape(), F16));
    }

    /// Every row of the table, on every class of dtype that it takes.
    fn functions(&self) {
        for dtype in [Bool, U8, I32, U64, I64, F16] {
            let (x, out) = (self.dense(&[512, 512], dtype), self.dense(&[512, 512], F32));
            let each = Expr::of_each_function(&x).into_iter().filter(|formula| formula.lowered(&[]).is_ok());
            self.formula(each.fold(x.expr(), |sum, next| sum + next.cast(F32)), &out);
        }
    }

    /// Checked lookups in every kernel that takes them, a loop, and values of both widths that a cut hands on.
    fn gathers_and_loops(&self) {
        let (table, row) = (self.dense(&[1000], F32), self.dense(&[512], F32));
        for (codes, out) in self.layouts(512, 512, I16).iter().zip(self.layouts(512, 512, F32)) {
            let found = table.at([codes]);
            self.formula(found.clone(), &out);
            self.plan_new(&found.clone().sum(1).checked(None).unwrap().as_op());
            self.product(row.expr().matmul(&found).then(|y| y + table.at([0])), &row);
            self.product(table.at([codes.select(0, 0).unwrap()]).matmul(&out), &self.dense(&[512], F32));
        }
        for len in [1 << 20, (1 << 20) + 1] {
            let (x, out) = (self.dense(&[len], I64), self.dense(&[len], F32));
            let [sum, count] = Expr::repeat(100_000, [out.expr(), x.expr()], |[sum, count]| {
                (count.clone().gt(0), [sum + table.at([&count]), count - 1])
            });
            self.formula((sum + count).bitcast(I32).cast(F32), &out);
        }
    }

    fn generators(&self) {
        for dtype in [U8, I64, F16, BF16, F32] {
            let out = self.dense(&[100], dtype);
            self.note(|recorder| record_arange(recorder, &out.view(recorder), 0, 1));
            for distribution in ["uniform", "normal"].into_iter().filter(|_| dtype.is_float()) {
                self.note(|recorder| record_random(recorder, &out.view(recorder), distribution, 0, 0));
            }
        }
    }

    fn matmul(&self) {
        let shapes = [
            [3, 4, 5],
            [2048, 1024, 2048],
            [64, 65536, 64],
            [40, 100, 4000],
            [1, 4096, 4096],
            [4096, 1, 4096],
            [40, 3, 50_001],
            [96, 128, 96],
            [512, 512, 512],
        ];
        for (dtype, result) in [(F32, F32), (F16, F16), (BF16, BF16), (I8, I32), (I64, I64)] {
            for (index, [m, k, n]) in shapes.into_iter().enumerate() {
                let [a, b, out] = [(m, k, dtype), (k, n, dtype), (m, n, result)]
                    .map(|(rows, cols, dtype)| self.layouts(rows, cols, dtype));
                self.product(Matmul::new(&a[0], &b[0]), &out[0]);
                self.product(Matmul::new(&a[index % 4], &b[1]).addend(&out[0], 1), &out[2]);
            }
        }
        let large = self.layouts(4096, 4096, BF16);
        self.plan_new(&Matmul::new(&large[0], &large[0]).checked(None).unwrap().as_op());
        let large = self.layouts(4096, 4096, F32);
        self.product(
            Matmul::new(&large[1], &large[2]).addend(&large[0], 1).precision(Precision::Split),
            &large[0],
        );
        let (a, b) = (self.layouts(1024, 1024, F16), self.layouts(1024, 1024, F32));
        self.product(Matmul::new(&a[2], &b[3]), &b[0]);
        for candidate in candidates(&self.profile) {
            let square = self.dense(&[256, 256], candidate.dtype());
            self.plan_new(
                &Matmul::new(&square, &square)
                    .on_tile(candidate.unit, candidate.tile)
                    .checked(None)
                    .unwrap()
                    .as_op(),
            );
        }
    }

    fn fused_products(&self) {
        for dtype in [F32, F16, BF16] {
            for [m, k, n] in [[3, 4, 5], [1, 4096, 4096], [4096, 4, 4096], [256, 512, 256], [64, 65536, 64]] {
                let (x, row, out) =
                    (self.dense(&[m, k], dtype), self.dense(&[n], dtype), self.dense(&[m, n], dtype));
                for weights in &self.layouts(k, n, I8)[..2] {
                    self.product(
                        x.expr().matmul(weights.expr() * &row).then(|y| (y + &row).sin() + &out),
                        &out,
                    );
                }
            }
        }
        // No name in a kernel may clash with one among the functions.
        let (large, bytes) = (self.dense(&[4096, 4096], BF16), self.dense(&[4096, 4096], I8));
        for rows in [64, 4096] {
            let (a, out) = (large.narrow(0, 0, rows).unwrap(), bytes.narrow(0, 0, rows).unwrap());
            self.product(Matmul::new(&a, &large).then(|y| y.gelu().cast(I64).abs() >> 1), &out);
        }
    }

    fn weights(&self) {
        let shape @ [cols, depth] = [256, 1024];
        for (index, &format) in WeightFormat::ALL.iter().enumerate() {
            let bytes = vec![0; Weights::bytes_for(shape, format, "test").unwrap() as usize];
            let weights = Weights::from_bytes(self.gpu, &bytes, shape, format).unwrap();
            let Some((_, Band::Blocks(blocks))) = weights.bands().next() else { continue };
            for (rows, dtype) in [(1, F32), (2 + index % 7, BF16), (200, [F16, F32][index % 2])] {
                let (x, out) = (self.dense(&[rows, depth], dtype), self.dense(&[rows, cols], dtype));
                // No name in a kernel may clash with one among the functions.
                self.product(
                    Matmul::linear(x.expr() * 2, &weights).then(|y| y.gelu().cast(I64).abs() >> 1),
                    &out,
                );
            }
            let (out, ids) = (&self.layouts(cols, depth, F16)[index % 2], self.dense(&[cols, 1], I32));
            self.note(|recorder| {
                let named = Rows::Named { ids: &ids.view(recorder), before: 0, total: cols };
                blocks.decode(recorder, &out.view(recorder), named, 0)
            });
        }
    }

    fn scan(&self) {
        for (dtype, result) in [(F32, F32), (F16, F16), (Bool, I64), (I8, I64), (I32, I32)] {
            for [rows, cols] in [
                [2, 3],
                [1, 50_000],
                [1, 1 << 22],
                [3, 1 << 22 | 1],
                [1 << 16, 16],
                [1 << 16 | 1, 2],
                [4096, 4096],
            ] {
                let (x, out) = (self.layouts(rows, cols, dtype), self.dense(&[rows, cols], result));
                self.plan(&Scan::sum(&x[0], 1).as_op(Some(out.dtype)), &out);
                self.plan(&Scan::sum(&x[0], 0).as_op(Some(out.dtype)), &out);
                self.plan(&Scan::sum(&x[0], 1).reverse().as_op(Some(out.dtype)), &out);
                self.plan(&Scan::product(&x[2], 1).reverse().as_op(Some(out.dtype)), &out);
            }
        }
    }

    fn other_scans(&self) {
        for [rows, cols] in [[1, 50_000], [3, 1 << 22 | 1], [1, 1 << 22 | 4], [1 << 16, 16], [1 << 16, 4096]]
        {
            let [x, whole, starts] = [F32, I32, Bool].map(|dtype| self.dense(&[rows, cols], dtype));
            for axis in 0..2 {
                self.plan(&Scan::max(&x, axis).as_op(Some(x.dtype)), &x);
                self.plan(&Scan::linear(&x, &x, axis).segments(&starts).reverse().as_op(Some(x.dtype)), &x);
                self.plan(
                    &Scan::sum(&whole, axis).segments(&starts).as_op(Some(I64)),
                    &self.dense(&[rows, cols], I64),
                );
            }
        }
    }

    /// Small work, one long line, short lines, ragged rows of several axes, and lines across memory.
    const LINES: [([usize; 3], &'static [isize]); 5] = [
        ([2, 3, 4], &[1]),
        ([1, 1, 1 << 22], &[2]),
        ([1, 1 << 16, 3], &[2]),
        ([16, 64, 1001], &[0, 2]),
        ([1, 64, 4096], &[1]),
    ];

    fn reductions(&self) {
        for (shape, axes) in Self::LINES {
            let [x, bools, bytes, wide] = [F16, Bool, I8, I64].map(|dtype| self.dense(&shape, dtype));
            let each = [
                (x.expr() - &wide).square().sum(axes),
                Reduce::mean(&x, axes),
                Reduce::var(&x, axes, 1),
                Reduce::prod(&x, axes),
                Reduce::logsumexp(&x, axes),
                Reduce::argmax(&x, axes),
                Reduce::any(&bools, axes),
                Reduce::all(&x, axes),
                Reduce::sum(&bytes, axes),
                Reduce::min(&bytes, axes),
                Reduce::argmin(&wide, axes),
            ];
            each.iter().for_each(|reduce| self.plan_new(&reduce.checked(None).unwrap().as_op()));
        }
    }

    fn attention(&self) {
        let plan =
            |call: Attention| self.plan_new(&call.checked(&call.masked_scores(), None).unwrap().as_op());
        let (lengths, table) = (self.dense(&[], I32), self.dense(&[32], F32));
        for (queries, keys) in [(1, 9000), (12, 40), (300, 300), (8192, 4096)] {
            for (dtype, depth, mask) in
                [(F16, 128, Bool), (F16, 256, Bool), (F16, 37, F16), (F32, 128, F32), (BF16, 64, Bool)]
            {
                let (q, kv) = (self.dense(&[4, queries, depth], dtype), self.dense(&[keys, depth], dtype));
                let (call, mask) = (Attention::new(&q, &kv, &kv), self.dense(&[queries, keys], mask));
                plan(call.clone().causal());
                plan(call.clone().lengths(&lengths));
                plan(
                    call.mask(&mask)
                        .lengths(&lengths)
                        .scores(|score| score + table.at([self.dense(&[keys], U8)])),
                );
            }
        }
        // Its scores are stored, and its keys are cut twice over.
        let (q, k) = (self.dense(&[1, 2000], F32), self.dense(&[1 << 25, 2000], F32));
        plan(Attention::new(&q, &k, &self.dense(&[1 << 25, 1], F32)));
    }

    /// [images, channels, side, side], with the channels first and last.
    fn images(&self, [images, channels, side]: [usize; 3], dtype: DType) -> [Tensor; 2] {
        let last = self.dense(&[images, side, side, channels], dtype).permute(&[0, 3, 1, 2]).unwrap();
        [self.dense(last.shape(), dtype), last]
    }

    fn convolutions(&self) {
        let (table, bias) = (self.dense(&[9], F32), self.dense(&[64, 1, 1], I8));
        let plan = |conv: Conv, out: &Tensor| self.plan(&conv.checked(Some(out.dtype)).unwrap().as_op(), out);
        for dtype in [F32, F16, BF16, I64] {
            for [channels, groups, side] in [[64, 1, 56], [3, 1, 55], [64, 64, 56], [64, 64, 55], [64, 64, 1]]
            {
                let w = self.dense(&[64, channels / groups, 3, 3], dtype);
                for (x, out) in
                    self.images([32, channels, side], dtype).iter().zip(self.images([32, 64, side], dtype))
                {
                    let conv = Conv::new(x, &w).padding(1).groups(groups);
                    // No name in a kernel may clash with one among the functions.
                    plan(conv.then(|y| (y + table.at([&bias])).gelu().cast(I64).abs() >> 1), &out);
                }
            }
        }
        for (rank, dtype) in [(1, F16), (3, F16), (3, F32)] {
            let [x, w] = [33, 3].map(|side| self.dense(&[&[64, 64], &vec![side; rank][..]].concat(), dtype));
            for conv in [
                Conv::new(&x, &w).stride(2),
                Conv::new(&x, &w).padding(1),
                Conv::new(&x, &w).padding(1).dilation(16),
            ] {
                self.plan_new(&conv.checked(None).unwrap().as_op());
            }
        }
        let [x, _] = self.images([32, 64, 56], F32);
        self.plan_new(
            &Conv::transposed(&x, &self.dense(&[64, 64, 4, 4], F32)).stride(2).checked(None).unwrap().as_op(),
        );
        let small = self.dense(&[1, 2048, 4], F32);
        self.plan_new(
            &Conv::transposed(&small, &self.dense(&[2048, 16, 3], F32)).checked(None).unwrap().as_op(),
        );
        // A tuning may choose a tile that takes whole vectors of channels.
        let forced = Plan { unit: Unit::Registers, tile: Tile::new([64, 64, 16], [8, 8], [1, 1]), slices: 1 };
        plan(Conv::new(&x, &self.dense(&[64, 64, 3, 3], F32)).padding(1).on_tile(Some(forced)), &x);
        self.plan_new(
            &Conv::new(&x, &self.dense(&[64, 1, 3, 3], F32))
                .padding(1)
                .groups(64)
                .checked(None)
                .unwrap()
                .as_op(),
        );
    }

    fn pools(&self) {
        for dtype in [F32, F16, U8, I64] {
            for x in [[1, 2, 5], [32, 64, 56]].map(|sizes| self.images(sizes, dtype)[0].clone()) {
                for pool in [Pool::max(&x, [3, 3]).stride(2).padding(1), Pool::mean(&x, [2, 2])] {
                    self.plan_new(&pool.as_op(None).unwrap());
                }
            }
        }
    }

    fn normalisations(&self) {
        for (shape, axes) in Self::LINES {
            let (x, row) = (self.dense(&shape, F16), self.dense(&shape[2..], F32));
            let each = [
                Normalize::softmax(x.expr() * 0.5, axes),
                Normalize::log_softmax(&x, axes),
                Normalize::layer(&x, axes, 1e-5).weight(&row).bias(&row),
                Normalize::rms(&x, axes, 1e-5),
            ];
            each.iter().for_each(|normalize| self.plan_new(&normalize.as_op(None).unwrap()));
        }
    }

    fn indexing(&self) {
        for (dtype, index) in [(F32, I64), (U8, I32), (I64, U8), (I32, U64)] {
            for shape in [[3, 1], [1 << 17, 1], [4096, 64], [1 << 15, 3]] {
                let (x, mask) = (self.dense(&shape, dtype), self.dense(&shape[..1], Bool));
                let (rows, each) = (self.dense(&shape[..1], index), self.dense(&shape, index));
                self.plan_new(&Take::new(&x, 0, &rows).as_op(None));
                self.plan_new(&Take::along(&x, 0, &each).as_op(None));
                self.plan_new(&Scatter::set(&x, 0, &rows, 1).as_op(None));
                self.plan_new(&Scatter::add(&x, 0, &each, &x).as_op(None));
                self.plan_new(&Scatter::max(&x, 0, &rows, &x).skip_outside().as_op(None));
                self.plan_new(&Compress::new(&x, 0, &mask).filling(&x).unwrap().as_op());
            }
        }
        let across_pages = self.dense(&[3 << 29], F32).windows(0, 3).unwrap();
        self.plan_new(&Reduce::sum(&across_pages, 1).checked(None).unwrap().as_op());
    }

    fn sorts(&self) {
        for dtype in [U8, F32, I64] {
            for len in [100, 2000, 4000, 100_000] {
                let x = self.dense(&[3, len], dtype);
                self.plan_new(&Sort::new(&x, 1).as_op());
                self.plan_new(&Sort::new(&x, 1).descending().first(10).as_op());
            }
        }
    }
}
