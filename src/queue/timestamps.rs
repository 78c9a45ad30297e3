//! Timing a program's dispatches by the device's own clock.

use std::time::Duration;

use super::batch::{Dispatch, Queued};
use super::call::Call;
use super::replay::Replay;
use crate::device::check_can_block;
use crate::memory::Storage;
use crate::{Error, Result};

/// The dispatches that one set of queries times, with two queries each.
const TIMED_AT_ONCE: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;

impl Replay {
    /// Runs once and waits. Returns the time of each kernel of each call.
    pub fn time(&self, call: &Call) -> Result<Vec<Vec<Duration>>> {
        call.engine.check_not_recording(call.op)?;
        check_can_block(call.op)?;
        call.engine.device.check_usable(call.op)?;
        let times = self.calls.iter().map(|captured| vec![Duration::ZERO; captured.recording.kernels.len()]);
        let mut timer = Timer::new(call, times.collect())?;
        self.run_with(call, |index, kernel, dispatch| timer.timed(dispatch, (index, kernel)))?;
        timer.collect()?;
        call.check_not_failed(self.written()).map(|()| timer.times)
    }
}

struct Timer<'a> {
    call: &'a Call<'a>,
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    /// For each dispatch that has queries, the entry of `times` that it belongs to.
    pending: Vec<(usize, usize)>,
    times: Vec<Vec<Duration>>,
}

impl<'a> Timer<'a> {
    fn new(call: &'a Call, times: Vec<Vec<Duration>>) -> Result<Self> {
        let (device, count) = (&call.engine.device, 2 * TIMED_AT_ONCE as u32);
        if !device.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            return Err(Error::NoTimestamps { op: call.op });
        }
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        let queries = device.guarded(|| device.raw.create_query_set(&descriptor));
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let resolved = device.buffer("widetile timestamps", (count * wgpu::QUERY_SIZE).into(), usage);
        let (queries, (resolved, _)) =
            queries.and_then(|own| Ok((own, resolved?))).map_err(|fault| fault.during(call.op))?;
        Ok(Self { call, queries, resolved, pending: Vec::new(), times })
    }

    /// A copy of `dispatch` whose time goes to this `entry` of `times`.
    fn timed(&mut self, dispatch: &Dispatch, entry: (usize, usize)) -> Result<Queued> {
        if self.pending.len() == TIMED_AT_ONCE {
            self.collect()?;
        }
        let timestamps = Some((self.queries.clone(), 2 * self.pending.len() as u32));
        self.pending.push(entry);
        Ok(Queued::Own(Dispatch { timestamps, ..dispatch.clone() }))
    }

    /// Waits for the pending dispatches, and adds up their times.
    fn collect(&mut self) -> Result<()> {
        let (call, engine, count) = (self.call, self.call.engine, 2 * self.pending.len());
        engine.block_until(engine.submit(call.op)?, call.op)?;
        if count == 0 {
            return Ok(());
        }
        let resolve = || {
            let mut encoder = engine.device.raw.create_command_encoder(&Default::default());
            encoder.resolve_query_set(&self.queries, 0..count as u32, &self.resolved, 0);
            encoder.finish()
        };
        let submitted = engine.device.guarded(resolve).and_then(|commands| engine.device.submit(commands));
        submitted.map_err(|fault| fault.during(call.op))?;
        let mut ticks = vec![0u64; count];
        let download =
            call.download(&Storage::wrap(&engine.memory, &self.resolved), 0..size_of_val(&ticks[..]) as u64)?;
        engine.block_until(download.serial, call.op)?;
        download.finish(&mut ticks, call.op)?;
        let tick_nanos = f64::from(engine.device.queue.get_timestamp_period());
        for ((index, kernel), ends) in self.pending.drain(..).zip(ticks.chunks(2)) {
            self.times[index][kernel] +=
                Duration::from_nanos((ends[1].saturating_sub(ends[0]) as f64 * tick_nanos) as u64);
        }
        Ok(())
    }
}
