//! What a search finds, against the kernels of real calls at lengths that are drawn in another way.

use foldhash::HashSet;

use super::{Pipelines, Trial, search};
use crate::DType::{self, *};
use crate::device::Class;
use crate::ops::{Compress, Matmul, Normalize, Reduce, Scan, Scatter, Sort, Take};
use crate::{Error, Expr, Gpu, Result, Tensor};

/// Makes a call on new tensors of these lengths, and has the trial plan it.
type Call<'a> = &'a dyn Fn([usize; 3], &Trial) -> Result<()>;

fn large_gpu() -> Gpu {
    let gpu = Gpu::for_test_with(|profile| {
        (profile.class, profile.window, profile.workgroup_bytes) = (Class::Discrete, profile.page, 48 << 10);
    });
    gpu.set_memory_budget(24 << 30);
    gpu
}

/// Lengths as programs have them: round, next to round, or anything.
fn length(random: &mut fastrand::Rng) -> usize {
    let round = random.usize(1..=8) << random.usize(..18);
    [round, round + 1, round - 1, random.usize(..=round), 10 * random.usize(..=round / 10)][random.usize(..5)]
}

/// The kernels that were not found, among those of 2,000 calls with one axis changed and 2,000 with all.
fn missed(given: [usize; 3], call: Call) -> Vec<String> {
    let found = search(|trial| call(given, trial)).unwrap().kernels;
    let found = HashSet::from_iter(found.iter().map(|kernel| &kernel.variant));
    let (random, mut missed) = (&mut fastrand::Rng::with_seed(7), Vec::new());
    for changed in [1, 3] {
        let calls = std::iter::repeat_with(|| {
            let (mut lens, first, trial) = (given, random.usize(..3), Trial::new(None, Pipelines::Skip));
            (first..first + changed).for_each(|axis| lens[axis % 3] = length(random));
            // Past this a product has hundreds of pieces, and the search makes no promise.
            let is_within = lens.iter().map(|&len| len as f64).product::<f64>() < 2f64.powi(44);
            (is_within && call(lens, &trial).is_ok()).then(|| (lens, trial.into_kernels()))
        });
        for (lens, kernels) in calls.flatten().take(2000) {
            let unfound = kernels.iter().filter(|kernel| !found.contains(&kernel.variant));
            missed.extend(unfound.map(|kernel| format!("{lens:?} takes {}", kernel.variant)));
        }
    }
    missed
}

#[test]
fn a_new_axis_another_buffer_and_an_input_of_another_dtype_are_covered() {
    let gpu = large_gpu();
    let new = |shape: &[usize], dtype| Tensor::imagined(&gpu, shape, dtype, "test").unwrap();
    let covers = |warmed: Expr, later: Expr, out: Option<&Tensor>| {
        let (found, trial) =
            (search(|trial| warmed.plan_in(trial, None)).unwrap(), Trial::new(None, Pipelines::Skip));
        later.plan_in(&trial, out.map(|out| [out])).unwrap();
        trial
            .into_kernels()
            .iter()
            .all(|used| found.kernels.iter().any(|kernel| kernel.variant == used.variant))
    };
    let (row, long) = (new(&[999], F32), new(&[1 << 20], F16));
    assert!(covers(row.unsqueeze(0).unwrap().expr() + &row, new(&[999, 999], F32).expr() + &row, None));
    assert!(covers(new(&[9], F16).expr() + new(&[9], F32), long.expr() + new(&[1 << 20], F32), Some(&long)));

    let wrapped = |len: usize| {
        let (size, usage) = (4 * len as u64, wgpu::BufferUsages::STORAGE);
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        Tensor::from_buffer(&gpu, &gpu.device().create_buffer(&descriptor), 0, &[len], &[1], F32).unwrap()
    };
    assert!(covers(wrapped(100_000).expr() + 1, wrapped(100_001).expr() + 1, None));
}

#[test]
fn more_kernels_than_the_device_keeps_are_refused_before_any_is_built() {
    let gpu = Gpu::for_test_with(|profile| profile.most_pipelines = 2);
    let x = Tensor::imagined(&gpu, &[5, 5], F32, "test").unwrap();
    let refused = (x.expr() + 1).warm_up_all_sizes();
    assert!(matches!(refused, Err(Error::TooManyPipelines { op: "add", limit: 2 })), "{refused:?}");
    assert_eq!(gpu.pipeline_count(), 0);
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "slow, so left to CI"]
    fn calls_at_other_lengths_need_no_other_kernels() {
        let gpu = large_gpu();
        let new = |shape: &[usize], dtype: DType| {
            let tensor = Tensor::imagined(&gpu, shape, dtype, "test")?;
            gpu.engine.check_possible(tensor.bytes(), "test").map(|()| tensor)
        };
        let room = new(&[3, 1 << 21], F32).unwrap();
        let calls: [(&str, [usize; 3], Call); 13] = [
            ("1-d", [1, 1, 1], &|[n, ..], trial| {
                (new(&[n], F16)?.expr().exp() * new(&[n], F16)?).plan_in(trial, None)
            }),
            ("in place", [1 << 21, 1, 1], &|[n, ..], trial| {
                let live = room.narrow(1, 0, n)?;
                (live.expr() + new(&[n], F32)?.flip(0)?).plan_in(trial, Some([&live]))
            }),
            ("add", [100, 768, 1], &|[m, n, _], trial| {
                (new(&[m, n], F32)?.expr() + new(&[n], F32)?).plan_in(trial, None)
            }),
            ("sum", [100, 768, 1], &|[m, n, _], trial| {
                Reduce::sum(new(&[m, n], F32)?, 1).plan_in(trial, None)
            }),
            ("softmax", [12, 77, 77], &|lens, trial| {
                Normalize::softmax(new(&lens, F32)?, -1).plan_in(trial, None)
            }),
            ("scan", [100, 768, 1], &|[m, n, _], trial| {
                Scan::sum(&new(&[m, n], I32)?, 0).plan_in(trial, None)
            }),
            ("matmul", [256, 256, 256], &|[m, k, n], trial| {
                let product = Matmul::new(&new(&[m, k], F32)?, &new(&[n, k], F32)?.t()?);
                product.addend(&new(&[n], F32)?, 1).plan_in(trial, None)
            }),
            ("matvec", [4, 256, 256], &|[batch, m, k], trial| {
                Matmul::new(&new(&[batch, m, k], F32)?, &new(&[k], F32)?).plan_in(trial, None)
            }),
            ("take", [1000, 64, 10], &|[m, n, picks], trial| {
                Take::new(&new(&[m, n], F32)?, 0, &new(&[picks], I64)?).plan_in(trial, None)
            }),
            ("scatter", [1000, 10, 1], &|[n, picks, _], trial| {
                Scatter::set(&new(&[n], F32)?, 0, &new(&[picks], I64)?, new(&[picks], F32)?)
                    .plan_in(trial, None)
            }),
            ("compress", [1000, 8, 1000], &|[m, n, kept], trial| {
                Compress::new(&new(&[m, n], F32)?, 0, &new(&[m], Bool)?)
                    .plan_in(trial, Some([&new(&[kept, n], F32)?]))
            }),
            ("sort", [1000, 1, 1], &|[n, ..], trial| Sort::new(&new(&[n], F32)?, 0).plan_in(trial, None)),
            ("top-k", [8, 1000, 1], &|[m, n, _], trial| {
                Sort::new(&new(&[m, n], F32)?, 1).first(10).plan_in(trial, None)
            }),
        ];
        for (name, given, call) in calls {
            assert_eq!(missed(given, call), [""; 0], "{name}");
        }
    }
}
