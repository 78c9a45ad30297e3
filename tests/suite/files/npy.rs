//! NumPy's `.npy` and `.npz`.

use widetile::DType::*;
use widetile::Tensor;
use widetile::interop::Npz;

use crate::support::devices::Profile;
use crate::support::numbers::DTYPES;
use crate::support::{assert_refused, counting, reals};

fn npy(version: u8, descr: &str, fortran: &str, shape: &str, data: &[u8]) -> tempfile::TempPath {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran}, 'shape': {shape}, }}   \n");
    let len = (header.len() as u32).to_le_bytes();
    super::file(&[
        b"\x93NUMPY",
        &[version, 0],
        &len[..if version == 1 { 2 } else { 4 }],
        header.as_bytes(),
        data,
    ])
}

#[test]
fn as_numpy_saves_them() {
    let gpu = Profile::Native.gpu();
    let load =
        |path| Tensor::load_npy(gpu, path).map(|t| (t.dtype(), t.shape().to_vec(), reals(&t))).unwrap();
    for version in 1..=3 {
        let columns = npy(version, "'>i2'", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]);
        assert_eq!(load(columns), (I16, vec![2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 256.0]));
    }
    assert_eq!(load(npy(1, "'<f2'", "False", "()", &[0, 0x3e])), (F16, vec![], vec![1.5]));
    assert_eq!(load(npy(1, "'|b1'", "False", "(2,)", &[1, 0])), (Bool, vec![2], vec![1.0, 0.0]));
    assert_eq!(load(npy(1, "'<u8'", "False", "(0, 4)", &[])), (U64, vec![0, 4], vec![]));

    let doubles = npy(1, "'>f8'", "False", "(1,)", &0.1f64.to_be_bytes());
    assert_refused!(Tensor::load_npy(gpu, &doubles), File, "f64", "load_npy_as_f32");
    assert_eq!(Tensor::load_npy_as_f32(gpu, &doubles).unwrap().to_vec::<f32>().unwrap(), [0.1]);
}

#[test]
fn unusable_files_are_named_with_the_cause() {
    let cases = [
        (npy(1, "'<f4'", "False", "(3,)", &[0; 11]), "truncated"),
        (npy(1, "'|u1'", "False", "(1125899906842624,)", &[]), "truncated"),
        (npy(1, "'|u1'", "False", "(1099511627776, 1099511627776)", &[]), "too large"),
        (npy(1, "'<c8'", "False", "(1,)", &[0; 8]), "<c8"),
        (npy(1, "[('x', '<f4')]", "False", "(1,)", &[0; 4]), "not supported"),
        (npy(1, &("[".repeat(60) + &"]".repeat(60)), "False", "(1,)", &[0; 4]), "not supported"),
        (npy(2, &"(".repeat(1 << 20), "False", "(1,)", &[0; 4]), "not supported"),
        (npy(2, &"(".repeat(1 << 19), "False", "(1,)", &[0; 4]), "nested"),
        (super::file(&[b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"]), "claims 4294967295 bytes"),
        (super::file(&[b"\x93NUMPY\x01\x00\x76\x00{'de"]), "truncated"),
        (npz(&[("a.npy", b"", false)]), "not an .npy file but an .npz file"),
        (super::file(&[super::LFS_POINTER]), "not an .npy file but a Git LFS pointer"),
    ];
    for (path, cause) in cases {
        assert_refused!(Tensor::load_npy(Profile::Native.gpu(), &path), File, path.to_str().unwrap(), cause);
    }
}

#[test]
fn as_python_2_saved_them() {
    let path = npy(1, "'|u1'", "False", "(2L, 1L)", b"7L");
    let loaded = Tensor::load_npy(Profile::Native.gpu(), path).unwrap();
    assert_eq!((loaded.shape(), loaded.to_bytes().unwrap()), (&[2, 1][..], b"7L".to_vec()));
}

#[test]
fn opaque_pairs_of_bytes_are_bf16_only_when_the_caller_says_so() {
    let gpu = Profile::Native.gpu();
    let as_bf16 = |path| Tensor::load_npy_as_bf16(gpu, path).map(|t| (t.dtype(), reals(&t)));
    for descriptor in ["'<V2'", "'|V2'"] {
        let path = npy(1, descriptor, "False", "(2,)", &[0xc0, 0x3f, 0, 0xc0]);
        assert_refused!(Tensor::load_npy(gpu, &path), File, "may be bf16", "load_npy_as_bf16");
        assert_refused!(Tensor::load_npy_as_f32(gpu, &path), File, "may be bf16", "load_npy_as_bf16");
        assert_eq!(as_bf16(path).unwrap(), (BF16, vec![1.5, -2.0]));
    }
    assert_eq!(as_bf16(npy(1, "'<f4'", "False", "()", &257f32.to_le_bytes())).unwrap(), (BF16, vec![256.0]));
    assert_refused!(as_bf16(npy(1, "'<u2'", "False", "()", &[0xc0, 0x3f])), File, "<u2", "cast()");
}

/// A zip archive. A member that is deflated is one block of literal bytes.
fn npz(members: &[(&str, &[u8], bool)]) -> tempfile::TempPath {
    let crc_step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let (short, long) = (|n: usize| (n as u16).to_le_bytes(), |n: usize| (n as u32).to_le_bytes());
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for &(name, data, is_deflated) in members {
        let crc = !data.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), crc_step));
        let block = [&[1][..], &short(data.len()), &short(!data.len()), data].concat();
        let (method, stored) = if is_deflated { (8, &block[..]) } else { (0, data) };
        let sizes = [crc.to_le_bytes(), long(stored.len()), long(data.len()), long(name.len())].concat();
        let fields = [&[20, 0, 0, 0, method, 0, 0, 0, 33, 0][..], &sizes].concat();
        directory.extend(
            [b"PK\x01\x02\x14\0", &fields[..], &[0; 10], &long(body.len()), name.as_bytes()].concat(),
        );
        body.extend([b"PK\x03\x04", &fields[..], name.as_bytes(), stored].concat());
    }
    let (count, places) = (short(members.len()), [long(directory.len()), long(body.len())].concat());
    super::file(&[&body, &directory, b"PK\x05\x06\0\0\0\0", &count, &count, &places, &[0; 2]])
}

#[test]
fn a_file_that_has_grown_is_refused_unless_by_whole_arrays() {
    let (gpu, floats) = (Profile::Native.gpu(), super::many_floats());
    let array = npy(1, "'<f4'", "False", "(10000,)", &floats);
    for damaged in super::lengthened(&array) {
        assert_refused!(Tensor::load_npy(gpu, &damaged), File, "line ends", "download");
    }
    let first = std::fs::read(&array).unwrap();
    for is_deflated in [false, true] {
        let [converted, resumed] = super::lengthened(&npz(&[("a.npy", &first, is_deflated)]));
        assert_refused!(Npz::open(converted).and_then(|file| file.load(gpu, "a")), File, "line ends");
        // An archive is read from its end, where this one is whole.
        assert_eq!(Npz::open(resumed).unwrap().load(gpu, "a").unwrap().to_bytes().unwrap(), floats);
    }

    let text = std::fs::read(npy(1, "'<U2'", "False", "(3,)", &[0; 24])).unwrap();
    assert_eq!(
        Tensor::load_npy(gpu, super::file(&[&first, &text, &first])).unwrap().to_bytes().unwrap(),
        floats
    );
    for rest in [&b"\n"[..], &text[..text.len() - 1], &text[..20]] {
        assert_refused!(Tensor::load_npy(gpu, super::file(&[&first, rest])), File, "longer");
        let archive = Npz::open(npz(&[("a.npy", &[&first, rest].concat(), false)])).unwrap();
        assert_refused!(archive.load(gpu, "a"), File, "longer");
    }
}

#[test]
fn archives_load_by_name_compressed_or_not() {
    let bytes = |path| std::fs::read(path).unwrap();
    let columns = bytes(npy(1, "'|i1'", "True", "(2, 2)", &[1, 3, 2, 4]));
    let double = bytes(npy(1, "'<f8'", "False", "()", &2.5f64.to_le_bytes()));
    let brain = bytes(npy(1, "'<V2'", "False", "()", &[0xc0, 0x3f]));
    let gpu = Profile::Native.gpu();
    for is_deflated in [false, true] {
        let members = [
            ("x.npy", &columns[..]),
            ("in/y.npy", &double),
            ("b.npy", &brain),
            ("cut.npy", &double[..double.len() - 1]),
        ];
        let path = npz(&members.map(|(name, data)| (name, data, is_deflated)));
        let arrays = Npz::open(&path).unwrap();
        assert_eq!(arrays.names(), ["x", "in/y", "b", "cut"]);
        for name in ["x", "x.npy"] {
            assert_eq!(arrays.load(gpu, name).unwrap().to_vec::<i8>().unwrap(), [1, 2, 3, 4]);
        }
        assert_eq!(reals(&arrays.load_as_f32(gpu, "in/y").unwrap()), [2.5]);
        assert_eq!(reals(&arrays.load_as_bf16(gpu, "b").unwrap()), [1.5]);
        assert_refused!(arrays.load(gpu, "in/y"), File, "in/y", "f64", " load_as_f32");
        assert_refused!(arrays.load(gpu, "b"), File, "may be bf16", " load_as_bf16");
        assert_refused!(arrays.load_as_f32(gpu, "cut"), File, "cut", "truncated");
        assert_refused!(arrays.load(gpu, "absent"), File, "absent", "names()");
    }
    assert_refused!(Npz::open(super::file(&[&double])), File, "but an .npy file");
    assert_refused!(Npz::open(super::file(&[super::LFS_POINTER])), File, "but a Git LFS pointer");
}

#[test]
fn a_damaged_archive_gives_the_right_values_or_an_error_about_the_file() {
    let member = std::fs::read(npy(1, "'|u1'", "False", "(2,)", &[5, 6])).unwrap();
    for is_deflated in [false, true] {
        let whole = std::fs::read(npz(&[("x.npy", &member, is_deflated)])).unwrap();
        for at in 0..whole.len() {
            let changed = super::file(&[&whole[..at], &[whole[at] ^ 0x81], &whole[at + 1..]]);
            for path in [changed, super::file(&[&whole[..at]])] {
                match Npz::open(&path).and_then(|arrays| arrays.load(Profile::Native.gpu(), "x")) {
                    Ok(tensor) => assert_eq!(tensor.to_vec::<u8>().unwrap(), [5, 6]),
                    refused => assert_refused!(refused, File),
                }
            }
        }
    }
}

#[test]
fn saved_views_load_again() {
    let (gpu, path) = (Profile::Lowered.gpu(), super::file(&[]));
    for dtype in DTYPES.into_iter().filter(|&dtype| dtype != BF16) {
        let view = counting(gpu, &[3, 5]).cast(dtype).unwrap().transpose(0, 1).unwrap();
        view.save_npy(&path).unwrap();
        let back = Tensor::load_npy(gpu, &path).unwrap();
        assert_eq!((back.dtype(), back.shape(), reals(&back)), (dtype, view.shape(), reals(&view)));
    }
    let large = counting(gpu, &[301, 299]).flip(1).unwrap();
    large.save_npy(&path).unwrap();
    assert!(std::fs::read(&path).unwrap().ends_with(&large.to_bytes().unwrap()));
    assert_eq!(reals(&Tensor::load_npy(gpu, &path).unwrap()), reals(&large));
}

#[test]
fn a_conversion_that_is_refused_names_the_load() {
    let gpu = Profile::Plain.open();
    gpu.set_memory_budget(256);
    let bytes = npy(1, "'|u1'", "False", "(1,)", &[7]);
    assert_refused!(Tensor::load_npy_as_f32(&gpu, &bytes), OutOfMemory, "load_npy_as_f32: ");
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let (gpu, folder) = (Profile::Plain.open(), tempfile::tempdir().unwrap());
    let (path, tensor) = (folder.path().join("kept.npy"), counting(&gpu, &[3]));
    std::fs::write(&path, "old").unwrap();
    assert_refused!(tensor.cast(BF16).unwrap().save_npy(&path), File, "bf16");
    assert_refused!(tensor.save_npy(folder.path().join("missing/new.npy")), File, "new.npy");
    let petabyte = tensor.broadcast_to(&[1 << 47, 3]).unwrap();
    assert_refused!(petabyte.save_npy(&path), File, "kept.npy", "1688849860263936");
    gpu.device().destroy();
    assert_refused!(tensor.save_npy(&path), DeviceLost);
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
