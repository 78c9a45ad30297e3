//! Other crates' arrays and other programs' files. The files are put together from their formats'
//! descriptions, and not by the crates that read them.

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_with_any_strides() {
    use widetile::ndarray::{Array, s};

    let array = Array::from_shape_fn((50, 60, 70), |(i, j, k)| (i * 10_000 + j * 100 + k) as i32);
    let row = array.slice(s![..1, ..1, ..]);
    let views = [
        array.view(),
        array.t(),
        array.slice(s![..;-1, 1..;2, 3..9]),
        row.broadcast((2, 3, 70)).unwrap(),
        array.slice(s![..0, .., ..]),
    ];
    for view in views {
        let tensor =
            widetile::Tensor::from_ndarray(crate::support::devices::Profile::Lowered.gpu(), &view).unwrap();
        assert_eq!(tensor.transpose(0, 2).unwrap().to_ndarray::<i32>().unwrap(), view.t().into_dyn());
    }
}

#[cfg(any(feature = "npy", feature = "safetensors"))]
fn file(parts: &[&[u8]]) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, parts.concat()).unwrap();
    path
}

#[cfg(feature = "npy")]
mod npy {
    use widetile::DType::*;
    use widetile::Tensor;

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
            (super::file(&[b"PK\x03\x04 an archive"]), "not an .npy file"),
        ];
        for (path, cause) in cases {
            assert_refused!(
                Tensor::load_npy(Profile::Native.gpu(), &path),
                File,
                path.to_str().unwrap(),
                cause
            );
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
}

#[cfg(feature = "safetensors")]
mod safetensors {
    use widetile::DType::*;
    use widetile::interop::Safetensors;

    use crate::support::devices::Profile;
    use crate::support::{assert_refused, reals};

    fn weights(header: &str, data: &[u8]) -> tempfile::TempPath {
        super::file(&[&(header.len() as u64).to_le_bytes(), header.as_bytes(), data])
    }

    #[test]
    fn tensors_load_by_name() {
        let header = r#"{"__metadata__": {"format": "pt"},
            "mask": {"dtype": "BOOL", "shape": [1], "data_offsets": [0, 1]},
            "brain": {"dtype": "BF16", "shape": [2, 1], "data_offsets": [1, 5]},
            "half": {"dtype": "F16", "shape": [], "data_offsets": [5, 7]},
            "tiny": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [7, 8]},
            "double": {"dtype": "F64", "shape": [1], "data_offsets": [8, 16]}}  "#;
        let path = weights(header, &[[1, 0xc0, 0x3f, 0, 0xc0, 0, 0x3e, 0], 2.5f64.to_le_bytes()].concat());
        let (gpu, file) = (Profile::Native.gpu(), Safetensors::open(&path).unwrap());
        let load = |name| file.load(gpu, name).map(|t| (t.dtype(), t.shape().to_vec(), reals(&t))).unwrap();
        assert_eq!(file.names(), ["mask", "brain", "half", "tiny", "double"]);
        assert_eq!(load("half"), (F16, vec![], vec![1.5]));
        assert_eq!(load("brain"), (BF16, vec![2, 1], vec![1.5, -2.0]));
        assert_eq!(load("mask"), (Bool, vec![1], vec![1.0]));
        assert_eq!(reals(&file.load_as_f32(gpu, "double").unwrap()), [2.5]);
        assert_refused!(file.load(gpu, "double"), File, "load_as_f32");
        assert_refused!(file.load(gpu, "tiny"), File, "F8_E4M3");
        assert_refused!(file.load(gpu, "absent"), File, "absent");
    }

    #[test]
    fn a_header_stops_where_the_formats_own_reader_does() {
        let path = super::file(&[&100_000_001u64.to_le_bytes(), b"{}"]);
        std::fs::File::options().write(true).open(&path).unwrap().set_len(100_000_009).unwrap();
        assert_refused!(Safetensors::open(&path), File, "claims 100000001 bytes", "allows 100000000");
    }

    #[test]
    fn a_damaged_byte_gives_a_tensor_or_an_error_about_the_file() {
        let header = r#"{"x":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]}}"#;
        let whole = std::fs::read(weights(header, &[0; 4])).unwrap();
        for (at, byte) in (0..whole.len()).flat_map(|at| [0, b'9', b'[', 0xff].map(|byte| (at, byte))) {
            let path = super::file(&[&whole[..at], &[byte], &whole[at + 1..]]);
            match Safetensors::open(&path).and_then(|file| file.load(Profile::Native.gpu(), "x")) {
                Ok(tensor) => assert_eq!(tensor.shape(), [2, 1]),
                refused => assert_refused!(refused, File),
            }
        }
    }

    #[test]
    fn unusable_files_are_named_with_the_cause() {
        let petabyte =
            r#"{"x": {"dtype": "U8", "shape": [1125899906842624], "data_offsets": [0, 1125899906842624]}}"#;
        let cases = [
            weights(petabyte, &[0; 9]),
            super::file(&[&[0xff; 8], b"{}"]),
            super::file(&[b"version https://git-lfs"]),
            super::file(&[]),
        ];
        for path in cases {
            assert_refused!(Safetensors::open(&path), File, path.to_str().unwrap(), "truncated");
        }
    }
}
