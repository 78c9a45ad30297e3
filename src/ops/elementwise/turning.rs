//! The kernels for inputs that are contiguous along another axis than the output.

use super::Map;
use crate::gpu::{Binding, Call, Launch};
use crate::layout::Joint;

/// Along fewer elements than this, most of a tile would be empty.
const MIN_TILED_LEN: usize = 16;

/// How a piece is turned. x is the output's innermost axis.
#[derive(Clone, Copy)]
pub(super) struct Turning {
    /// The axis that the inputs run along.
    y: usize,
    run: u32,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    /// In registers, with this many of a workgroup's threads along y.
    Blocks { down: u32 },
    /// In workgroup memory, in tiles of this size along x and y.
    Tiles([u32; 2]),
}

impl<'a> Map<'a> {
    pub(super) fn turning(&self, call: &Call, joint: &Joint) -> Option<Turning> {
        let x = joint.rank() - 1;
        let turned = |y| (1..joint.tracks.len()).filter(move |&track| is_turned(joint, track, y)).count();
        let mut axes = (1..joint.tracks.len()).filter_map(|track| joint.finest_axis(track));
        let y = axes.find(|&y| y != x && turned(y) > 0).filter(|_| joint.shape[x] >= MIN_TILED_LEN)?;
        let [x_len, y_len] = [x, y].map(|axis| joint.shape[axis] as u64);

        // A thread holds the square of its run, and long runs leave threads idle in a small plane.
        let widest = self.run().min(if x_len * y_len < 1 << 14 { 4 } else { 8 });
        if let Some(run) =
            [widest, widest.min(4)].into_iter().find(|&run| self.dst.stores_whole_runs(joint, x, run))
        {
            let threads = |len: u64| len.div_ceil(run.into()).next_power_of_two().min(256) as u32;
            let down = threads(y_len).min(16.max(256 / threads(x_len)));
            if y_len >= MIN_TILED_LEN as u64
                || (2 * y_len > u64::from(run) && x_len >= u64::from(run * 64 / down))
            {
                return Some(Turning { y, run, way: Way::Blocks { down } });
            }
        }
        // Runs that start anywhere slow the reading of other inputs, but spare narrow elements their merging.
        let run = self.run().min(4);
        let has_edges = (self.inputs.len() == 1 || self.dst.dtype.size() < 4)
            && x_len >= 48
            && self.dst.can_store_between_edges(call, joint, x, run);
        let (run, size) = if has_edges { (run, [64, 32]) } else { (1, [32, 32]) };
        let bytes = turned(y) as u32 * size[0] * (size[1] + 1) * self.accumulator.size() as u32;
        (y_len >= MIN_TILED_LEN as u64 && bytes <= call.profile.workgroup_bytes).then_some(Turning {
            y,
            run,
            way: Way::Tiles(size),
        })
    }

    pub(super) fn turned(&self, joint: &'a Joint, Turning { y, run, way }: Turning) -> Launch<'a> {
        let x = joint.rank() - 1;
        let template =
            if matches!(way, Way::Blocks { .. }) { "elementwise/blocks" } else { "elementwise/turned" };
        let mut launch = self.new_launch(template, run);
        self.bind_output(&mut launch, joint, run);
        let [x_len, y_len] = [x, y].map(|axis| joint.shape[axis] as u64);
        let [x_tiles, y_tiles] = match way {
            Way::Blocks { down } => {
                launch.param("down", down.into());
                [x_len.div_ceil((256 / down * run).into()), y_len.div_ceil((down * run).into())]
            }
            Way::Tiles([width, height]) => {
                launch.define("WIDTH", width);
                launch.define("HEIGHT", height);
                if run > 1 {
                    launch.bind(Binding::output("edges", self.dst, joint, 0));
                }
                let stored = if run > 1 { width - run } else { width };
                [(x_len + u64::from(run) - 1).div_ceil(stored.into()), y_len.div_ceil(height.into())]
            }
        };
        for (name, track, input) in self.tracked_inputs() {
            let is_turned = is_turned(joint, track, y);
            let binding = input.bind(name, joint, track, if is_turned { y } else { x }, run);
            let starts_anywhere = matches!(way, Way::Tiles(_)) && !is_turned;
            launch.bind(
                if starts_anywhere { binding.starting_anywhere() } else { binding }.along(is_turned.into()),
            );
        }
        launch.param("x_tiles", x_tiles);
        launch.param("y_tiles", y_tiles);
        launch.walk(joint, (0..x).rev().filter(|&axis| axis != y));
        launch.append_axis(joint, x);
        launch.append_axis(joint, y);
        launch.size(joint.elements() / (x_len * y_len) * x_tiles * y_tiles, self.cost(joint));
        launch
    }
}

fn is_turned(joint: &Joint, track: usize, axis: usize) -> bool {
    (1..joint.stride(track, joint.rank() - 1).abs()).contains(&joint.stride(track, axis).abs())
}
