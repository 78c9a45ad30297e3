//! A tuning as text. Programs keep it, so each version of the format must be read for good.

use std::str::FromStr;

use super::candidates::{UNITS, built_in};
use crate::device::speeds::{Row, Speeds, Tile};
use crate::ops::matmul::Unit;

const TITLE: &str = "widetile tuning";
const VERSION: &str = "1";
/// The names of `UNITS`.
const LISTS: [&str; 3] = ["registers", "f16-matrices", "f32-matrices"];
pub(super) const MAX_CORES: u16 = 4096;

pub(super) fn in_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

pub(super) fn tile_name(Tile { size: [m, n, k], share: [down, across], stages, ahead }: Tile) -> String {
    format!("{m}x{n}x{k}/{down}x{across}/{stages}/{ahead}")
}

pub(super) fn list_name(unit: Unit) -> &'static str {
    LISTS[UNITS.iter().position(|&own| own == unit).unwrap_or(0)]
}

pub(super) fn row_line(unit: Unit, &Row { tile, resident, rates: [busy, alone], setup }: &Row) -> String {
    format!("{} {} {resident} {busy} {alone} {setup}", list_name(unit), tile_name(tile))
}

pub(super) fn write(adapter: &str, speeds: &Speeds) -> String {
    let mut lines = vec![
        format!("{TITLE} {VERSION}"),
        format!("adapter {adapter}"),
        format!("cores {}", speeds.cores),
        format!("memory {}", speeds.memory),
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
    // What an editor or a mail program does to a file is no damage.
    let lines = text.trim_start_matches('\u{feff}').lines().map(in_one_line);
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#')));
    match lines.first().and_then(|line| line.strip_prefix(TITLE)?.strip_prefix(' ')) {
        None => return Err(format!("this is not a tuning, which starts with \"{TITLE} {VERSION}\"")),
        Some(VERSION) => {}
        Some(other) => {
            return Err(format!(
                "the tuning's format is {other:?}, and this release reads {VERSION}; update widetile, or call tune() again"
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

fn read_body<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Result<(String, Speeds), String> {
    let adapter = field(lines.next(), "adapter", |_| true)?;
    let mut speeds = Speeds {
        cores: field(lines.next(), "cores", |cores| (1..=MAX_CORES).contains(cores))?,
        memory: field(lines.next(), "memory", |&memory| memory > 0)?,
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
    let [list, name, numbers @ ..] = <[&str; 6]>::try_from(Vec::from_iter(line.split(' '))).ok()?;
    let unit = UNITS.into_iter().find(|&unit| list_name(unit) == list)?;
    // No number from the text reaches a kernel.
    let tile = built_in(unit).find(|&tile| tile_name(tile) == name)?;
    let [resident, busy, alone, setup] = numbers.map(|number| number.parse::<u16>().ok());
    let row = Row { tile, resident: resident?, rates: [busy?, alone?], setup: setup? };
    (row.resident > 0 && !row.rates.contains(&0)).then_some((unit, row))
}
