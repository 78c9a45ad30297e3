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

#[cfg(any(feature = "npy", feature = "safetensors"))]
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:248dfc\nsize 548105171\n";

/// 10,000 floats, some of whose bytes are line feeds.
#[cfg(any(feature = "npy", feature = "safetensors"))]
fn many_floats() -> Vec<u8> {
    (0..10_000).flat_map(|index| (index as f32).sin().to_le_bytes()).collect()
}

/// The file as a program that takes it for text leaves it, and as a download does that starts again at its end.
#[cfg(any(feature = "npy", feature = "safetensors"))]
fn lengthened(path: &std::path::Path) -> [tempfile::TempPath; 2] {
    let bytes = std::fs::read(path).unwrap();
    let lines = Vec::from_iter(bytes.split(|&byte| byte == b'\n'));
    [file(&[&lines.join(&b"\r\n"[..])]), file(&[&bytes[..bytes.len() / 2], &bytes])]
}

#[cfg(feature = "npy")]
mod npy {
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
            assert_refused!(
                Tensor::load_npy(Profile::Native.gpu(), &path),
                File,
                path.to_str().unwrap(),
                cause
            );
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
        assert_eq!(
            as_bf16(npy(1, "'<f4'", "False", "()", &257f32.to_le_bytes())).unwrap(),
            (BF16, vec![256.0])
        );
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
        assert_refused!(file.load(gpu, "tiny"), File, "F8_E4M3", "load_as_f32");
        assert_refused!(file.load(gpu, "absent"), File, "absent");
    }

    #[test]
    fn every_fp8_becomes_its_value() {
        for (dtype, fraction_bits, bias) in [("F8_E4M3", 3, 7), ("F8_E5M2", 2, 15)] {
            let value = |bits: u8| {
                let exponent = i32::from((bits & 127) >> fraction_bits);
                let fraction = (f64::from(bits & 127) / f64::from(1 << fraction_bits)).fract();
                let magnitude = match (dtype, bits & 127) {
                    ("F8_E5M2", 124) => f64::INFINITY,
                    ("F8_E5M2", 125..) | (_, 127) => f64::NAN,
                    _ if exponent == 0 => fraction * 2f64.powi(1 - bias),
                    _ => (1.0 + fraction) * 2f64.powi(exponent - bias),
                };
                (if bits < 128 { magnitude } else { -magnitude }) as f32
            };
            // Enough for several chunks.
            let bytes = Vec::from_iter((0..=255).cycle().take(70_000));
            let header =
                format!(r#"{{"x": {{"dtype": "{dtype}", "shape": [70000], "data_offsets": [0, 70000]}}}}"#);
            let file = Safetensors::open(weights(&header, &bytes)).unwrap();
            let loaded = file.load_as_f32(Profile::Lowered.gpu(), "x").unwrap().to_vec::<f32>().unwrap();
            assert_eq!(loaded.len(), bytes.len());
            for (found, bits) in loaded.into_iter().zip(bytes) {
                assert_eq!(format!("{found:?}"), format!("{:?}", value(bits)), "{dtype} {bits:#x}");
            }
        }
    }

    #[test]
    fn a_file_that_has_grown_is_refused() {
        let header = r#"{"w": {"dtype": "F32", "shape": [10000], "data_offsets": [0, 40000]}}"#;
        for damaged in super::lengthened(&weights(header, &super::many_floats())) {
            assert_refused!(Safetensors::open(&damaged), File, "longer", "line ends", "download");
        }
    }

    /// Writes a shard for each number, with that as its one tensor's name and value, and their index.
    fn write_shards(folder: &std::path::Path, count: u16) {
        let mut files = serde_json::Map::new();
        for number in 0..count {
            let header =
                format!(r#"{{"{number}": {{"dtype": "U16", "shape": [], "data_offsets": [0, 2]}}}}"#);
            std::fs::copy(
                weights(&header, &number.to_le_bytes()),
                folder.join(format!("{number}.safetensors")),
            )
            .unwrap();
            files.insert(number.to_string(), format!("{number}.safetensors").into());
        }
        std::fs::write(
            folder.join("model.safetensors.index.json"),
            serde_json::json!({"weight_map": files}).to_string(),
        )
        .unwrap();
    }

    #[test]
    fn a_folder_stands_for_its_one_model() {
        let folder = tempfile::tempdir().unwrap();
        let (inside, names) =
            (|name: &str| folder.path().join(name), || Safetensors::open(&folder).map(|model| model.names()));
        assert_refused!(names(), File, "no .safetensors file");
        write_shards(folder.path(), 2);
        std::fs::write(inside("config.json"), "{}")
            .and(std::fs::write(inside("._0.safetensors"), ""))
            .unwrap();
        assert_eq!(names().unwrap(), ["0", "1"]);
        std::fs::copy(inside("0.safetensors"), inside("other.safetensors")).unwrap();
        assert_refused!(names(), File, "several models", "index.json", "other.safetensors");
        for name in ["other.safetensors", "model.safetensors.index.json", "0.safetensors"] {
            std::fs::remove_file(inside(name)).unwrap();
        }
        assert_eq!(names().unwrap(), ["1"]);
        assert_refused!(
            Safetensors::open(super::file(&[b"GGUF\x03\0\0\0", &[0; 40]])),
            File,
            "but a GGUF file"
        );
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_model_of_many_shards_holds_few_open() {
        let (gpu, folder) = (Profile::Native.gpu(), tempfile::tempdir().unwrap());
        write_shards(folder.path(), 1100);
        let model = Safetensors::open(&folder).unwrap();
        let open = std::fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|handle| handle.ok()?.path().read_link().ok());
        assert!(open.filter(|path| path.starts_with(&folder)).count() < 100);
        assert_eq!(["0", "999"].map(|name| model.load(gpu, name).unwrap().item::<u16>().unwrap()), [0, 999]);
        std::fs::copy(folder.path().join("1.safetensors"), folder.path().join("999.safetensors")).unwrap();
        assert_refused!(model.load(gpu, "999"), File, "999.safetensors", "changed");
    }

    #[test]
    fn shards_load_through_their_index() {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("model");
        std::fs::create_dir_all(folder.join("more")).unwrap();
        let header = r#"{"a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
            "b": {"dtype": "U8", "shape": [], "data_offsets": [1, 2]}}"#;
        for (file, data) in [("one", [1, 2]), ("more/two", [3, 4]), ("../outside", [5, 6])] {
            std::fs::copy(weights(header, &data), folder.join(file)).unwrap();
        }
        let open = |text: &str| {
            std::fs::write(folder.join("model.safetensors.index.json"), text).unwrap();
            Safetensors::open(folder.join("model.safetensors.index.json"))
        };
        let with_b_in = |file: &str| serde_json::json!({"weight_map": {"a": "one", "b": file}}).to_string();
        for text in [with_b_in("more/two"), format!("\u{feff}{}\r\n", with_b_in("./more/two"))] {
            let model = open(&text).unwrap();
            let load = |name: &String| model.load(Profile::Native.gpu(), name).unwrap().item::<u8>().unwrap();
            assert_eq!(model.names(), ["b", "a"]);
            assert_eq!(Vec::from_iter(model.names().iter().map(load)), [4, 1]);
        }
        for file in ["../outside", "more/../../outside", outer.path().join("outside").to_str().unwrap()] {
            assert_refused!(open(&with_b_in(file)), File, "index.json", "outside its folder");
        }
        assert_refused!(open(&with_b_in("three")), File, "three");
        assert_refused!(open(r#"{"weight_map": {"c": "one"}}"#), File, r#""c" in "one""#);
        assert_refused!(open(r#"{"n_layer": 12}"#), File, "weight_map");
        assert_refused!(open(r#"{"weight_map": {"a": "#), File, "truncated");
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
        let cases = [weights(petabyte, &[0; 9]), super::file(&[&[0xff; 8], b"{}"]), super::file(&[])];
        for path in cases {
            assert_refused!(Safetensors::open(&path), File, path.to_str().unwrap(), "truncated");
        }
        let pointer = super::file(&[super::LFS_POINTER]);
        assert_refused!(Safetensors::open(&pointer), File, "but a Git LFS pointer", "git lfs pull");
    }
}
