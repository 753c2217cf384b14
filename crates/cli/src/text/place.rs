//! A place in code, as JSON.

use unspool::analysis::CodePlace;

use super::table::Cell;

pub(crate) fn place_cells(place: &CodePlace) -> Vec<Cell> {
    let (symbol, source) = (place.symbol.as_ref(), place.source.as_ref());
    vec![
        Cell::json("address", format!("{:#x}", place.address)),
        Cell::json("file_address", place.file_address.map(|address| format!("{address:#x}"))),
        Cell::json("module", place.module.as_deref()),
        Cell::json("symbol", symbol.map(|(name, _)| &**name)),
        Cell::json("symbol_offset", symbol.map(|&(_, offset)| offset)),
        Cell::json("file", source.map(|source| &*source.file)),
        Cell::json("line", source.map(|source| source.line)),
    ]
}
