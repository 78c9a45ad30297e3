//! Bad input gets an error that says why.

use widetile::DType::*;
use widetile::ops::{Compress, Elementwise, Matmul, OpKind, Scan, Scatter, Sort, Take};
use widetile::{Gpu, Result, Scalar, Tensor};

use crate::support::devices::{ADAPTER, Profile, open_with};
use crate::support::draw::Draw;
use crate::support::functions::FUNCTIONS;
use crate::support::{assert_refused, counting, reals};

#[test]
fn errors_name_the_op_and_the_shapes() {
    let gpu = Profile::Native.gpu();
    let (a, b) = (counting(gpu, &[2, 3]), counting(gpu, &[4, 5]));
    assert_refused!(a.matmul(&b), ShapeMismatch, "matmul", "[2, 3]", "[4, 5]");
    assert_refused!(a.add(&b), ShapeMismatch, "add", "[2, 3]", "[4, 5]");
    assert_refused!(a.copy_from(&b), ShapeMismatch, "copy_from", "[2, 3]", "[4, 5]");
    assert_refused!(Scan::sum(&a, 0).run_into(&b), ShapeMismatch, "cumsum", "[2, 3]", "[4, 5]");
    assert_refused!(a.cumsum(-3), Axis, "cumsum", "-3", "[2, 3]");
    assert_refused!(a.narrow(1, 2, 2), OutOfRange, "narrow", "[2, 3]");
    assert_refused!(a.select(0, -3), OutOfRange, "select", "[2, 3]");
    assert_refused!(a.permute(&[0, 0]), Permutation, "permute", "[2, 3]");
    assert_refused!(a.step(0, 0), ZeroStep, "step");
    assert_refused!(a.transpose(0, 1).unwrap().reshape(&[6]), NeedsCopy, "reshape", "contiguous()");
    assert_refused!(Tensor::from_slice(gpu, &[1u8; 5], &[2, 3]), DataLength, "from_slice", "[2, 3]", "5");
    assert_refused!(Tensor::from_bytes(gpu, &[0; 6], &[2, 3], F16), DataLength, "from_bytes", "12");
    assert_refused!(a.write(&[0f32; 5]), DataLength, "write", "[2, 3]");
    assert_refused!(a.to_vec::<i32>(), DTypeMismatch, "to_vec", "i32", "f32");
    assert_refused!(
        Scan::sum(&a, 0).run_into(&counting(gpu, &[3]).broadcast_to(&[2, 3]).unwrap()),
        SelfOverlap
    );
    assert_refused!(a.add(counting(Profile::Plain.gpu(), &[3])), DifferentGpus);
    assert_eq!(reals(&a), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn dtypes_that_would_lose_meaning() {
    let [floats, bytes, flags] =
        [F32, U8, Bool].map(|dtype| Tensor::ones(Profile::Native.gpu(), &[2, 2], dtype).unwrap());
    assert_refused!(Elementwise::add(&floats, 1).run_into(&bytes), ResultDType);
    assert_refused!(Scan::sum(&bytes, 0).dtype(Bool).run(), ResultDType);
    assert_refused!(Elementwise::add(&bytes, 1).dtype(I32).run_into(&floats), DTypeMismatch);
    assert_refused!(Matmul::new(&bytes, &bytes).addend(&floats, 1).run(), ResultDType);
    assert_refused!(Matmul::new(&bytes, &bytes).alpha(0.5).run(), ScalarValue, "alpha");
    assert_refused!(bytes.add(256), ScalarValue, "256", "u8");
    assert_refused!(flags.sub(&flags), UnsupportedDType, "sub");
    assert_refused!(bytes.lerp(&bytes, 0.5), UnsupportedDType, "lerp");
    assert_refused!(Elementwise::mul(&floats, 2).alpha(2).run(), UnusedOption);
}

#[test]
fn errors_name_the_call_that_the_user_made() {
    use pollster::block_on;
    fn name<T>(outcome: Result<T>) -> String {
        outcome.map(drop).unwrap_err().to_string().split_once(": ").unwrap().0.into()
    }
    let gpu = Profile::Native.open();
    let t = counting(&gpu, &[3]);
    let (strided, bytes) = (t.flip(0).unwrap(), t.cast(U8).unwrap());
    let [mut polled, waited, awaited] = [(); 3].map(|()| t.readback::<f32>().unwrap());
    assert_eq!(name(block_on(t.to_vec_async::<u8>())), "to_vec_async");

    gpu.set_memory_budget(0);
    assert_eq!(name(block_on(strided.to_vec_async::<f32>())), "to_vec_async");
    assert_eq!(name(strided.readback::<f32>()), "readback");
    assert_eq!(name(strided.write(&[0f32; 3])), "write");
    assert!(bytes.to_string().contains("Display: out of"), "{bytes}");
    #[cfg(feature = "ndarray")]
    assert_eq!(name(Tensor::from_ndarray(&gpu, &widetile::ndarray::array![1u8])), "from_ndarray");
    gpu.set_portable_kernels(false);
    assert_eq!(name(gpu.self_tests()), "self_tests");

    gpu.device().destroy();
    assert_eq!(name(block_on(t.to_bytes_async())), "to_bytes_async");
    assert_eq!(name(block_on(gpu.sync_async())), "sync_async");
    assert_eq!(name(gpu.warm_up(&[OpKind::Add], &[F32])), "warm_up");
    assert_eq!(name(block_on(gpu.warm_up_async(&[OpKind::Add], &[F32]))), "warm_up_async");
    assert_eq!(name(polled.is_ready()), "Readback::is_ready");
    assert_eq!(name(waited.wait()), "Readback::wait");
    assert_eq!(name(block_on(awaited.wait_async())), "Readback::wait_async");
}

#[test]
fn a_queue_or_a_buffer_from_another_device() {
    let (ours, other) = (Profile::Plain.open(), Profile::Plain.gpu());
    let mixed = Gpu::from_wgpu(&ADAPTER, ours.device().clone(), other.queue().clone());
    assert_refused!(mixed, ForeignQueue, "Gpu::from_wgpu", "another device");

    let theirs = counting(other, &[2]).buffers().unwrap().pages.remove(0);
    let wrapped = Tensor::from_buffer(&ours, &theirs, 0, &[2], &[1], F32).unwrap();
    assert_refused!(wrapped.add(1), WorkFailed);
    assert_refused!(wrapped.to_bytes(), WorkFailed);
    assert_eq!(reals(&counting(&ours, &[2]).add(1).unwrap()), [1.0, 2.0]);
}

#[test]
fn an_unlimited_budget_still_refuses_the_absurd() {
    for gpu in [Profile::Native.open(), Profile::Lowered.open()] {
        gpu.set_memory_budget(u64::MAX);
        let huge = Tensor::ones(&gpu, &[1], F32).unwrap().broadcast_to(&[1 << 58]).unwrap();
        let before = gpu.memory();
        assert_refused!(Tensor::zeros(&gpu, &[1 << 58], F32), OutOfMemory, "1152921504606846976");
        assert_refused!(huge.cumsum(0), OutOfMemory);
        assert_refused!(Elementwise::add(&huge, 1).explain(), OutOfMemory);
        assert_refused!(huge.to_bytes(), HostMemory);
        assert_eq!((gpu.memory(), before.budget), (before, u64::MAX));
    }
}

#[test]
fn absurd_sizes_take_no_memory() {
    let gpu = Profile::Native.open();
    let one = Tensor::ones(&gpu, &[1], F32).unwrap();
    let (before, huge) = (gpu.memory(), one.broadcast_to(&[1 << 24, 1 << 24]).unwrap());
    assert_refused!(Tensor::zeros(&gpu, &[1 << 50], U8), OutOfMemory, "1125899906842624");
    assert_refused!(Tensor::arange(&gpu, 0, 1u64 << 47, 1, I64), OutOfMemory);
    assert_refused!(huge.add(1), OutOfMemory);
    assert_refused!(huge.matmul(&huge), OutOfMemory);
    assert_refused!(Scan::sum(&huge, 0).explain(), OutOfMemory);
    assert_refused!(huge.to_vec::<f32>(), HostMemory);
    assert_refused!(huge.readback::<f32>(), HostMemory);
    assert_refused!(Tensor::zeros(&gpu, &[usize::MAX, usize::MAX], U8), TooManyElements);
    assert_refused!(Tensor::zeros(&gpu, &[1; 1000], U8), Rank, "1000");
    assert_refused!(one.narrow(0, usize::MAX, 2), OutOfRange);
    assert_eq!(gpu.memory(), before);
}

#[test]
fn work_of_too_many_pieces_is_refused_before_it_is_planned() {
    let gpu = Profile::Native.gpu();
    let long = Tensor::ones(gpu, &[1], F32).unwrap().broadcast_to(&[1 << 47]).unwrap();
    assert_refused!(Matmul::new(&long, &long).explain(), TooManyPieces, "matmul");
    assert_refused!(long.matmul(&long), TooManyPieces);
    let shorter = long.narrow(0, 0, 1 << 38).unwrap();
    assert_eq!(Matmul::new(&shorter, &shorter).explain().unwrap().kernels[0].pieces, 1 << 13);
    // Many operands make each piece dearer to plan, so fewer are allowed.
    let wide = || Tensor::ones(gpu, &[1], F32).unwrap().broadcast_to(&[1 << 46]).unwrap();
    assert_refused!(
        (1..40).fold(wide().expr(), |sum, _| sum + wide()).sum(0).explain(),
        TooManyPieces,
        "sum"
    );

    let gpu = Profile::Lowered.open();
    gpu.set_memory_budget(1 << 40);
    let long = Tensor::ones(&gpu, &[1], F32).unwrap().broadcast_to(&[1 << 33]).unwrap();
    let before = gpu.memory();
    assert_refused!(long.add(1), TooManyPieces, "add");
    assert_refused!(long.cumsum(0), TooManyPieces, "cumsum");
    assert_refused!(Tensor::zeros(&gpu, &[1 << 33], F32), TooManyPieces, "zeros");
    assert_eq!(gpu.memory(), before);
}

#[test]
fn a_device_below_the_least_limits() {
    let mut descriptor = widetile::wgpu::DeviceDescriptor::default();
    descriptor.required_limits.max_compute_invocations_per_workgroup = 64;
    assert_refused!(open_with(&descriptor), DeviceLimit, "max_compute_invocations_per_workgroup");
}

const BUDGET: u64 = 1 << 20;

/// Seeded calls with arbitrary arguments, on tensors that earlier calls made.
struct Fuzz {
    draw: Draw,
    tensors: Vec<Tensor>,
}

impl Fuzz {
    fn len(&mut self) -> usize {
        if self.draw.one_in(10) {
            self.draw.pick(&[1 << 31, 1 << 40, 1 << 58, usize::MAX])
        } else {
            self.draw.rng.usize(..4)
        }
    }

    fn axis(&mut self) -> isize {
        if self.draw.one_in(10) {
            self.draw.pick(&[isize::MIN, isize::MAX, 32])
        } else {
            self.draw.rng.isize(-3..3)
        }
    }

    fn scalar(&mut self) -> Scalar {
        let wild = [
            f64::NAN.into(),
            f64::INFINITY.into(),
            1e300.into(),
            u64::MAX.into(),
            i64::MIN.into(),
            0.5.into(),
        ];
        if self.draw.one_in(3) { self.draw.pick(&wild) } else { self.draw.rng.i32(-1..3).into() }
    }

    fn tensor(&mut self) -> Tensor {
        self.draw.rng.choice(&self.tensors).unwrap().clone()
    }

    fn call(&mut self) -> Result<Tensor> {
        let ([t, u, v], [axis, other]) = ([(); 3].map(|()| self.tensor()), [(); 2].map(|()| self.axis()));
        let ([start, len], [x, y, z]) = ([(); 2].map(|()| self.len()), [(); 3].map(|()| self.scalar()));
        let shape: Vec<_> = (0..self.draw.pick(&[0, 1, 2, 2, 3, 33])).map(|_| self.len()).collect();
        let strides: Vec<_> = shape.iter().map(|_| self.axis() as i64).collect();
        let (gpu, dtype, choice) = (t.gpu(), self.draw.dtype(), self.draw.rng.u32(..44));
        // A product over a broadcast K of 2^40 is legal, and takes as long as it sounds.
        let is_quick = t.shape().last().is_none_or(|&depth| depth < 100);
        let keep = |()| t.clone();
        match choice {
            0 => Tensor::full(gpu, &shape, x, dtype),
            1 => Tensor::zeros(gpu, &shape, dtype).and(Tensor::ones(gpu, &shape, dtype)),
            2 => Tensor::arange(gpu, x, y, z, dtype),
            3 => {
                Tensor::from_bytes(gpu, &[1; 4], &shape, dtype).or(Tensor::from_slice(gpu, &[1u8; 2], &shape))
            }
            4 => t.permute(&[axis, other]).or(t.transpose(axis, other)),
            5 => t.narrow(axis, start, len),
            6 => t.step(axis, len),
            7 => t.flip(axis),
            8 => t.select(axis, other),
            9 => t.squeeze(axis).or(t.unsqueeze(axis)),
            10 => t.broadcast_to(&[&shape, t.shape()].concat()),
            11 => t.reshape(&shape).or(t.reshape(u.shape())),
            12 => t.cast(dtype).and(t.copy()).and(t.contiguous()),
            13 => t.copy_from(&u).map(keep),
            14 => t.write(&[1f32; 2]).or(t.read_into(&mut [0f32; 2])).map(keep),
            15 => Elementwise::add(&t, &u).alpha(x).run(),
            16 => Elementwise::sub(&t, x).dtype(dtype).run_into(&u).map(keep),
            17 => t.mul(&u).and(t.lerp(&u, x)),
            18 => Elementwise::lerp(&t, x, &u).run_into(&v).map(keep),
            19 if is_quick => Matmul::new(&t, &u).alpha(x).addend(&v, y).run().or(t.matmul(&u)),
            20 if is_quick => Matmul::new(&t, &u).run_into(&v).map(keep),
            21 => Scan::sum(&t, axis).reverse().dtype(dtype).run(),
            22 => Scan::product(&t, axis).exclusive().run_into(&u).map(keep),
            23 => Elementwise::mul(&t, &u).explain_into(&v).map(|_| t.clone()),
            24 => t
                .item::<f32>()
                .map(drop)
                .or(t.readback::<u8>().and_then(|readback| readback.wait()).map(drop))
                .map(keep),
            25 => Tensor::from_buffer(
                gpu,
                &Tensor::ones(gpu, &[64], U8)?.buffers()?.pages[0],
                len as u64,
                &shape,
                &strides,
                dtype,
            ),
            26 => pollster::block_on(async {
                t.to_vec_async::<f32>().await.map(drop).or(t.to_bytes_async().await.map(drop))?;
                gpu.sync_async().await.map(keep)
            }),
            27 => Scan::sum(&t, axis).warm_up_into(&u).or(Elementwise::add(&t, x).warm_up()).map(keep),
            28 => {
                gpu.set_memory_budget(len.min(BUDGET as usize) as u64);
                let outcome = Scan::sum(&t, axis).run_into(&u).and(gpu.trim());
                gpu.set_memory_budget(BUDGET);
                outcome.map(keep)
            }
            29 => gpu.flush().and(t.buffers()).map(|_| t.clone()),
            #[cfg(feature = "ndarray")]
            30 => Tensor::from_ndarray(gpu, &t.to_ndarray::<f32>()?.t()),
            #[cfg(feature = "npy")]
            31 => {
                let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
                t.save_npy(&path)?;
                let mut bytes = std::fs::read(&path).unwrap();
                let at = self.draw.rng.usize(..bytes.len());
                bytes[at] = self.draw.rng.u8(..);
                std::fs::write(&path, bytes).unwrap();
                Tensor::load_npy(gpu, &path).or(Tensor::load_npy_as_f32(gpu, &path))
            }
            32 => {
                let function = &FUNCTIONS[self.draw.rng.usize(..FUNCTIONS.len())];
                let mut arguments = [t.expr(), u.expr().cast(dtype), x.into(), y.into()];
                self.draw.rng.shuffle(&mut arguments);
                // Most are only planned, since each would build a pipeline of its own.
                let formula = (function.formula)(&arguments[..function.arity]);
                formula.explain_into(&v).or(formula.explain()).map(|_| t.clone())
            }
            33 => t.gt(x).and_then(|mask| mask.if_else(&u, y)),
            34 => Tensor::uniform(gpu, &shape, len as u64, dtype).and(Tensor::normal(gpu, &shape, 0, dtype)),
            35 => t.windows(axis, len),
            36 => Tensor::concat(&[&t, &u, &v], axis).or(Tensor::stack(&[&t, &u], axis)),
            // These are only planned, since a bad index would be told to the next `sync`.
            37 => Take::new(&t, axis, &u)
                .explain_into(&v)
                .or(Take::new(&t, axis, &u).explain())
                .map(|_| t.clone()),
            38 => Take::along(&t, axis, &u).dtype(dtype).explain().map(|_| t.clone()),
            39 => Scatter::add(&t, axis, &u, &v)
                .explain()
                .or(Scatter::set(&t, axis, &u, x).explain_into(&v))
                .map(|_| t.clone()),
            40 => Compress::new(&t, axis, &u)
                .explain_into(&v)
                .or(Compress::new(&t, axis, &u).explain())
                .map(|_| t.clone()),
            41 => Sort::new(&t, axis)
                .first(len)
                .explain()
                .and(Sort::new(&t, axis).explain_into(&u, &v))
                .map(|_| t.clone()),
            42 if is_quick => t.nonzero(),
            _ => t.to_bytes().map(|_| assert!(!format!("{t} {t:?}").is_empty())).map(keep),
        }
    }
}

#[test]
fn no_arguments_cause_a_panic() {
    let gpu = Profile::Plain.open();
    gpu.set_memory_budget(BUDGET);
    let mut accepted = 0;
    for seed in 0..300 {
        let mut fuzz =
            Fuzz { draw: Draw::new(seed), tensors: vec![counting(&gpu, &[2, 2]), counting(&gpu, &[1])] };
        for _ in 0..60 {
            match fuzz.call() {
                Ok(tensor) => fuzz.tensors.push(tensor),
                Err(error) => assert!(
                    !matches!(error, widetile::Error::Internal { .. } | widetile::Error::Compile { .. }),
                    "{error}"
                ),
            }
        }
        accepted += fuzz.tensors.len() - 2;
        gpu.sync().unwrap();
    }
    assert!(accepted > 3000, "only {accepted} calls were accepted");
}

#[test]
fn an_empty_view_can_be_stepped_without_end() {
    let mut view = Tensor::zeros(Profile::Native.gpu(), &[2, 1 << 57, 0], F32).unwrap().select(1, 0).unwrap();
    for _ in 0..8 {
        view = view.windows(0, 0).unwrap().step(0, 2).unwrap();
    }
    assert_eq!((view.shape()[0], view.to_vec::<f32>().unwrap()), (2, vec![]));
}

#[test]
fn a_device_with_coarse_alignments_works_unless_no_binding_would_fit() {
    let open = |min_storage_buffer_offset_alignment| {
        let required_limits = wgpu::Limits {
            min_storage_buffer_offset_alignment,
            min_uniform_buffer_offset_alignment: 1024,
            max_storage_buffer_binding_size: 16 << 10,
            ..Default::default()
        };
        open_with(&wgpu::DeviceDescriptor { required_limits, ..Default::default() })
    };
    assert_refused!(open(32 << 10), DeviceLimit, "max_storage_buffer_binding_size");
    // Its pieces' parameters fill several batches.
    let ones =
        Tensor::ones(&open(4096).unwrap(), &[1 << 22], F32).unwrap().narrow(0, 1, (1 << 22) - 1).unwrap();
    assert_eq!(ones.add(1).unwrap().sum(0).unwrap().item::<f32>().unwrap(), ((1 << 23) - 2) as f32);
}
