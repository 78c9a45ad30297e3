//! Safetensors files, their shards and their folders.

use widetile::DType::*;
use widetile::interop::Safetensors;

use crate::support::devices::Profile;
use crate::support::numbers::DTYPES;
use crate::support::{assert_refused, counting, reals, tensor};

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
        let header = format!(r#"{{"{number}": {{"dtype": "U16", "shape": [], "data_offsets": [0, 2]}}}}"#);
        std::fs::copy(weights(&header, &number.to_le_bytes()), folder.join(format!("{number}.safetensors")))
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
    std::fs::write(inside("config.json"), "{}").and(std::fs::write(inside("._0.safetensors"), "")).unwrap();
    assert_eq!(names().unwrap(), ["0", "1"]);
    std::fs::copy(inside("0.safetensors"), inside("other.safetensors")).unwrap();
    assert_refused!(names(), File, "several models", "index.json", "other.safetensors");
    for name in ["other.safetensors", "model.safetensors.index.json", "0.safetensors"] {
        std::fs::remove_file(inside(name)).unwrap();
    }
    assert_eq!(names().unwrap(), ["1"]);
    assert_refused!(Safetensors::open(super::file(&[b"GGUF\x03\0\0\0", &[0; 40]])), File, "but a GGUF file");
}

#[test]
#[cfg(target_os = "linux")]
fn a_model_of_many_shards_holds_few_open() {
    let (gpu, folder) = (Profile::Native.gpu(), tempfile::tempdir().unwrap());
    write_shards(folder.path(), 1100);
    let model = Safetensors::open(&folder).unwrap();
    let open =
        std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|handle| handle.ok()?.path().read_link().ok());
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

#[test]
fn scales_and_fp4_become_their_values() {
    let header = r#"{"scales": {"dtype": "F8_E8M0", "shape": [5], "data_offsets": [0, 5]},
        "codes": {"dtype": "F4", "shape": [5000, 16], "data_offsets": [5, 40005]}}"#;
    let codes = [0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe].repeat(5000);
    let file = Safetensors::open(weights(header, &[&[0, 1, 127, 254, 255], &codes[..]].concat())).unwrap();
    let load = |name| file.load_as_f32(Profile::Lowered.gpu(), name).unwrap();
    let scales = reals(&load("scales"));
    assert!(scales[..4] == [-127, -126, 0, 127].map(|power| 2f64.powi(power)) && scales[4].is_nan());
    let magnitudes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];
    assert_eq!(reals(&load("codes")), [magnitudes, magnitudes.map(|value| -value)].concat().repeat(5000));
    assert_eq!(file.shape("codes").unwrap(), [5000, 16]);
    assert_refused!(file.load(Profile::Native.gpu(), "codes"), File, "F4", "load_as_f32");
}

#[test]
fn every_dtype_and_view_is_saved_as_the_format_describes() {
    let (gpu, folder) = (Profile::Lowered.gpu(), tempfile::tempdir().unwrap());
    let (path, source) = (folder.path().join("model.safetensors"), counting(gpu, &[3, 9001]));
    let mut tensors =
        Vec::from_iter(DTYPES.map(|dtype| (dtype.to_string(), source.cast(dtype).unwrap().t().unwrap())));
    tensors.extend([("\"0-d\"\n".into(), counting(gpu, &[])), ("empty".into(), counting(gpu, &[2, 0]))]);
    Safetensors::save(&path, tensors.iter().map(|(name, tensor)| (name, tensor))).unwrap();

    let bytes = std::fs::read(&path).unwrap();
    let data = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
    let (header, file) = (
        serde_json::from_slice::<serde_json::Value>(&bytes[8..data]).unwrap(),
        Safetensors::open(&path).unwrap(),
    );
    for (name, tensor) in &tensors {
        let [start, end] =
            [0, 1].map(|side| data + header[name]["data_offsets"][side].as_u64().unwrap() as usize);
        assert_eq!(header[name]["dtype"], tensor.dtype().to_string().to_uppercase());
        assert_eq!((start % tensor.dtype().size(), file.shape(name).unwrap()), (0, tensor.shape()));
        assert!(
            bytes[start..end] == tensor.to_bytes().unwrap()
                && reals(&file.load(gpu, name).unwrap()) == reals(tensor)
        );
    }
}

#[test]
fn a_refused_or_failed_save_leaves_the_old_file() {
    let (gpu, folder) = (Profile::Native.in_turn(), tempfile::tempdir().unwrap());
    let (path, x) = (folder.path().join("model.safetensors"), counting(&gpu, &[3]));
    Safetensors::save(&path, [("x", &x)]).unwrap();
    let old = std::fs::read(&path).unwrap();
    assert_refused!(Safetensors::save(&path, [("a", &x), ("a", &x)]), File, "\"a\"", "two tensors");
    assert_refused!(Safetensors::save(&path, [("__metadata__", &x)]), File, "__metadata__");
    assert_refused!(
        Safetensors::save(&path, [("a", &x.broadcast_to(&[1 << 50, 3]).unwrap())]),
        File,
        "refused"
    );
    assert_refused!(gpu.record(|| Safetensors::save(&path, [("a", &x)])), InRecord);
    let spoiled = x.take(0, &tensor(&gpu, &[9], &[1], I32)).unwrap();
    assert_refused!(Safetensors::save(&path, [("a", &x), ("b", &spoiled)]), Index);
    assert_eq!((std::fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()), (old, 1));
}
