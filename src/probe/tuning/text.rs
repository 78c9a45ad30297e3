//! A tuning as text. Programs keep it, so each version of the format must be read for good.

use std::str::FromStr;

use super::candidates::{UNITS, built_in};
use crate::device::speeds::{Rate, Row, Speeds, Tile};
use crate::ops::matmul::Unit;

const TITLE: &str = "widetile tuning";
/// Format 2 differs from 1 only in that a rate may have a fraction.
const LATEST_FORMAT: u32 = 2;
/// The names of `UNITS`.
const LISTS: [&str; 3] = ["registers", "f16-matrices", "f32-matrices"];
pub(super) const MAX_CORES: u16 = 4096;

pub(super) fn in_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

pub(super) fn tile_name(Tile { size: [m, n, k], subtile: [down, across], stages, prefetch }: Tile) -> String {
    format!("{m}x{n}x{k}/{down}x{across}/{stages}/{prefetch}")
}

pub(super) fn list_name(unit: Unit) -> &'static str {
    LISTS[UNITS.iter().position(|&own| own == unit).unwrap_or(0)]
}

pub(super) fn row_line(unit: Unit, &Row { tile, resident, rates, setup }: &Row) -> String {
    let [busy, alone] = rates.map(Rate::get);
    format!("{} {} {resident} {busy} {alone} {setup}", list_name(unit), tile_name(tile))
}

/// The earliest format that holds `speeds`, so that a stored tuning prints as it was written.
fn format_for(speeds: &Speeds) -> u32 {
    let rows = UNITS.into_iter().flat_map(|unit| unit.rows(speeds));
    let mut rates = rows.flat_map(|row| row.rates).chain([speeds.memory]);
    if rates.all(|rate| rate.get().fract() == 0.0) { 1 } else { 2 }
}

pub(super) fn write(adapter: &str, speeds: &Speeds) -> String {
    let mut lines = vec![
        format!("{TITLE} {}", format_for(speeds)),
        format!("adapter {adapter}"),
        format!("cores {}", speeds.cores),
        format!("memory {}", speeds.memory.get()),
        format!("dispatch {}", speeds.dispatch),
        format!("packs-for-registers {}", speeds.packs_for_registers),
        format!("packs-for-matrices {}", speeds.packs_for_matrices),
    ];
    for unit in UNITS {
        lines.extend(unit.rows(speeds).iter().map(|row| row_line(unit, row)));
    }
    lines.push(checksum_line(&lines));
    lines.join("\n") + "\n"
}

pub(super) fn checksum_line(lines: &[String]) -> String {
    format!("checksum {:08x}", crc32fast::hash(lines.join("\n").as_bytes()))
}

/// The adapter's name and its speeds, or why not.
pub(super) fn read(text: &str) -> Result<(String, Speeds), String> {
    // Editors and mail programs change byte order marks, line ends and spacing, so those do not count as damage.
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(in_one_line);
    let lines = Vec::from_iter(lines.map(without_comment).filter(|line| !line.is_empty()));
    match lines.first().and_then(|line| line.strip_prefix(TITLE)?.strip_prefix(' ')?.parse().ok()) {
        Some(1..=LATEST_FORMAT) => {}
        None | Some(0) => {
            return Err(format!(
                "this is not a tuning, whose first line is \"{TITLE}\" and a number, such as {LATEST_FORMAT}"
            ));
        }
        Some(later) => {
            return Err(format!(
                "the tuning's format is {later}, and this release reads up to {LATEST_FORMAT}; update widetile, or call tune() again"
            ));
        }
    }
    let damaged = |how: &str| format!("the tuning is damaged: {how}; call tune() again");
    let (last, body) = (&lines[lines.len() - 1], &lines[..lines.len() - 1]);
    if !last.starts_with("checksum ") {
        return Err(damaged("its last line is not its checksum"));
    }
    if *last != checksum_line(body) {
        return Err(damaged("its checksum does not match"));
    }
    read_body(&mut body.iter().skip(1).map(String::as_str)).map_err(|how| damaged(&how))
}

/// An adapter's name may have a `#` of its own.
fn without_comment(line: String) -> String {
    match line.split_once('#') {
        Some((before, _)) if !line.starts_with("adapter ") => before.trim_end().into(),
        _ => line,
    }
}

fn read_body<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Result<(String, Speeds), String> {
    let adapter = field(lines.next(), "adapter", |_| true)?;
    let mut speeds = Speeds {
        cores: field(lines.next(), "cores", |cores| (1..=MAX_CORES).contains(cores))?,
        memory: field(lines.next(), "memory", |_| true)?,
        dispatch: field(lines.next(), "dispatch", |_| true)?,
        packs_for_registers: field(lines.next(), "packs-for-registers", |_| true)?,
        packs_for_matrices: field(lines.next(), "packs-for-matrices", |_| true)?,
        ..Default::default()
    };
    for line in lines {
        let (unit, row) =
            read_row(line).ok_or_else(|| format!("{line:?} is not a built-in tile and its speed"))?;
        unit.rows_mut(&mut speeds).push(row);
    }
    Ok((adapter, speeds))
}

fn field<T: FromStr>(line: Option<&str>, name: &str, is_valid: fn(&T) -> bool) -> Result<T, String> {
    let value = line.and_then(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
    value.filter(is_valid).ok_or_else(|| format!("its line for {name} is missing or out of range"))
}

fn read_row(line: &str) -> Option<(Unit, Row)> {
    let [list, name, resident, busy, alone, setup] =
        <[&str; 6]>::try_from(Vec::from_iter(line.split(' '))).ok()?;
    let unit = UNITS.into_iter().find(|&unit| list_name(unit) == list)?;
    // The tile is looked up by name, so that no number from the text reaches a kernel.
    let tile = built_in(unit).find(|&tile| tile_name(tile) == name)?;
    let rates = [busy.parse().ok()?, alone.parse().ok()?];
    let row = Row { tile, resident: resident.parse().ok()?, rates, setup: setup.parse().ok()? };
    (row.resident > 0).then_some((unit, row))
}

impl FromStr for Rate {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.parse().ok().and_then(Self::new).ok_or(())
    }
}
