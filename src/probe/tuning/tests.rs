use std::time::{Duration, Instant};

use super::candidates::{Candidate, candidates};
use super::measure::{keep_one_of_each_size, verified};
use super::stopwatch::Stopwatch;
use super::{Tuning, fit, text};
use crate::device::speeds::{DISCRETE, INTEGRATED, Rate, Row, SOFTWARE, Speeds, Tile};
use crate::ops::Matmul;
use crate::ops::matmul::Unit;
use crate::{DType, Error, Gpu, Tensor};

fn right_ones(gpu: &Gpu, candidates: &[Candidate]) -> Vec<Candidate> {
    gpu.self_tests().unwrap();
    verified(&Stopwatch::new(gpu, "test"), candidates, Instant::now() + Duration::from_secs(3600)).unwrap()
}

#[test]
fn a_tile_that_is_wrong_or_does_not_build_is_left_out() {
    // The kernel arranges threads in patches eight across: twelve leave columns out, and four make no patch.
    let [right, wrong, unbuilt] = [32, 48, 16]
        .map(|n| Candidate { unit: Unit::Registers, tile: Tile::new([32, n, 8], [4, 4], [1, 1]) });
    assert_eq!(right_ones(&Gpu::for_test(), &[wrong, right, unbuilt]), [right]);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "lavapipe takes minutes to build them"]
    fn every_candidate_is_right() {
        let gpu = Gpu::for_test();
        let all = candidates(&gpu.engine.profile());
        assert_eq!(right_ones(&gpu, &all), all);
    }
}

/// The time of `groups` workgroups on a core that holds `resident`: 100 for a wave of one, and `further` for each other.
fn simulated(groups: u64, resident: u64, further: f64) -> f64 {
    let wave = |held: u64| if held == 0 { 0.0 } else { 100.0 + further * (held - 1) as f64 };
    (groups / resident) as f64 * wave(resident) + wave(groups % resident)
}

#[test]
fn cores_are_counted_through_noise_and_overlap() {
    let mut random = fastrand::Rng::with_seed(1);
    for cores in [1, 2, 7, 10, 38, 80, 132, 304] {
        for (resident, further) in [(1, 0.0), (2, 95.0), (3, 40.0)] {
            let time =
                |groups: u64| Ok(simulated(groups.div_ceil(cores), resident, further) + 5.0 * random.f64());
            assert_eq!(u64::from(fit::count_cores(time).unwrap()), cores, "{resident}, {further}");
        }
    }
}

#[test]
fn a_tiles_speed_is_found_from_its_times() {
    // 10 terms of setup and 990 more, on 100 x 100, take 100 µs alone.
    let tile = Tile::new([100, 100, 10], [10, 10], [1, 1]);
    assert_eq!(fit::setup([(90, 10e3), (990, 100e3)]), 10);
    for (resident, further, busy) in [(1, 0.0, 100), (2, 25.0, 160), (3, 50.0, 150), (6, 10.0, 400)] {
        let times = std::array::from_fn(|index| 1e3 * simulated(index as u64 + 1, resident, further));
        let row = fit::row(tile, 10, 990, &times);
        assert_eq!((u64::from(row.resident), row.rates), (resident, [busy, 100].map(Rate::whole)));
        // A software adapter is a thousand times slower.
        let slow = fit::row(tile, 10, 990, &times.map(|time| 1e3 * time));
        assert_eq!(slow.rates.map(Rate::get), [f64::from(busy) / 1e3, 0.1]);
    }
}

#[test]
fn waves_are_told_apart_in_measured_times() {
    // From an H200, whose cores hold as many as 48 KiB has room for. The first few read from its cache.
    let measured = [
        (2, [712, 1238, 2151, 2173, 3078, 3041, 3949, 3985]),
        (2, [332, 601, 1237, 1273, 1747, 1777, 2203, 2292]),
        (2, [1971, 2100, 4029, 4046, 5697, 5822, 7610, 7509]),
        (3, [624, 989, 1396, 2426, 2607, 2614, 3780, 3787]),
        (1, [1607, 3417, 5166, 6676, 8225, 10426, 11441, 13023]),
    ];
    for (resident, times) in measured {
        let row = fit::row(DISCRETE.f16_matrices[0].tile, 0, 3072, &times.map(|time| f64::from(100 * time)));
        assert_eq!(row.resident, resident, "{times:?}");
    }
}

#[test]
fn a_tile_that_is_barely_faster_when_busy_gives_way_to_one_that_is_fast_alone() {
    let row = |size, subtile, rates: [u16; 2]| Row {
        tile: Tile::new(size, subtile, [1, 1]),
        resident: 2,
        rates: rates.map(Rate::whole),
        setup: 0,
    };
    let [busy, other, even] = [
        row([64, 64, 16], [8, 8], [144, 72]),
        row([32, 32, 16], [4, 4], [90, 40]),
        row([64, 64, 16], [8, 4], [140, 112]),
    ];
    let mut rows = vec![busy, other, even];
    keep_one_of_each_size(&mut rows);
    assert_eq!(rows, [other, even]);
}

#[test]
fn passes_are_as_long_as_the_speeds_allow() {
    let slow_memory = Speeds { memory: Rate::whole(400), ..DISCRETE.clone() };
    assert_eq!(
        [&DISCRETE, &slow_memory, &INTEGRATED, &SOFTWARE].map(Speeds::pass_cost),
        [36, 33, 31, 31].map(|n| 1 << n)
    );
}

#[test]
fn a_right_checksum_admits_no_other_tile_and_no_impossible_figure() {
    let whole = text::write("Any", &INTEGRATED);
    let edits = [
        ("64x64x16/8x4", "64x64x16/8x2"),
        ("registers 64", "f16-matrices 64"),
        ("/1/1 3 70", "/1/1 0 70"),
        (" 70 45", " 70 0"),
        ("cores 16", "cores 0"),
        ("cores 16", "cores 5000"),
        ("memory 160", "memory 0"),
        ("memory 160", "memory NaN"),
        ("memory 160", "memory inf"),
        (" 70 45", " 70 -0.5"),
        ("dispatch 6000\n", ""),
    ];
    for (from, to) in edits {
        let edited = whole.replacen(&format!("\n{from}"), &format!("\n{to}"), 1);
        let edited = if edited == whole { whole.replacen(from, to, 1) } else { edited };
        let mut lines = Vec::from_iter(edited.lines().map(String::from));
        lines.pop();
        lines.push(text::checksum_line(&lines));
        let cause = text::read(&lines.join("\n")).unwrap_err();
        assert!(cause.contains("out of range") || cause.contains("not a built-in tile"), "{to}: {cause}");
    }
}

#[test]
fn a_tuning_picks_the_tile_unless_the_device_lacks_room_for_it() {
    let gpu = Gpu::for_test_with(|profile| (profile.workgroup_bytes, profile.matrices) = (16 << 10, None));
    let square = Tensor::imagined(&gpu, &[512, 512], DType::F32, "test").unwrap();
    let plan_with = |speeds: Speeds| {
        gpu.set_tuning(&Tuning { adapter: gpu.adapter_name(), speeds: speeds.into() }).unwrap();
        Matmul::new(&square, &square).explain().unwrap().to_string()
    };
    let only = |row: usize| Speeds { registers: vec![DISCRETE.registers[row]].into(), ..SOFTWARE.clone() };
    assert!(plan_with(only(2)).contains("TILE_M=128 TILE_N=64"), "{}", plan_with(only(2)));
    assert_eq!(plan_with(only(0)), plan_with(Speeds { registers: Vec::new().into(), ..SOFTWARE.clone() }));
}

#[test]
fn a_tuning_is_refused_in_a_callback() {
    let gpu = Gpu::for_test();
    let tuning = Tuning { adapter: gpu.adapter_name(), speeds: SOFTWARE.clone().into() };
    let (inside, (sender, outcome)) = (gpu.clone(), std::sync::mpsc::channel());
    gpu.queue().on_submitted_work_done(move || sender.send(inside.set_tuning(&tuning)).unwrap());
    Tensor::ones(&gpu, &[1], DType::F32).unwrap().item::<f32>().unwrap();
    assert!(matches!(outcome.try_recv(), Ok(Err(Error::InCallback { op: "set_tuning" }))));
}

#[test]
fn other_ops_are_right_at_any_count_of_cores() {
    let gpu = Gpu::for_test();
    let values = Vec::from_iter((0..200_000).map(|index| index * 7919 % 1009));
    let x = Tensor::from_slice(&gpu, &values, &[200_000]).unwrap();
    let sums = Vec::from_iter(
        values.iter().scan(0, |sum, &value| Some(*sum + i64::from(value)).inspect(|&next| *sum = next)),
    );
    for cores in [1, text::MAX_CORES] {
        gpu.engine.set_speeds(Speeds { cores, ..SOFTWARE.clone() }.into());
        assert!(x.cumsum(0).unwrap().to_vec::<i64>().unwrap() == sums);
        assert_eq!(x.sum(0).unwrap().item::<i64>().unwrap(), sums[199_999]);
    }
}
