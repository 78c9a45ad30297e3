//! Weights are a list of bands, each of which is consecutive rows of one format.

use std::ops::Range;

use super::blocks::Blocks;
use crate::ops::index::joining;
use crate::run::run_exactly;
use crate::{Result, Tensor};

#[derive(Clone)]
pub(crate) enum Band {
    /// A row-major matrix.
    Dense(Tensor),
    Blocks(Blocks),
}

impl Band {
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.shape()[0],
            Self::Blocks(blocks) => blocks.rows.len(),
        }
    }

    pub(super) fn format_name(&self) -> String {
        match self {
            Self::Dense(matrix) => matrix.dtype.name().to_uppercase(),
            Self::Blocks(blocks) => blocks.format.name.into(),
        }
    }

    pub(super) fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Dense(matrix) => std::slice::from_ref(matrix),
            Self::Blocks(blocks) => &blocks.slabs,
        }
    }

    pub(super) fn narrow(&self, rows: Range<usize>) -> Result<Self> {
        Ok(match self {
            Self::Dense(matrix) => Self::Dense(matrix.narrow(0, rows.start, rows.len())?),
            Self::Blocks(blocks) => {
                let first = blocks.rows.start;
                Self::Blocks(Blocks { rows: first + rows.start..first + rows.end, ..blocks.clone() })
            }
        })
    }

    /// What it adds to a copy that joins it with its neighbours, if it can be part of one.
    fn joinable(&self, is_last: bool) -> Option<Tensor> {
        match self {
            Self::Dense(matrix) => Some(matrix.clone()),
            Self::Blocks(blocks) => blocks.whole_panels(is_last),
        }
    }
}

/// Copies neighbours of one format together, as far as one binding holds them, since a product takes a dispatch for each band.
pub(super) fn merged(mut bands: &[&Band], most_bytes: u64, op: &'static str) -> Result<Vec<Band>> {
    let mut merged = Vec::new();
    while let [first, ..] = bands {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for band in bands.iter().take_while(|band| band.format_name() == first.format_name()) {
            let Some(part) = band.joinable(true).filter(|part| bytes + part.bytes() <= most_bytes) else {
                break;
            };
            bytes += part.bytes();
            parts.push(part);
            if band.joinable(false).is_none() {
                break;
            }
        }
        let (run, rest) = bands.split_at(parts.len().max(1));
        let copy = || run_exactly(&joining(op, &Vec::from_iter(&parts), 0));
        merged.push(match first {
            _ if run.len() == 1 => Band::clone(first),
            Band::Dense(_) => Band::Dense(copy()?),
            Band::Blocks(first) => {
                let stored_rows = run.iter().map(|band| band.rows()).sum();
                let fits_f16 = run.iter().all(|band| matches!(band, Band::Blocks(own) if own.fits_f16));
                let slabs = [copy()?].into();
                Band::Blocks(Blocks { rows: 0..stored_rows, stored_rows, slabs, fits_f16, ..first.clone() })
            }
        });
        bands = rest;
    }
    Ok(merged)
}
