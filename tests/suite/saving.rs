//! Saving among links, owners and permissions.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use widetile::Tensor;

use crate::support::devices::Profile;
use crate::support::{assert_refused, counting, reals};

fn save(len: usize, path: &Path) -> widetile::Result<()> {
    counting(Profile::Native.gpu(), &[len]).save_npy(path)
}

fn load(path: &Path) -> Vec<f64> {
    reals(&Tensor::load_npy(Profile::Native.gpu(), path).unwrap())
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// `TMPDIR` may lie where only its owner can go.
fn reachable_folder() -> tempfile::TempDir {
    tempfile::tempdir_in("/tmp").unwrap()
}

/// Runs `work` without root's right to every file, and as the owner of `folder`.
fn as_user<T>(folder: &Path, work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    if folder.metadata().unwrap().uid() == 0 {
        const NOBODY: u32 = 65534;
        // SAFETY: it takes no pointer, and changes only whose permissions this thread has to files.
        let become_user = |user| unsafe { libc::setfsuid(user) };
        std::os::unix::fs::chown(folder, Some(NOBODY), None).unwrap();
        become_user(NOBODY);
        let outcome = work();
        become_user(0);
        return outcome;
    }
    assert_ne!(folder.metadata().unwrap().uid(), 0, "root may write anything");
    work()
}

#[test]
fn symbolic_links_are_followed_even_if_they_dangle() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second, end, looping] =
        ["first", "in/second", "end.npy", "loop"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("in")).unwrap();
    symlink("in/second", &first).and(symlink("../end.npy", &second)).and(symlink("loop", &looping)).unwrap();
    for len in [3, 2] {
        save(len, &first).unwrap();
        assert_eq!(load(&end), [0.0, 1.0, 2.0][..len]);
    }
    assert_refused!(save(2, &looping), File, "loop", "symbolic link");
    assert!(first.is_symlink() && second.is_symlink() && looping.is_symlink());
}

#[test]
#[cfg(target_os = "linux")]
fn a_link_to_a_file_with_no_name_does_not_count_as_dangling() {
    use std::os::fd::AsRawFd;
    let folder = tempfile::tempdir().unwrap();
    let unnamed = tempfile::tempfile_in(&folder).unwrap();
    assert_refused!(save(2, Path::new(&format!("/proc/self/fd/{}", unnamed.as_raw_fd()))), File);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_hard_link_keeps_the_old_contents() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["one.npy", "other.npy"].map(|name| folder.path().join(name));
    save(3, &path).unwrap();
    fs::hard_link(&path, &other).unwrap();
    save(2, &path).unwrap();
    assert_eq!([load(&path), load(&other)], [vec![0.0, 1.0], vec![0.0, 1.0, 2.0]]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn the_longest_name_leaves_room_for_its_temporary() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("€".repeat(85));
    save(2, &path).unwrap();
    assert_eq!(load(&path), [0.0, 1.0]);
}

/// Under root the file is another user's. Otherwise it is our own, and only its group may write it.
#[test]
fn a_file_that_only_others_may_write_is_refused() {
    let (folder, tensor) = (reachable_folder(), counting(Profile::Native.gpu(), &[2]));
    let path = folder.path().join("theirs.npy");
    fs::write(&path, "old").unwrap();
    set_mode(&path, if path.metadata().unwrap().uid() == 0 { 0o644 } else { 0o464 });
    assert_refused!(as_user(folder.path(), || tensor.save_npy(&path)), File, "theirs.npy", "denied");
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[test]
fn a_file_keeps_its_mode_and_as_far_as_it_may_its_owner() {
    let (folder, tensor) = (reachable_folder(), counting(Profile::Native.gpu(), &[2]));
    let path = folder.path().join("shared.npy");
    fs::write(&path, "old").unwrap();
    set_mode(&path, 0o666);
    let owner_and_mode = || path.metadata().map(|metadata| (metadata.uid(), metadata.mode())).unwrap();
    let (_, mode) = owner_and_mode();
    as_user(folder.path(), || tensor.save_npy(&path)).unwrap();
    let before = owner_and_mode();
    assert_eq!(before.1, mode);
    tensor.save_npy(&path).unwrap();
    assert_eq!((owner_and_mode(), load(&path)), (before, vec![0.0, 1.0]));
}

#[test]
fn a_read_only_folder_is_named_as_the_cause() {
    let (folder, tensor) = (reachable_folder(), counting(Profile::Native.gpu(), &[2]));
    let path = folder.path().join("new.npy");
    set_mode(folder.path(), 0o555);
    let error = as_user(folder.path(), || tensor.save_npy(&path)).unwrap_err();
    let cause = "no new file can be made in its folder: permission denied";
    assert_eq!(error.to_string(), format!("save_npy: {}: {cause}", path.display()));
}
