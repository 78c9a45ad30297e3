//! The stand-ins for Apple silicon do what is claimed of them.

use widetile::DType::*;
use widetile::Tensor;
use widetile::ops::Matmul;

use crate::support::devices::Profile;

#[test]
#[ignore = "needs scripts/as-apple or scripts/as-msl"]
fn it_has_apples_matrices_for_every_float() {
    for gpu in [Profile::Native.gpu(), Profile::Lowered.gpu()] {
        let passed = gpu.self_tests().unwrap().into_iter().filter(|test| test.passed).map(|test| test.name);
        assert!(passed.eq([
            "f16 conversions",
            "f16 cooperative matrices",
            "f32 cooperative matrices",
            "attention on f16 cooperative matrices",
            "attention on f32 cooperative matrices"
        ]));
        for (dtype, fragment) in [(F16, "f16"), (BF16, "f32"), (F32, "f32")] {
            let a = Tensor::ones(gpu, &[64, 128], dtype).unwrap();
            let plan = Matmul::new(&a, &a.transpose(0, 1).unwrap()).explain().unwrap().to_string();
            assert!(plan.contains(&format!("FRAGMENT={fragment}")) && plan.contains("SIDE=8"), "{plan}");
        }
    }
}

/// Small kernels that are labelled as the library's are, so that they too run from their Metal source.
mod msl {
    use widetile::{Gpu, wgpu};

    use super::*;
    use crate::support::devices::{ADAPTER, open_with};

    const THREADS: usize = 64;

    /// What each thread of one workgroup leaves in `result`. It starts with its own one of `inputs` as `x`.
    fn run(gpu: &Gpu, inputs: [u32; THREADS], body: &str) -> Vec<u32> {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            var<workgroup> cells: array<u32, {THREADS}>;
            @compute @workgroup_size({THREADS})
            fn main(@builtin(local_invocation_index) index: u32, @builtin(subgroup_invocation_id) lane: u32) {{
                let x = data[index];
                {body};
                data[index] = u32(result);
            }}"
        );
        let (device, data) = (gpu.device(), Tensor::from_slice(gpu, &inputs, &[THREADS]).unwrap());
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let module = device
            .create_shader_module(wgpu::ShaderModuleDescriptor { label: Some("widetile test"), source });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let page = data.buffers().unwrap().pages.remove(0);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: page.as_entire_binding() }],
        });
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        gpu.queue().submit([encoder.finish()]);
        data.to_vec().unwrap()
    }

    #[test]
    #[ignore = "needs scripts/as-msl"]
    fn it_has_fast_math_and_flushes_subnormals() {
        let of = |x: f32, formula| {
            let body = format!("let y = bitcast<f32>(x); let result = bitcast<u32>({formula})");
            f32::from_bits(run(Profile::Native.gpu(), [x.to_bits(); THREADS], &body)[0])
        };
        assert_eq!(of(f32::INFINITY, "y - y"), 0.0);
        assert_eq!(of(0.1, "(y + 1e8f) - 1e8f"), 0.1);
        assert_eq!(of(1e-30, "y * 1e-10f"), 0.0);
    }

    #[test]
    #[ignore = "needs scripts/as-msl"]
    fn without_a_barrier_a_thread_finds_poison_where_a_later_one_will_write() {
        let read_next = |barrier| {
            let body =
                format!("cells[index] = x; {barrier} let result = cells[min(index + 1u, {THREADS}u - 1u)]");
            run(Profile::Native.gpu(), [7; THREADS], &body)[..THREADS - 1].to_vec()
        };
        let next_is_later = std::env::var_os("WIDETILE_REVERSE").is_none_or(|value| value.is_empty());
        assert_eq!(read_next(""), [if next_is_later { u32::MAX } else { 7 }; THREADS - 1]);
        assert_eq!(read_next("workgroupBarrier();"), [7; THREADS - 1]);
    }

    #[test]
    #[ignore = "needs scripts/as-msl"]
    fn subgroups_are_32_wide_and_have_every_operation() {
        fn sum(values: &[u32]) -> u32 {
            values.iter().sum()
        }
        fn product(values: &[u32]) -> u32 {
            values.iter().copied().fold(1, u32::wrapping_mul)
        }
        // From a subgroup's values and a lane.
        type Reference = fn(&[u32], usize) -> u32;
        let cases: [(&str, Reference); 22] = [
            ("subgroupAll(x > 70u)", |all, _| all.iter().all(|&x| x > 70).into()),
            ("subgroupAny(x < 70u)", |all, _| all.iter().any(|&x| x < 70).into()),
            ("subgroupAdd(x)", |all, _| sum(all)),
            ("subgroupAdd(vec2(1f, f32(x))).y", |all, _| sum(all)),
            ("subgroupMul(x)", |all, _| product(all)),
            ("subgroupMin(x)", |all, _| *all.iter().min().unwrap()),
            ("subgroupMax(x)", |all, _| *all.iter().max().unwrap()),
            ("subgroupAnd(x) + 256u * subgroupOr(x)", |all, _| {
                all.iter().fold(!0, |a, b| a & b) + 256 * all.iter().fold(0, |a, b| a | b)
            }),
            ("subgroupXor(x * x)", |all, _| all.iter().fold(0, |a, b| a ^ (b * b))),
            ("subgroupInclusiveAdd(x)", |all, lane| sum(&all[..=lane])),
            ("subgroupExclusiveAdd(x)", |all, lane| sum(&all[..lane])),
            ("subgroupInclusiveMul(x)", |all, lane| product(&all[..=lane])),
            ("subgroupExclusiveMul(x)", |all, lane| product(&all[..lane])),
            ("subgroupBallot(x % 3u == 0u).x", |all, _| {
                (0..32).map(|lane| u32::from(all[lane] % 3 == 0) << lane).sum()
            }),
            ("subgroupBroadcastFirst(x)", |all, _| all[0]),
            ("subgroupBroadcast(x, 19u)", |all, _| all[19]),
            ("subgroupShuffle(x, 31u - lane)", |all, lane| all[31 - lane]),
            ("subgroupShuffleXor(x, 17u)", |all, lane| all[lane ^ 17]),
            ("subgroupShuffleUp(x, 3u)", |all, lane| lane.checked_sub(3).map_or(u32::MAX, |from| all[from])),
            ("subgroupShuffleDown(x, 3u)", |all, lane| all.get(lane + 3).copied().unwrap_or(u32::MAX)),
            ("quadBroadcast(x, 2u) + 256u * quadSwapDiagonal(x)", |all, lane| {
                all[lane / 4 * 4 + 2] + 256 * all[lane ^ 3]
            }),
            ("cells[index ^ 31u]", |all, lane| all[lane ^ 31]),
        ];
        let mut descriptor = Gpu::device_descriptor(&ADAPTER);
        descriptor.required_features |= wgpu::Features::SUBGROUP_BARRIER;
        let (gpu, inputs) =
            (open_with(&descriptor).unwrap(), std::array::from_fn(|index| 2 * (index as u32 ^ 5) + 9));
        for (call, reference) in cases {
            let expected = inputs.chunks(32).flat_map(|all| (0..32).map(move |lane| reference(all, lane)));
            let found =
                run(&gpu, inputs, &format!("cells[index] = x; subgroupBarrier(); let result = {call}"));
            assert_eq!(found, Vec::from_iter(expected), "{call}");
        }
    }
}
