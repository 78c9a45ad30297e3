//! What an op is planned into: its launches and its scratch, as plain data.
//!
//! Running, explaining, warming up and checking the budget all read it. It knows of kernels and
//! storages only that they are some `K` and some `S`.

use std::ops::Range;

use smallvec::SmallVec;

use super::slots::{Lifetime, ScratchSlots};
use super::space::Window;

/// How many earlier commands are searched for equal parameters. A long plan repeats only a few launches.
const PARAMS_LOOKBACK: usize = 8;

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

    /// All the commands in order, as ranges that are each given so many times in a row.
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        let (end, mut done) = (self.commands.len(), 0);
        self.repeats.iter().cloned().chain([(end..end, 1)]).flat_map(move |(run, times)| {
            let before = std::mem::replace(&mut done, run.end)..run.start;
            [(before, 1), (run, times)]
        })
    }

    /// The index of each command in the order in which they run, repeats included.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.runs().flat_map(|(run, times)| (0..times).flat_map(move |_| run.clone()))
    }

    /// If `command` checks indices: the op that was given them, and the parameter that is to hold the report's offset.
    pub fn report(&self, command: &Command) -> Option<(&'static str, u16)> {
        let last = self.operands(command).last()?;
        let Buffer::Report(op) = self.buffers[last.buffer as usize] else { return None };
        Some((op, last.origin_word))
    }

    pub fn params(&self, command: &Command) -> &[u32] {
        &self.params[command.params.start as usize..command.params.end as usize]
    }

    pub fn operands(&self, command: &Command) -> &[Operand] {
        &self.operands[command.operands.start as usize..command.operands.end as usize]
    }

    /// Where each scratch buffer lies.
    pub fn scratch_slots(&self) -> ScratchSlots {
        if !self.buffers.iter().any(|buffer| matches!(buffer, Buffer::Scratch(_))) {
            return ScratchSlots::default();
        }
        let mut lifetimes = vec![None; self.buffers.len()];
        for (at, command) in self.commands.iter().enumerate() {
            let run = self.repeats.get(self.repeats.partition_point(|(run, _)| run.end <= at));
            for buffer in self.operands(command).iter().map(|operand| operand.buffer as usize) {
                let Buffer::Scratch(bytes) = self.buffers[buffer] else { continue };
                let lifetime = lifetimes[buffer].get_or_insert(Lifetime { bytes, first: at, last: at });
                // What was there before a repeated run is needed until that has ended.
                let around = run.filter(|(run, _)| (lifetime.first + 1..=at).contains(&run.start));
                lifetime.last = around.map_or(at, |(run, _)| run.end - 1);
            }
        }
        ScratchSlots::assign(&lifetimes)
    }
}
