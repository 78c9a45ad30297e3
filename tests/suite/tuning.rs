//! Tuning, as a program uses it.

use approx::assert_abs_diff_eq;
use widetile::ops::Matmul;
use widetile::{DType, Error, Gpu, Tensor, Tuning};

use crate::support::devices::Profile;

const STORED: &str = include_str!("../../src/probe/tuning/version_1.txt");

fn cause(text: &str) -> String {
    match text.parse::<Tuning>() {
        Err(Error::Tuning { cause, .. }) => cause,
        other => panic!("{other:?}, from {text}"),
    }
}

/// Deep enough to be split along K, by as many parts as the cores call for.
fn deep_product(gpu: &Gpu) -> Matmul {
    let [a, b] = [[40, 3001], [3001, 24]].map(|shape| Tensor::normal(gpu, &shape, 1, DType::F32).unwrap());
    Matmul::new(&a, &b)
}

#[test]
fn a_measured_tuning_applies_only_when_set_and_gives_the_same_bits_through_its_text() {
    let [gpu, other] = [(); 2].map(|()| Profile::Native.open());
    let plan = || deep_product(&gpu).explain().unwrap().to_string();
    let (row, untuned) = (Tensor::from_slice(&gpu, &[5], &[1]).unwrap(), plan());
    drop(row.take(0, &row).unwrap());
    let tuning = gpu.tune().unwrap();
    assert_eq!(plan(), untuned);
    assert!(matches!(gpu.sync(), Err(Error::Index { index: 5, .. })), "it took the caller's failure");

    let text = tuning.to_string();
    assert!(
        text.contains(&gpu.adapter_info().name) && text.contains("\nregisters ") && text.len() < 2000,
        "{text}"
    );
    gpu.set_tuning(&tuning).unwrap();
    other.set_tuning(&text.parse().unwrap()).unwrap();
    let [found, again] = [&gpu, &other].map(|gpu| deep_product(gpu).run().unwrap().to_vec::<f32>().unwrap());
    assert!(found == again);
    let values = Tensor::normal(&gpu, &[40 * 3001], 1, DType::F32).unwrap().to_vec::<f32>().unwrap();
    for (index, &found) in found.iter().enumerate() {
        let term =
            |k: usize| f64::from(values[index / 24 * 3001 + k]) * f64::from(values[k * 24 + index % 24]);
        assert_abs_diff_eq!(f64::from(found), (0..3001).map(term).sum(), epsilon = 2e-3);
    }
}

#[test]
fn a_budget_too_small_for_tuning_is_an_error() {
    let gpu = Profile::Plain.open();
    gpu.set_memory_budget(1000);
    assert!(matches!(gpu.tune(), Err(Error::OutOfMemory { op: "tune", .. })));
}

#[test]
fn each_format_is_read_whole_however_it_was_saved() {
    for stored in [STORED, include_str!("../../src/probe/tuning/version_2.txt")] {
        let tuning: Tuning = stored.parse().unwrap();
        assert_eq!(tuning.to_string(), stored.split_once('\n').unwrap().1);
        let saved = [
            format!("\u{feff}{}", stored.replace('\n', "\r\n")),
            stored.replace('\n', "\r"),
            format!("\n\n{}# from my Mac", stored.replace('\n', "  \n\n    ")),
            stored.replace("\nadapter", " # my laptop\nadapter").replace("\nmemory", "#all of them\nmemory"),
            stored.trim_end().replace(' ', "\u{a0}\t"),
        ];
        for text in saved {
            assert_eq!(text.parse::<Tuning>().unwrap(), tuning);
        }
    }
}

#[test]
fn damaged_text_is_refused_by_its_cause() {
    let text = STORED.split_once('\n').unwrap().1.trim_end();
    for (at, byte) in text.bytes().enumerate() {
        let (before, after) = (&text[..at], &text[at + 1..]);
        for damaged in
            [before.into(), format!("{before}{after}"), format!("{before}{}{after}", (byte ^ 1) as char)]
        {
            assert!(!cause(&damaged).is_empty());
        }
    }
    assert!(cause("").contains("not a tuning") && cause("{\"cores\": 8}").contains("not a tuning"));
    assert!(cause(&text.replace("tuning 1", "tuning 3")).contains("format is 3"));
    assert!(!cause(&text.replace("tuning 1", "tuning 1 of mine")).contains("update"));
    assert!(cause(&text.replace("cores 8", "cores 9")).contains("checksum does not match"));
    assert!(cause(&text[..200]).contains("last line"));
}

#[test]
fn another_adapters_tuning_changes_nothing() {
    let gpu = Profile::Native.gpu();
    let plan = || deep_product(gpu).explain().unwrap().to_string();
    let before = plan();
    let error = gpu.set_tuning(&STORED.parse().unwrap()).unwrap_err();
    assert!(
        matches!(&error, Error::Tuning { op: "set_tuning", cause, .. } if cause.contains("Imaginary M1 on metal"))
    );
    assert_eq!(plan(), before);
}
