//! What a recording holds, and ops of more than one output.

use crate::kernel::Recorder;
use crate::ops::elementwise::copy_view;
use crate::ops::{Matmul, Scan};
use crate::plan::Buffer;
use crate::run::{InPlace, Op, Record, known, record, run, run_into};
use crate::{DType, Error, Gpu, Tensor};

/// Gives its input reversed, and then as i64.
fn both(x: &Tensor) -> Op<'_, 2, impl Record<2>> {
    let results = Ok([x.dtype, DType::I64].map(|dtype| (x.shape().into(), dtype)));
    let op = Op::new("both", x.gpu(), results, |recorder, [reversed, wide]| {
        copy_view(recorder, reversed, &x.flip(0)?.view(recorder))?;
        copy_view(recorder, wide, &x.view(recorder))
    });
    op.reading([x], InPlace::Unsafe)
}

#[test]
fn each_output_has_its_own_dtype_and_is_kept_apart_from_the_inputs() {
    let x = Tensor::from_slice(&Gpu::for_test(), &[1u8, 2, 3], &[3]).unwrap();
    let [reversed, wide] = run(&both(&x)).unwrap();
    assert_eq!((reversed.to_bytes().unwrap(), wide.to_vec::<i64>().unwrap()), (vec![3, 2, 1], vec![1, 2, 3]));

    run_into(&both(&reversed), [&reversed, &wide]).unwrap();
    assert_eq!((reversed.to_bytes().unwrap(), wide.to_vec::<i64>().unwrap()), (vec![1, 2, 3], vec![3, 2, 1]));
    assert!(matches!(run_into(&both(&x), [&reversed, &x]), Err(Error::DTypeMismatch { .. })));
}

#[test]
fn pieces_take_turns_with_a_few_slots_of_scratch() {
    fn check(gpu: &Gpu, op: &Op, out: &Tensor) {
        let recorder = Recorder::new("test", gpu.engine.profile(), known(gpu));
        record(op, &recorder, Some([out])).unwrap();
        let recording = recorder.finish();
        let slots = recording.scratch_slots();
        assert!(recording.buffers.len() > 20 && slots.sizes.len() <= 5, "{:?}", slots.sizes);

        // Whoever used a slot last must be the one to find its data there.
        let (mut owners, mut seen) = (vec![None; slots.sizes.len()], vec![false; recording.buffers.len()]);
        for used in recording.commands.iter().flat_map(|command| recording.operands(command)) {
            let buffer = used.buffer as usize;
            let Buffer::Scratch(bytes) = recording.buffers[buffer] else { continue };
            let slot = slots.of_buffer(buffer).unwrap();
            assert!(bytes <= slots.sizes[slot] && (!seen[buffer] || owners[slot] == Some(buffer)));
            (owners[slot], seen[buffer]) = (Some(buffer), true);
        }
    }
    let gpu = Gpu::for_test_with(|profile| (profile.page, profile.window) = (1 << 16, 1 << 14));
    let tensor = |shape: &[usize], dtype| Tensor::imagined(&gpu, shape, dtype, "test").unwrap();
    let (a, b) = (tensor(&[300, 700], DType::I8), tensor(&[700, 300], DType::I16));
    check(
        &gpu,
        &Matmul::new(&a, &b).checked(Some(DType::I64)).unwrap().as_op(),
        &tensor(&[300, 300], DType::I64),
    );
    let lines = tensor(&[40, 50_000], DType::F32);
    check(&gpu, &Scan::sum(&lines, 1).as_op(Some(lines.dtype)), &lines);
}
