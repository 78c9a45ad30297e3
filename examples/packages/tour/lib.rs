//! Empty. `cargo package` packs every default member, and refuses one that has no target in its own folder.
