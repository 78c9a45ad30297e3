//! What an op is planned into: its launches and its scratch, as plain data.
//!
//! Running, explaining, warming up and checking the budget all read it. It knows of kernels and
//! storages only that they are some `K` and some `S`.

use std::ops::Range;

use smallvec::SmallVec;

use super::space::Window;

/// How many earlier commands are searched for equal parameters. A long plan repeats only a few launches.
const PARAMS_LOOKBACK: usize = 8;
/// A buffer does not reuse a scratch slot of more than this many times its size, which a larger buffer may need.
const MAX_SLOT_RATIO: u64 = 4;

pub(crate) enum Buffer<S> {
    /// A storage that exists already.
    Given(S),
    /// This many bytes, needed from the first command that names them to the last.
    Scratch(u64),
    /// Where a kernel reports a bad index that was given to this op. It is a command's last operand, and each
    /// dispatch has its own.
    Report(&'static str),
}

/// One operand of one command, and where it lies in memory.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// Its index in [`Recording::buffers`].
    pub buffer: u32,
    /// The bytes that it touches, rounded out to the kernel's widest access.
    pub window: Window,
    /// Where in its page the first element lies, in elements of `element_bytes`.
    pub origin: u64,
    pub element_bytes: u8,
    /// The word of the parameters that is to hold the origin, counted from the binding's start.
    pub origin_word: u16,
    pub is_output: bool,
    /// Whether it has a binding of its own. Otherwise it uses an earlier operand's.
    pub is_bound: bool,
}

/// One launch.
pub(crate) struct Command {
    /// Its index in [`Recording::kernels`].
    pub kernel: usize,
    pub groups: u32,
    pub cost: u64,
    params: Range<u32>,
    operands: Range<u32>,
}

pub(crate) struct Recording<K, S> {
    /// In the order of first use.
    pub kernels: SmallVec<[K; 2]>,
    pub buffers: SmallVec<[Buffer<S>; 4]>,
    pub commands: SmallVec<[Command; 1]>,
    /// The runs of commands that are given more than once, in order, and how often each is. They do not nest.
    pub repeats: Vec<(Range<usize>, u64)>,
    params: SmallVec<[u32; 32]>,
    operands: SmallVec<[Operand; 4]>,
}

/// Where the scratch lies. Buffers that are never needed at once share a slot.
#[derive(Default)]
pub(crate) struct ScratchSlots {
    /// The bytes of each slot.
    pub sizes: Vec<u64>,
    /// The slot of each buffer, where that is scratch.
    pub of_buffer: Vec<usize>,
}

impl<K, S> Default for Recording<K, S> {
    fn default() -> Self {
        let (kernels, buffers, commands, repeats, params, operands) = Default::default();
        Self { kernels, buffers, commands, repeats, params, operands }
    }
}

impl<K, S> Recording<K, S> {
    pub fn push(&mut self, kernel: usize, groups: u32, cost: u64, params: &[u32], operands: &[Operand]) {
        let last = |len: usize, count: usize| (len - count) as u32..len as u32;
        let same =
            self.commands.iter().rev().take(PARAMS_LOOKBACK).find(|earlier| self.params(earlier) == params);
        let params = same.map(|same| same.params.clone()).unwrap_or_else(|| {
            self.params.extend_from_slice(params);
            last(self.params.len(), params.len())
        });
        self.operands.extend(operands.iter().cloned());
        let operands = last(self.operands.len(), operands.len());
        self.commands.push(Command { kernel, groups, cost, params, operands });
    }

    /// All the commands in order, as runs that are each given so many times in a row.
    pub fn runs(&self) -> impl Iterator<Item = (&[Command], u64)> {
        let (end, mut done) = (self.commands.len(), 0);
        self.repeats.iter().cloned().chain([(end..end, 1)]).flat_map(move |(run, times)| {
            let before = std::mem::replace(&mut done, run.end)..run.start;
            [(&self.commands[before], 1), (&self.commands[run], times)]
        })
    }

    pub fn params(&self, command: &Command) -> &[u32] {
        &self.params[command.params.start as usize..command.params.end as usize]
    }

    pub fn operands(&self, command: &Command) -> &[Operand] {
        &self.operands[command.operands.start as usize..command.operands.end as usize]
    }

    /// Gives each scratch buffer the smallest idle slot that holds it, or else enlarges the largest idle one.
    pub fn scratch_slots(&self) -> ScratchSlots {
        if !self.buffers.iter().any(|buffer| matches!(buffer, Buffer::Scratch(_))) {
            return ScratchSlots::default();
        }
        let uses = || {
            let numbered = self.commands.iter().enumerate();
            numbered
                .flat_map(|(at, command)| self.operands(command).iter().map(move |used| (at, used.buffer)))
        };
        let mut last_use = vec![0; self.buffers.len()];
        let mut first_use = vec![usize::MAX; self.buffers.len()];
        for (at, buffer) in uses().map(|(at, buffer)| (at, buffer as usize)) {
            first_use[buffer] = first_use[buffer].min(at);
            // What was there before a repeated run is needed until that has ended.
            let run = self.repeats.get(self.repeats.partition_point(|(run, _)| run.end <= at));
            last_use[buffer] = run
                .filter(|(run, _)| (first_use[buffer] + 1..=at).contains(&run.start))
                .map_or(at, |(run, _)| run.end - 1);
        }

        let (mut sizes, mut of_buffer) = (Vec::<u64>::new(), vec![None; self.buffers.len()]);
        let mut busy_until = Vec::new();
        for (at, buffer) in uses().map(|(at, buffer)| (at, buffer as usize)) {
            let (&Buffer::Scratch(bytes), None) = (&self.buffers[buffer], of_buffer[buffer]) else {
                continue;
            };
            let idle = (0..sizes.len())
                .filter(|&slot| busy_until[slot] < at && sizes[slot] / MAX_SLOT_RATIO <= bytes);
            let best = idle.min_by_key(|&slot| (sizes[slot] < bytes, sizes[slot].abs_diff(bytes)));
            let slot = best.unwrap_or_else(|| {
                sizes.push(0);
                busy_until.push(0);
                sizes.len() - 1
            });
            (sizes[slot], busy_until[slot]) = (sizes[slot].max(bytes), last_use[buffer]);
            of_buffer[buffer] = Some(slot);
        }
        ScratchSlots { sizes, of_buffer: of_buffer.into_iter().map(Option::unwrap_or_default).collect() }
    }
}
