//! GGUF files and their shards.

use std::path::Path;

use widetile::DType::{F16, F32, I16};
use widetile::WeightFormat::{Q6_K, Q8_0};
use widetile::interop::Gguf;
use widetile::{Error, half::f16};

use crate::support::devices::Profile;
use crate::support::{assert_refused, ggml, reals};

/// Puts a file together.
#[derive(Clone)]
pub struct Writer {
    version: u32,
    alignment: usize,
    keys: Vec<Vec<u8>>,
    /// Each tensor's entry in the header, less its offset, and its data.
    tensors: Vec<(Vec<u8>, Vec<u8>)>,
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn array(kind: u32, len: u64, items: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &len.to_le_bytes(), items].concat()
}

impl Writer {
    pub fn new() -> Self {
        Self { version: 3, alignment: 32, keys: Vec::new(), tensors: Vec::new() }
    }

    fn value(mut self, key: &str, kind: u32, bytes: &[u8]) -> Self {
        self.keys.push([&text(key), &kind.to_le_bytes()[..], bytes].concat());
        self
    }

    pub fn count(self, key: &str, value: usize) -> Self {
        self.value(key, 4, &(value as u32).to_le_bytes())
    }

    pub fn float(self, key: &str, value: f32) -> Self {
        self.value(key, 6, &value.to_le_bytes())
    }

    pub fn text(self, key: &str, value: &str) -> Self {
        self.value(key, 8, &text(value))
    }

    /// `shape` is in row-major order.
    pub fn tensor(mut self, name: &str, shape: &[usize], ggml_type: u32, data: &[u8]) -> Self {
        let lens = Vec::from_iter(shape.iter().rev().flat_map(|&len| (len as u64).to_le_bytes()));
        let entry =
            [&text(name), &(shape.len() as u32).to_le_bytes()[..], &lens, &ggml_type.to_le_bytes()].concat();
        self.tensors.push((entry, data.into()));
        self
    }

    /// With no padding at the end.
    fn bytes(&self) -> Vec<u8> {
        let counts = [self.tensors.len(), self.keys.len()].map(|count| (count as u64).to_le_bytes()).concat();
        let (mut file, mut data) =
            ([b"GGUF", &self.version.to_le_bytes()[..], &counts, &self.keys.concat()].concat(), vec![]);
        for (entry, own) in &self.tensors {
            data.resize(data.len().next_multiple_of(self.alignment), 0);
            file.extend([entry, &(data.len() as u64).to_le_bytes()[..]].concat());
            data.extend(own);
        }
        if !self.tensors.is_empty() {
            file.resize(file.len().next_multiple_of(self.alignment), 0);
        }
        [file, data].concat()
    }

    pub fn open(&self) -> widetile::Result<Gguf> {
        open(&self.bytes())
    }
}

fn open(bytes: &[u8]) -> widetile::Result<Gguf> {
    Gguf::open(super::file(&[bytes]))
}

fn one_block() -> Vec<u8> {
    [&f16::from_f32(0.5).to_le_bytes()[..], &[3; 32]].concat()
}

/// A file with each kind of value and of tensor.
fn sampler(start: Writer) -> Writer {
    let nested = [array(0, 1, &[7]), array(0, 2, &[8, 9])].concat();
    start
        .text("name", "t\u{e9}st")
        .value("small", 1, &[0xff])
        .value("large", 10, &u64::MAX.to_le_bytes())
        .float("eps", 0.25)
        .value("flag", 7, &[1])
        .value("tokens", 9, &array(8, 2, &[text("a"), text("")].concat()))
        .value("nested", 9, &array(9, 2, &nested))
        .tensor("block", &[32], 8, &one_block())
        .tensor("half", &[2, 1], 1, &[0, 0x3e, 0, 0xc0])
        .tensor("short", &[], 25, &(-5i16).to_le_bytes())
        .tensor("double", &[1], 28, &2.5f64.to_le_bytes())
}

#[test]
fn tensors_and_metadata_load_at_any_version_and_alignment() {
    let gpu = Profile::Native.gpu();
    for (version, alignment) in [(3, 32), (2, 8), (3, 24), (3, 4096)] {
        let start = Writer { version, alignment, ..Writer::new() };
        let file = sampler(if alignment == 32 { start } else { start.count("general.alignment", alignment) })
            .open()
            .unwrap();
        assert_eq!(file.names(), ["block", "half", "short", "double"]);
        let load = |name| file.load(gpu, name).map(|t| (t.dtype(), t.shape().to_vec(), reals(&t))).unwrap();
        assert_eq!(load("half"), (F16, vec![2, 1], vec![1.5, -2.0]));
        assert_eq!(load("short"), (I16, vec![], vec![-5.0]));
        assert_eq!(reals(&file.load_as_f32(gpu, "double").unwrap()), [2.5]);
        assert_eq!(reals(&file.load_as_f32(gpu, "block").unwrap()), [1.5; 32]);
        assert_eq!(reals(&file.load_weights(gpu, "half").unwrap().to_tensor(F32).unwrap()), [1.5, -2.0]);
        assert_eq!(file.shape("half").unwrap(), [2, 1]);
    }

    let file = sampler(Writer::new()).open().unwrap();
    assert_eq!(file.keys(), ["eps", "flag", "large", "name", "nested", "small", "tokens"]);
    assert_eq!(file.metadata::<String>("name").unwrap(), "t\u{e9}st");
    assert_eq!((file.metadata::<i64>("small").unwrap(), file.metadata::<f32>("small").unwrap()), (-1, -1.0));
    assert_eq!(
        (file.metadata::<u64>("large").unwrap(), file.metadata::<f64>("eps").unwrap()),
        (u64::MAX, 0.25)
    );
    assert!(file.metadata_or("flag", false).unwrap() && file.metadata_or("absent", true).unwrap());
    assert_eq!(file.metadata::<Vec<String>>("tokens").unwrap(), ["a", ""]);
    assert_eq!(file.metadata::<Vec<Vec<u32>>>("nested").unwrap(), [vec![7], vec![8, 9]]);
    assert_refused!(file.metadata::<usize>("small"), File, "the i8 -1", "usize");
    assert_refused!(file.metadata_or("eps", 0), File, "f32", "i32");
    assert_refused!(file.metadata::<Vec<f32>>("tokens"), File, "an array of string", "Vec<f32>");
    assert_refused!(file.metadata::<u8>("absent"), File, "absent", "keys()");
    assert_refused!(file.load(gpu, "block"), File, "Q8_0", "load_weights");
    assert_refused!(file.load(gpu, "double"), File, "load_as_f32");
    assert_refused!(file.load_weights(gpu, "short"), File, "integers");
    assert_refused!(file.shape("absent"), File, "absent", "names()");
}

#[test]
fn a_tensor_of_many_chunks_streams_with_its_leading_axes_as_rows() {
    let bytes = ggml::random(&mut fastrand::Rng::with_seed(0), Q6_K, 7 * 33 * 512);
    let (file, gpu) =
        (Writer::new().tensor("w", &[7, 33, 512], 14, &bytes).open().unwrap(), Profile::Lowered.gpu());
    assert_eq!(file.load_weights(gpu, "w").unwrap().shape(), [231, 512]);
    let decoded = file.load_as_f32(gpu, "w").unwrap();
    assert_eq!(
        (decoded.shape(), decoded.to_vec::<f32>().unwrap()),
        (&[7, 33, 512][..], ggml::decode(Q6_K, &bytes))
    );
}

#[test]
fn the_last_tensor_may_be_padded_and_no_more() {
    let bytes = Writer::new().tensor("w", &[1, 32], 8, &one_block()).bytes();
    for padding in [0, 30] {
        let weights =
            open(&[&bytes[..], &vec![0; padding]].concat()).unwrap().load_weights(Profile::Native.gpu(), "w");
        assert_eq!(reals(&weights.unwrap().to_tensor(F32).unwrap()), [1.5; 32]);
    }
    assert_refused!(open(&[&bytes[..], &[0; 31]].concat()), File, "longer");
    let floats = Writer::new().tensor("w", &[10_000], 0, &super::many_floats()).bytes();
    for damaged in super::lengthened(&super::file(&[&floats])) {
        assert_refused!(Gguf::open(&damaged), File, "line ends", "download");
    }
}

fn write_shards(folder: &Path, count: usize) -> Vec<std::path::PathBuf> {
    let write = |index: usize| {
        let split = Writer::new().value("split.no", 2, &(index as u16).to_le_bytes());
        let split = split
            .value("split.count", 2, &(count as u16).to_le_bytes())
            .count("split.tensors.count", count - 1);
        let shard = match index {
            0 => split.text("name", "model"),
            _ => split.tensor(&index.to_string(), &[1], 0, &(index as f32).to_le_bytes()),
        };
        let path = folder.join(format!("a-b-{:05}-of-{count:05}.gguf", index + 1));
        std::fs::write(&path, shard.bytes()).map(|()| path).unwrap()
    };
    (0..count).map(write).collect()
}

#[test]
fn any_shard_opens_them_all() {
    let (folder, gpu) = (tempfile::tempdir().unwrap(), Profile::Native.gpu());
    let many = Gguf::open(&write_shards(folder.path(), 40)[17]).unwrap();
    assert_eq!(reals(&many.load(gpu, "39").unwrap()), [39.0]);

    let paths = write_shards(folder.path(), 3);
    for path in &paths {
        let file = Gguf::open(path).unwrap();
        assert_eq!(
            (file.names(), file.metadata::<String>("name").unwrap()),
            (vec!["1".into(), "2".into()], "model".into())
        );
        assert_eq!(reals(&file.load(gpu, "2").unwrap()), [2.0]);
    }
    let renamed = folder.path().join("model.gguf");
    std::fs::rename(&paths[2], &renamed).unwrap();
    assert_refused!(Gguf::open(&paths[0]), File, "a-b-00003-of-00003.gguf", "missing");
    assert_refused!(Gguf::open(&renamed), File, "3 shards", "-00003-of-00003.gguf");
    std::fs::copy(&paths[1], &paths[2]).unwrap();
    assert_refused!(Gguf::open(&paths[0]), File, "not shard 3");
}

#[test]
fn each_kind_of_bad_file_is_named() {
    let good = sampler(Writer::new()).bytes();
    let with = |at: usize, bytes: &[u8]| open(&[&good[..at], bytes, &good[at + bytes.len()..]].concat());
    for len in 0..good.len() {
        assert_refused!(open(&good[..len]), File, "truncated");
    }
    assert_refused!(open(super::LFS_POINTER), File, "Git LFS");
    assert_refused!(with(4, &3u32.to_be_bytes()), File, "big-endian");
    assert_refused!(with(4, &[1]), File, "version 1");
    assert_refused!(with(0, b"tjgg"), File, "before GGUF");
    assert_refused!(with(8, &[0xff; 8]), File, "claims", "tensors");
    assert_refused!(with(16, &(1u64 << 40).to_le_bytes()), File, "claims", "metadata keys");
    assert_refused!(with(24, &(1u64 << 40).to_le_bytes()), File, "claims a name");
    assert_refused!(Gguf::open(std::env::temp_dir()), File, "folder");
    assert_refused!(Writer::new().count("general.alignment", 0).open(), File, "alignment");
    assert_refused!(Writer::new().count("a", 0).count("a", 1).open(), File, "twice");
    assert_refused!(
        Writer::new().tensor("w", &[], 0, &[0; 4]).tensor("w", &[], 0, &[0; 4]).open(),
        File,
        "two tensors"
    );
    assert_refused!(
        Writer::new().tensor("w", &[2, 16], 8, &one_block()).open(),
        File,
        "\"w\"",
        "whole blocks"
    );
    assert_refused!(Writer::new().tensor("w", &[1 << 40, 1 << 40], 0, &[]).open(), File, "too large");
    let deep = (0..100_000).fold(Vec::new(), |mut bytes, _| {
        bytes.extend(array(9, 1, &[]));
        bytes
    });
    assert_refused!(Writer::new().value("a", 9, &deep).open(), File, "nest");

    let lacking =
        Writer::new().tensor("a", &[32], 8, &one_block()).tensor("b", &[256], 16, &[0; 66]).open().unwrap();
    assert_refused!(lacking.load_weights(Profile::Native.gpu(), "b"), File, "IQ2_XXS", "Q4_K");
    assert_refused!(lacking.load_as_f32(Profile::Native.gpu(), "b"), File, "IQ2_XXS");
    assert_eq!(
        format!("{:?}", lacking.load_weights(Profile::Native.gpu(), "a").unwrap()),
        format!("Weights({Q8_0}, shape [1, 32])")
    );
}

/// Each claim fits the file, which is sparse, so only the bound on a header can refuse it.
#[test]
fn a_length_that_a_huge_file_could_hold_is_still_refused() {
    let huge = 1u64 << 31;
    for (kind, bytes) in
        [(8, huge.to_le_bytes().to_vec()), (9, array(8, huge / 8, &[])), (9, array(0, huge, &[]))]
    {
        let path = super::file(&[&Writer::new().value("a", kind, &bytes).bytes()]);
        std::fs::File::options().write(true).open(&path).and_then(|file| file.set_len(2 * huge)).unwrap();
        assert_refused!(Gguf::open(&path), File, "claims", "past");
    }
}

#[test]
fn damaged_files_give_an_error_or_load_and_never_panic() {
    let (gpu, mut rng) = (Profile::Native.gpu(), fastrand::Rng::with_seed(0));
    let good =
        sampler(Writer::new().count("general.alignment", 32).count("split.count", 1).count("split.no", 0))
            .bytes();
    let rounds = std::env::var("WIDETILE_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (path, mut opened) = (super::file(&[]), 0);
    for _ in 0..4000 * rounds {
        let mut bytes = good.clone();
        for _ in 0..rng.usize(1..4) {
            let (at, shift) = (rng.usize(..bytes.len() - 8), rng.u32(..64));
            match rng.u32(..6) {
                0 => bytes[at..at + 8].copy_from_slice(&(u64::MAX >> shift).to_le_bytes()),
                1 => bytes[at..at + 8].copy_from_slice(&(1u64 << shift).to_le_bytes()),
                2 => bytes.insert(at, rng.u8(..)),
                3 => bytes[at] = rng.u8(..42),
                _ => bytes[at] ^= 1 << (shift % 8),
            }
        }
        std::fs::write(&path, &bytes).unwrap();
        let is_about_the_file =
            |outcome: widetile::Result<()>| matches!(outcome, Ok(()) | Err(Error::File { .. }));
        let read_all = Gguf::open(&path).map(|file| {
            opened += 1;
            for key in file.keys() {
                assert!(is_about_the_file(file.metadata::<Vec<Vec<f64>>>(&key).map(drop)));
                assert!(is_about_the_file(file.metadata::<Vec<String>>(&key).map(drop)));
            }
            for name in file.names() {
                assert!(is_about_the_file(file.load(gpu, &name).map(drop)), "{bytes:?}");
                assert!(is_about_the_file(file.load_weights(gpu, &name).map(drop)), "{bytes:?}");
            }
        });
        assert!(is_about_the_file(read_all), "{bytes:?}");
    }
    assert!((200 * rounds..3000 * rounds).contains(&opened), "{opened}");
}
