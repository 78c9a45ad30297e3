//! Other programs' files. They are put together from their formats' descriptions, and not by the crates that read them.

#[cfg(feature = "gguf")]
pub mod gguf;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "safetensors")]
mod safetensors;

fn file(parts: &[&[u8]]) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, parts.concat()).unwrap();
    path
}

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:248dfc\nsize 548105171\n";

/// 10,000 floats, some of whose bytes are line feeds.
fn many_floats() -> Vec<u8> {
    (0..10_000).flat_map(|index| (index as f32).sin().to_le_bytes()).collect()
}

/// The file as a program that takes it for text leaves it, and as a download does that starts again at its end.
fn lengthened(path: &std::path::Path) -> [tempfile::TempPath; 2] {
    let bytes = std::fs::read(path).unwrap();
    let lines = Vec::from_iter(bytes.split(|&byte| byte == b'\n'));
    [file(&[&lines.join(&b"\r\n"[..])]), file(&[&bytes[..bytes.len() / 2], &bytes])]
}
