//! One cell of a table.

/// No address but an Antelope account is written in fewer characters.
const SHORTEST_CODE: usize = 25;

fn could_be_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Puts `'` before text that a spreadsheet would run. Reading a table takes it off again.
pub fn as_text_cell(text: &str) -> std::borrow::Cow<'_, str> {
    if could_be_formula(text.trim_start_matches('\'')) { format!("'{text}").into() } else { text.into() }
}

/// Removes the spaces, the invisible marks and the quotes that typing and pasting leave around a value.
pub fn tidy(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}'));
    let cell = cell.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')).unwrap_or(cell);
    cell.strip_prefix('\'').filter(|rest| could_be_formula(rest.trim_start_matches('\''))).unwrap_or(cell)
}

/// A long word with a digit, or with capitals strewn as in Base58, where one address in some hundreds has no digit.
fn is_code(word: &str) -> bool {
    let is_common = |case: fn(&u8) -> bool| word.bytes().filter(case).count() * 5 > word.len();
    let is_strewn = || is_common(u8::is_ascii_uppercase) && is_common(u8::is_ascii_lowercase);
    word.len() >= SHORTEST_CODE && (word.contains(|c: char| c.is_ascii_digit()) || is_strewn())
}

/// Whether a cell was meant as an address. Such a row is never passed over as a title, however wrong it is.
pub fn resembles_address(cell: &str) -> bool {
    let is_number = || cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok();
    let has_code = || cell.len() >= SHORTEST_CODE && cell.split(|c: char| !c.is_alphanumeric()).any(is_code);
    cell.starts_with("0x") || cell.starts_with("0X") || has_code() || is_number()
}

/// A column's name in lower case and without separators.
pub fn plain(cell: &str) -> String {
    cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}
