//! Philox4x32-10, from its paper.

pub fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let [first, second] = [0xd251_1f53 * u64::from(words[0]), 0xcd9e_8d57 * u64::from(words[2])];
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// The word of row-major element `index`.
pub fn word(seed: u64, index: u64) -> u32 {
    let counter = index / 4;
    philox([counter as u32, (counter >> 32) as u32, 0, 0], [seed as u32, (seed >> 32) as u32])
        [(index % 4) as usize]
}

pub fn uniform(seed: u64, index: u64, digits: u32) -> f64 {
    f64::from(word(seed, index) >> (32 - digits)) / f64::from(1 << digits)
}

/// Box and Muller's transform of two words. The first is rounded to f32, as on the device.
pub fn normal(seed: u64, index: u64) -> f64 {
    let [first, second] = [index & !1, index | 1].map(|index| word(seed, index));
    let radius = (-2.0 * (f64::from((first | 1) as f32) / 2f64.powi(32)).ln()).sqrt();
    let angle = std::f64::consts::TAU * f64::from(second) / 2f64.powi(32);
    radius * if index.is_multiple_of(2) { angle.cos() } else { angle.sin() }
}
