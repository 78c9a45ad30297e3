pub(super) fn note_source(_: &super::Variant, _: &[(&str, u32)]) {}
