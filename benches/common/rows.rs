//! The rows of the comparison. Matmul shapes are M x K x N.

use widetile::DType::{self, *};

use super::case::{Case, Input, Op};

const SIDE: usize = 16384;
const SQUARE: [usize; 2] = [SIDE, SIDE];
const LINE: usize = 1 << 28;

pub fn tuple(shape: &[usize]) -> String {
    let len = |&len: &usize| {
        if len >= 1 << 20 && len.is_power_of_two() { format!("2^{}", len.ilog2()) } else { len.to_string() }
    };
    format!("({})", shape.iter().map(len).collect::<Vec<_>>().join(", "))
}

fn case(name: String, op: Op, dtype: DType, shapes: &[&[usize]]) -> Case {
    Case { name, op, inputs: shapes.iter().map(|shape| Input::new(shape, dtype)).collect() }
}

pub fn product(dtype: DType, [m, k, n]: [usize; 3]) -> Case {
    case(format!("{dtype} {m}x{k}x{n}"), Op::Matmul, dtype, &[&[m, k], &[k, n]])
}

fn split(shape: [usize; 3]) -> Case {
    Case { op: Op::SplitMatmul, ..product(F32, shape) }.noting("split")
}

/// A product whose third input has a value for each column.
fn fused(op: Op, dtype: DType, shape: [usize; 3], note: &str) -> Case {
    let mut case = Case { op, ..product(dtype, shape) }.noting(note);
    case.inputs.push(Input::new(&shape[2..], dtype));
    case
}

fn dequantised(dtype: DType, shape: [usize; 3]) -> Case {
    let mut case = fused(Op::DequantisedMatmul, dtype, shape, "i8 weights");
    case.inputs[1].dtype = I8;
    case
}

pub fn batched(dtype: DType, batch: usize, [m, k, n]: [usize; 3]) -> Case {
    case(format!("{dtype} {batch} of {m}x{k}x{n}"), Op::Matmul, dtype, &[&[batch, m, k], &[batch, k, n]])
}

fn pair(word: &str, op: Op, dtype: DType, a: &[usize], b: &[usize]) -> Case {
    case(format!("{word} {dtype} {}, {}", tuple(a), tuple(b)), op, dtype, &[a, b])
}

pub fn add(dtype: DType, a: &[usize], b: &[usize]) -> Case {
    pair("add", Op::Add, dtype, a, b)
}

fn single(word: &str, op: Op, dtype: DType, shape: &[usize]) -> Case {
    case(format!("{word} {dtype} {}", tuple(shape)), op, dtype, &[shape])
}

fn if_else(dtype: DType, shape: &[usize]) -> Case {
    let mut case = single("if_else", Op::IfElse, dtype, shape);
    case.inputs = [Bool, dtype, dtype].map(|dtype| Input::new(shape, dtype)).into();
    case
}

pub fn gelu(dtype: DType, shape: &[usize]) -> Case {
    single("GELU formula", Op::Gelu, dtype, shape)
}

pub fn cumsum(dtype: DType, shape: &[usize], axis: isize) -> Case {
    along(Op::Cumsum(axis), dtype, shape)
}

/// A reduction, a softmax or a scan of one input.
pub fn along(op: Op, dtype: DType, shape: &[usize]) -> Case {
    let case = case(String::new(), op, dtype, &[shape]);
    let description = case.describe();
    let (word, axes) = (description["op"].as_str().unwrap_or_default(), &description["argument"]);
    let case = single(&word.replace('_', " "), op, dtype, shape);
    let axes = axes.to_string().replace(['[', ']'], "").replace(',', ", ");
    if shape.len() == 1 {
        case
    } else {
        case.noting(&format!("{} {axes}", if axes.contains(',') { "axes" } else { "axis" }))
    }
}

/// `op` of a matrix and `rows` vectors that each lie along its rows.
fn with_rows(word: &str, op: Op, dtype: DType, shape: [usize; 2], rows: usize) -> Case {
    let mut case = single(word, op, dtype, &shape);
    case.inputs.extend(vec![Input::new(&shape[1..], dtype); rows]);
    case
}

pub fn layer_norm(dtype: DType, shape: [usize; 2]) -> Case {
    with_rows("layer norm", Op::LayerNorm, dtype, shape, 2)
}

fn distances(dtype: DType, shape: [usize; 2]) -> Case {
    with_rows("squared distances", Op::Distances, dtype, shape, 1)
}

impl Case {
    /// Gives it a second input of the first one's shape.
    fn beside(mut self, dtype: DType) -> Self {
        self.inputs.push(Input::new(&self.inputs[0].shape, dtype));
        self
    }

    pub fn noting(self, note: &str) -> Self {
        Self { name: format!("{}, {note}", self.name), ..self }
    }

    pub fn transposed(mut self, input: usize) -> Self {
        self.inputs[input].transposed = true;
        self.noting(["a transposed", "b transposed"][input])
    }

    fn offset(mut self) -> Self {
        self.inputs[0].offset = 1;
        self.noting("offset by 1")
    }
}

/// The rows of the chart, each with its bar: for matmul our speed over PyTorch's, and for the rest
/// a share of a device copy's rate.
pub fn headline() -> Vec<(Case, f64)> {
    let (cube, ragged, batch) = ([4096; 3], [4095, 4097, 4093], [11, 20064, 20064]);
    vec![
        (product(F32, cube), 0.82),
        (product(F32, ragged), 0.78),
        (split(cube), 1.4),
        (product(F16, cube), 0.35),
        (product(F16, ragged), 1.4),
        (product(F16, [4096, 588, 1152]), 0.9),
        (product(BF16, cube), 0.25),
        (product(F16, [1, 8192, 8192]), 0.8),
        (product(F32, [64, 65536, 64]), 0.7),
        (case("f32 (911, 9, 1) @ (1, 32769)".into(), Op::Matmul, F32, &[&[911, 9, 1], &[1, 32769]]), 1.3),
        (batched(F32, 65536, [16; 3]), 2.0),
        (fused(Op::MatmulGelu, F16, [16384, 768, 3072], "bias and GELU"), 0.72),
        (fused(Op::MatmulGelu, F32, [8192, 768, 3072], "bias and GELU"), 0.95),
        (dequantised(F32, [1, 4096, 128_256]), 0.7),
        (add(F16, &batch, &batch[1..]), 0.9),
        (add(BF16, &batch, &batch[1..]), 0.9),
        (add(F32, &SQUARE, &SQUARE), 0.95),
        (add(F32, &SQUARE, &[SIDE]), 0.9),
        (add(F32, &SQUARE, &SQUARE).transposed(1), 0.75),
        (single("exp", Op::Exp, F32, &[LINE]), 0.92),
        (if_else(F32, &[LINE]), 0.92),
        (pair("gt", Op::Gt, F32, &SQUARE, &[SIDE]), 0.85),
        (pair("div", Op::Div, F32, &SQUARE, &[SIDE]), 0.88),
        (single("tanh", Op::Tanh, F16, &[LINE]), 0.7),
        (gelu(F32, &[LINE]), 0.9),
        (gelu(F16, &[LINE]), 0.65),
        (case("ab + cd + ef f32 (2^28)".into(), Op::SumOfProducts, F32, &[&[LINE][..]; 6]), 0.9),
        (single("uniform", Op::Uniform, F32, &[LINE]), 0.5),
        (single("normal", Op::Normal, F32, &[LINE]), 0.35),
        (cumsum(F32, &[LINE], 0), 0.62),
        (cumsum(F32, &SQUARE, 1), 0.85),
        (cumsum(F32, &SQUARE, 0), 0.6),
        (cumsum(F32, &[16, 1 << 24], 1), 0.6),
        (cumsum(F32, &[1 << 22, 64], 0), 0.55),
        (cumsum(F32, &[1 << 24, 16], 1), 0.8),
        (cumsum(Bool, &[LINE], 0), 0.8),
        (along(Op::Cummax(0), F32, &[1 << 26]), 0.55),
        (along(Op::SegmentedSum(0), I32, &[1 << 27]).beside(Bool), 0.55),
        (along(Op::LinearScan(1), F32, &[32, 2048, 2048]).beside(F32), 0.7),
        (along(Op::Sum(&[0]), F32, &[LINE]), 0.95),
        (along(Op::Sum(&[0]), F16, &[LINE]), 0.88),
        (along(Op::Sum(&[0]), Bool, &[LINE]), 0.75),
        (along(Op::Sum(&[1]), F32, &[1 << 24, 16]), 0.85),
        (along(Op::Sum(&[0, 2, 3]), F32, &[256, 64, 112, 112]), 0.85),
        (along(Op::Sum(&[1]), F32, &[1 << 26, 3]), 0.8),
        (along(Op::Sum(&[0]), F32, &[1 << 26, 3]), 0.8),
        (along(Op::Argmin(1), F32, &[1 << 22, 64]), 0.8),
        (along(Op::Argmax(1), F32, &[4096, 50257]), 0.85),
        (along(Op::Var(&[1]), F32, &SQUARE), 0.85),
        (distances(F32, [1 << 21, 128]), 0.85),
        (along(Op::Softmax(1), F32, &[65536, 4096]), 0.85),
        (along(Op::Softmax(1), F16, &[65536, 4096]), 0.65),
        (along(Op::Softmax(0), F32, &[65536, 4096]), 0.5),
        (along(Op::Softmax(1), F32, &[1 << 21, 77]), 0.75),
        (along(Op::Softmax(1), F32, &[4096, 50257]), 0.55),
        (layer_norm(F32, [1 << 18, 768]), 0.85),
        (layer_norm(F16, [1 << 18, 768]), 0.7),
    ]
}

/// Formulas into and out of products, each beside what it is to be compared with.
pub fn fused_survey() -> Vec<Case> {
    let mut cases = Vec::new();
    for (dtype, rows) in [(F16, 16384), (F32, 8192)] {
        cases.push(fused(Op::MatmulRelu, dtype, [4096; 3], "bias and ReLU"));
        cases.push(fused(Op::MatmulThenGelu, dtype, [rows, 768, 3072], "GELU in a second call"));
    }
    cases.push(dequantised(F32, [1, 4096, 128_256]).transposed(1));
    for (dtype, rows) in
        [(F16, 4), (F16, 32), (F16, 128), (F16, 512), (F16, 4096), (BF16, 512), (F32, 128), (F32, 512)]
    {
        let shape = [rows, 4096, 14336];
        cases.extend([
            product(dtype, shape).noting("dense"),
            dequantised(dtype, shape),
            dequantised(dtype, shape).transposed(1),
        ]);
    }
    cases
}

/// Other layouts, sizes and layers, to find the cliffs.
pub fn matmul_survey() -> Vec<Case> {
    let mut cases = Vec::new();
    for dtype in [F32, F16] {
        let cube = product(dtype, [4096; 3]);
        let into_columns = Case { op: Op::MatmulIntoColumns, ..cube.clone() }.noting("column-major output");
        cases.extend([cube.clone().transposed(0), cube.transposed(1), into_columns]);
        cases.extend([33, 127, 256, 513, 1024, 2049].map(|side| product(dtype, [side; 3])));
        for len in [1, 3, 9, 31, 129, 1025, 16384] {
            cases.extend(
                [[len, 4096, 4096], [4096, len, 4096], [4096, 4096, len]].map(|shape| product(dtype, shape)),
            );
        }
        // Linear layers keep their weights transposed: GPT-2, BERT and Llama, by the token and by the prompt.
        let linear = [
            [1, 4096, 11008],
            [8, 4096, 11008],
            [64, 4096, 4096],
            [512, 4096, 4096],
            [2048, 11008, 4096],
            [512, 768, 3072],
            [1024, 768, 50257],
        ];
        cases.extend(linear.map(|shape| product(dtype, shape).transposed(1)));
        // Attention's scores and values.
        cases.extend([batched(dtype, 96, [512, 64, 512]).transposed(1), batched(dtype, 96, [512, 512, 64])]);
        cases.extend([batched(dtype, 192, [197, 64, 197]).transposed(1), batched(dtype, 32, [1, 4096, 128])]);
        // ResNet's convolutions, unfolded.
        let convolutions = [[401_408, 147, 64], [100_352, 576, 64], [25088, 1152, 128], [1568, 4608, 512]];
        cases.extend(convolutions.map(|shape| product(dtype, shape)));
        cases.extend([
            batched(dtype, 1 << 20, [4; 3]),
            batched(dtype, 16384, [32; 3]),
            batched(dtype, 4096, [64; 3]),
        ]);
    }
    // 4 GiB of input is four bindings, beside 1 GiB in one.
    cases.extend([65536, 262_144].map(|rows| product(F32, [rows, 4096, 512])));
    cases.extend(
        [
            [256; 3],
            [1024; 3],
            [2048; 3],
            [4095, 4097, 4093],
            [1, 8192, 8192],
            [1025, 4096, 4096],
            [4096, 129, 4096],
        ]
        .map(|shape| product(BF16, shape)),
    );
    cases.extend([[1024; 3], [2048; 3], [4095, 4097, 4093]].map(split));
    cases.push(split([512, 4096, 4096]).transposed(1));
    cases.extend([8, 64, 512].map(|rows| product(BF16, [rows, 4096, 4096]).transposed(1)));
    cases
}

/// Other ops, layouts and widths, and one add and one scan as the data grows.
pub fn memory_survey() -> Vec<Case> {
    let (odd, channels) = ([SIDE - 1; 2], [256, 256, 56, 56]);
    let mut cases = vec![
        pair("sub", Op::Sub, F32, &SQUARE, &[SIDE]),
        pair("mul", Op::Mul, F32, &SQUARE, &[SIDE, 1]),
        pair("lerp", Op::Lerp, F16, &SQUARE, &SQUARE),
        single("exp", Op::Exp, BF16, &[LINE]),
        if_else(F16, &[LINE]),
        pair("gt", Op::Gt, F16, &SQUARE, &SQUARE),
        pair("div", Op::Div, F16, &SQUARE, &[SIDE]),
        pair("div", Op::Div, F32, &odd, &odd[1..]),
        gelu(BF16, &[LINE]),
        gelu(F16, &[LINE - 1]).offset(),
        gelu(F32, &SQUARE).transposed(0),
        single("uniform", Op::Uniform, F16, &[LINE]),
        single("normal", Op::Normal, F16, &[LINE]),
        single("to f16", Op::Cast(F16), F32, &SQUARE),
        single("to i64", Op::Cast(I64), U8, &SQUARE),
        single("to f32", Op::Cast(F32), U8, &SQUARE),
        single("copy", Op::Copy, F32, &SQUARE).transposed(0),
        single("copy", Op::Copy, F16, &SQUARE).transposed(0),
        single("copy", Op::Copy, F16, &odd).transposed(0),
        single("copy", Op::Copy, U8, &SQUARE).transposed(0),
        single("copy", Op::Copy, U8, &odd).transposed(0),
        single("copy", Op::Copy, F32, &[1 << 26, 3]).transposed(0),
        add(F32, &odd, &odd),
        add(F32, &odd, &odd[1..]),
        add(F16, &odd, &odd[1..]),
        add(F32, &[LINE], &[LINE]).offset(),
        add(F16, &[LINE], &[LINE]).offset(),
        add(F32, &[1 << 26, 3], &[3]),
        add(F16, &[1 << 26, 3], &[3]),
        add(U8, &[1 << 27, 3], &[3]),
        add(F16, &[1 << 24, 17], &[17]),
        add(U8, &[2048, 3, 223, 223], &[3, 1, 1]),
        add(F32, &channels, &[256, 1, 1]),
        add(F16, &[2048, 2048, 7, 7], &[2048, 1, 1]),
        add(U8, &[4 * LINE], &[4 * LINE]),
        add(I64, &[LINE / 2], &[LINE / 2]),
        single("cumprod", Op::Cumprod(0), F32, &[LINE]),
        single("reverse exclusive sum", Op::ReverseExclusiveSum(0), F32, &[LINE]),
        cumsum(F32, &[LINE - 1], 0).offset(),
        cumsum(F32, &odd, 1),
        cumsum(F32, &[1 << 18, 1000], 1),
        cumsum(F32, &[1 << 16, 4096], 1),
        cumsum(F32, &[1 << 26, 3], 1),
        cumsum(F32, &[1 << 26, 3], 0),
        cumsum(F32, &[512, 512, 1024], 1),
        cumsum(F32, &[1 << 20, 16, 16], 1),
        cumsum(F16, &[LINE], 0),
        cumsum(F16, &SQUARE, 1),
        cumsum(F16, &SQUARE, 0),
        cumsum(F16, &odd, 1),
        cumsum(F16, &[1 << 26, 3], 0),
        cumsum(F16, &[1 << 26, 3], 1),
        cumsum(BF16, &SQUARE, 1),
        cumsum(Bool, &odd, 1),
        cumsum(I32, &[LINE / 2], 0),
        cumsum(I64, &[LINE / 2], 0),
    ];
    for len in [1 << 26, 10 << 26, 65 << 26] {
        cases.extend([add(F32, &[len], &[1]), cumsum(F32, &[len], 0)]);
    }
    cases
}

/// Other reductions, norms and scans, over other axes, lengths and widths.
pub fn lines_survey() -> Vec<Case> {
    let (odd, images) = ([SIDE - 1; 2], [2048, 2048, 7, 7]);
    vec![
        along(Op::Sum(&[0]), F32, &SQUARE),
        along(Op::Sum(&[0]), F16, &SQUARE),
        along(Op::Sum(&[0]), Bool, &SQUARE),
        along(Op::Sum(&[0]), F32, &odd),
        along(Op::Sum(&[0]), F16, &odd),
        along(Op::Sum(&[1]), F16, &odd),
        along(Op::Sum(&[0]), F32, &[8, 1 << 25]),
        along(Op::Sum(&[1]), F32, &[1 << 20, 16, 16]),
        along(Op::Sum(&[1]), F32, &[1 << 25, 7]),
        along(Op::Sum(&[1]), F32, &[1 << 23, 33]),
        along(Op::Sum(&[1]), F32, &[1 << 18, 1000]),
        along(Op::Sum(&[1]), F16, &[1 << 24, 16]),
        along(Op::Sum(&[1]), F16, &[1 << 26, 3]),
        along(Op::Sum(&[0]), I32, &[LINE]),
        along(Op::Sum(&[0]), F16, &[1 << 26, 3]),
        along(Op::Mean(&[0]), U8, &[1 << 27, 3]),
        along(Op::Mean(&[2, 3]), F32, &images),
        along(Op::Mean(&[0, 2, 3]), F16, &images),
        along(Op::Mean(&[1]), F16, &[4096, 10_000, 6]),
        along(Op::Mean(&[1]), F16, &[1 << 16, 777, 5]),
        along(Op::Mean(&[1]), F16, &[1 << 18, 300, 3]),
        along(Op::Mean(&[1]), F16, &[1 << 20, 64, 4]),
        along(Op::Mean(&[1]), F16, &[1 << 20, 33, 7]),
        along(Op::Sum(&[0]), BF16, &[LINE]),
        along(Op::Var(&[1]), I64, &[8192, SIDE]),
        along(Op::Var(&[0, 1]), F32, &SQUARE),
        along(Op::Var(&[0]), F32, &SQUARE),
        along(Op::Var(&[1]), F16, &SQUARE),
        along(Op::Max(&[0]), F16, &[LINE]),
        along(Op::Max(&[0]), U8, &[4 * LINE]),
        along(Op::Any(&[1]), Bool, &[1 << 24, 64]),
        along(Op::Argmax(0), F32, &SQUARE),
        along(Op::Argmax(1), F16, &[4096, 50257]),
        along(Op::Argmax(1), F32, &[1 << 24, 10]),
        along(Op::Logsumexp(&[1]), F32, &[4096, 50257]),
        along(Op::Softmax(1), F32, &[1 << 24, 10]),
        along(Op::Softmax(1), F32, &[1 << 21, 128]),
        along(Op::Softmax(1), F16, &[1 << 20, 197]),
        along(Op::Softmax(1), BF16, &[1 << 20, 197]),
        along(Op::Softmax(1), BF16, &[1 << 19, 333]),
        along(Op::Softmax(1), BF16, &[1 << 19, 577]),
        along(Op::Softmax(1), F32, &[1 << 17, 2049]),
        along(Op::Softmax(1), F32, &SQUARE),
        along(Op::Softmax(1), BF16, &[2048, 128_256]),
        along(Op::Softmax(1), F32, &[64, 21, 1 << 17]),
        along(Op::Softmax(1), F32, &[512, 512, 1024]),
        along(Op::LogSoftmax(1), F32, &[8192, 32000]),
        layer_norm(F32, [1 << 22, 64]),
        layer_norm(BF16, [1 << 15, 5120]),
        with_rows("RMS norm", Op::RmsNorm, BF16, [1 << 16, 4096], 1),
        along(Op::Cummax(1), F32, &SQUARE),
        along(Op::Cumprod(1), F32, &SQUARE),
        along(Op::SegmentedSum(0), F32, &[LINE]).beside(Bool),
        along(Op::LinearScan(0), F32, &[1 << 27]).beside(F32),
        along(Op::LinearScan(1), F32, &[65536, 2048]).beside(F32),
        along(Op::LinearScan(1), F32, &[4, 16384, 2048]).beside(F32),
        along(Op::LinearScan(1), BF16, &[32, 2048, 2048]).beside(BF16),
    ]
}
