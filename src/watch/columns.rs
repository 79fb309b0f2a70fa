//! Finds where a table's data starts and which column is which, by their names and by what they hold.
//!
//! Nearly any short word is a valid Antelope account. So a column of long codes counts for more than one of words.

use super::cell::{plain, resembles_address};
use super::secrets::quoted;
use super::wallet::resembles_wallet;
use crate::model::NATIVE;

/// What exports often hold beside an address, and what is no label.
const OTHER_COLUMNS: [&str; 12] = [
    "balance", "amount", "quantity", "value", "chain", "network", "currency", "type", "status", "date", "index", "path",
];
/// A name that ends in one of these may be the key's, as `ETH Address` is.
const KEY_ENDINGS: [&str; 4] = ["address", "addresses", "account", "contract"];

/// The cells of one line, already tidied.
pub type Row = Vec<String>;

/// The columns of one kind of file. The first is its key.
pub struct Layout<'a> {
    /// The names that each column goes by, in lower case and without separators.
    pub names: &'a [&'a [&'a str]],
    /// So many of them may stand in a file without a header, in this order.
    pub unnamed: usize,
    pub is_key: &'a dyn Fn(&str) -> bool,
}

/// Where the data lies in one file.
#[derive(Default)]
pub struct Shape {
    pub rows_before: usize,
    /// Empty if there is none.
    pub header: Row,
    /// One for each of the layout's columns.
    pub positions: Vec<Option<usize>>,
    /// The positions that no name bears out.
    pub guessed: Vec<usize>,
    pub warnings: Vec<String>,
}

/// How well a file reads with one delimiter. The greater is the better, field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Fit {
    rows_with_code: usize,
    rows_with_key: usize,
    column_names: usize,
}

/// The titles, blank rows and header above the data.
#[derive(Default)]
struct Preamble {
    rows: usize,
    /// The last of them that is not blank, or empty.
    last: Row,
}

impl Shape {
    /// Whether a header says what this column is.
    pub fn is_named(&self, column: usize) -> bool {
        self.header.get(column).is_some_and(|name| !name.is_empty()) && !self.guessed.contains(&column)
    }

    /// How a message calls a column: by its quoted heading, or by its number from 1.
    pub fn title(&self, column: usize) -> String {
        self.header.get(column).filter(|name| !name.is_empty()).map_or((column + 1).to_string(), |name| quoted(name))
    }
}

fn is_other_column(cell: &str) -> bool {
    OTHER_COLUMNS.iter().any(|word| plain(cell).ends_with(word))
}

impl Layout<'_> {
    /// A key that could be nothing else.
    pub fn is_code(&self, cell: &str) -> bool {
        resembles_address(cell) && (self.is_key)(cell)
    }

    /// Whether a heading is one of the key column's names, in any case and with any separators.
    pub fn is_key_name(&self, cell: &str) -> bool {
        self.names[0].contains(&&*plain(cell))
    }

    fn is_name(&self, cell: &str) -> bool {
        self.names.iter().any(|names| names.contains(&&*plain(cell)))
    }

    /// Accounts are written in one case, and headings often in two.
    fn is_heading(&self, cell: &str) -> bool {
        let has_both_cases = cell.contains(char::is_uppercase) && cell.contains(char::is_lowercase);
        !(self.is_key)(cell) || self.is_name(cell) || (has_both_cases && !cell.eq_ignore_ascii_case(NATIVE))
    }

    fn hints_at_key(&self, cell: &str) -> bool {
        self.is_heading(cell) && KEY_ENDINGS.iter().any(|ending| plain(cell).ends_with(ending))
    }

    fn is_blank(&self, row: &Row) -> bool {
        row.iter().all(String::is_empty) || (row[0].starts_with('#') && !row.iter().any(|cell| (self.is_key)(cell)))
    }

    /// How well these rows read, to compare one delimiter with another.
    pub fn fit(&self, rows: &[Row]) -> Fit {
        let rows_with = |holds: &dyn Fn(&str) -> bool| rows.iter().filter(|row| row.iter().any(|c| holds(c))).count();
        Fit {
            rows_with_code: rows_with(&|cell| self.is_code(cell)),
            rows_with_key: rows_with(self.is_key),
            column_names: rows.iter().flatten().filter(|cell| self.is_name(cell)).count(),
        }
    }

    /// Whether a row is a title or the header. `above` is the last such row before it.
    fn precedes_data(&self, row: &Row, above: &Row, has_codes: bool) -> bool {
        let names_key = |row: &Row| row.iter().any(|cell| self.is_key_name(cell));
        let hints_at_key = |row: &Row| row.iter().any(|cell| self.hints_at_key(cell));
        let has_name = hints_at_key(row) || row.iter().any(|cell| self.is_name(cell) || is_other_column(cell));
        let is_all_headings = row.iter().all(|cell| self.is_heading(cell));
        if row.iter().any(|cell| resembles_address(cell)) {
            false
        } else if names_key(above) {
            // A title of one word may have passed for the header.
            (names_key(row) || hints_at_key(row)) && above.len() == 1 && row.len() > 1
        } else if hints_at_key(above) && !has_codes {
            names_key(row)
        } else if has_codes {
            is_all_headings || has_name
        } else {
            names_key(row) || (is_all_headings && has_name) || !row.iter().any(|cell| (self.is_key)(cell))
        }
    }

    fn preamble(&self, rows: &[Row]) -> Preamble {
        let has_codes = rows.iter().flatten().any(|cell| self.is_code(cell));
        let mut preamble = Preamble::default();
        for row in rows {
            if !self.is_blank(row) {
                if !self.precedes_data(row, &preamble.last, has_codes) {
                    break;
                }
                preamble.last.clone_from(row);
            }
            preamble.rows += 1;
        }
        preamble
    }

    /// `rows` is the start of the file. It fails where it would have to guess between two columns.
    pub fn shape(&self, rows: &[Row]) -> Result<Shape, String> {
        let mut preamble = self.preamble(rows);
        let names_column = preamble.last.iter().any(|cell| self.is_name(cell) || self.hints_at_key(cell));
        let is_title = !names_column && preamble.last.iter().filter(|cell| !cell.is_empty()).count() < 2;
        let data: Vec<_> = rows[preamble.rows..].iter().filter(|row| !self.is_blank(row)).collect();
        if data.is_empty() && !names_column {
            // With nothing that reads as data, the first line is the best one to explain.
            preamble = Preamble::default();
        }
        let header = if is_title { Row::new() } else { preamble.last.clone() };
        let mut shape = Shape { rows_before: preamble.rows, header, ..Shape::default() };
        let key = self.key_column(&mut shape, &data)?;
        if let Some(word) = preamble.last.get(key).filter(|cell| (self.is_key)(cell) && !self.is_name(cell)) {
            shape.warnings.push(format!("{} is read as a heading, and not as an account", quoted(word)));
        }
        self.place(&mut shape, key, &data)?;
        Ok(shape)
    }

    /// The column that has the first of these names that any has.
    fn named(names: &[&str], header: &Row, except: &[Option<usize>]) -> Result<Option<usize>, String> {
        for name in names {
            let columns = (0..header.len()).filter(|at| plain(&header[*at]) == *name && !except.contains(&Some(*at)));
            match columns.collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(Some(only)),
                _ => return Err(format!("two columns are named `{name}`")),
            }
        }
        Ok(None)
    }

    fn key_column(&self, shape: &mut Shape, data: &[&Row]) -> Result<usize, String> {
        let header = &shape.header;
        let holds = |at: usize, test: &dyn Fn(&str) -> bool| data.iter().filter_map(|row| row.get(at)).any(|c| test(c));
        let is_spoken_for =
            |at: usize| header.get(at).is_some_and(|name| self.is_name(name) && !self.is_key_name(name));
        let columns = 0..data.iter().map(|row| row.len()).max().unwrap_or(0);
        let mut coded: Vec<_> = columns.filter(|at| !is_spoken_for(*at) && holds(*at, &|c| self.is_code(c))).collect();
        // Beside addresses, a wallet only says where each has come from.
        let has_addresses = |at: &usize| holds(*at, &|cell| self.is_code(cell) && !resembles_wallet(cell));
        if coded.iter().any(has_addresses) {
            coded.retain(has_addresses);
        }
        let hinted: Vec<_> = (0..header.len()).filter(|at| self.hints_at_key(&header[*at])).collect();
        let named = Self::named(self.names[0], header, &[])?;
        let is_beyond_doubt = |at: &usize| plain(&header[*at]) == self.names[0][0] && holds(*at, self.is_key);
        let ambiguous = |[a, b]: [usize; 2]| {
            let (a, b) = (shape.title(a), shape.title(b));
            let name = self.names[0][0];
            Err(format!("several columns hold addresses, {a} and {b}; name the right one `{name}` in a header"))
        };
        let key = match (named, &coded[..], &hinted[..]) {
            (Some(named), ..) if coded.is_empty() || coded.contains(&named) || is_beyond_doubt(&named) => named,
            (_, [only], _) | (_, [], [only]) => *only,
            (_, [a, b, ..], _) | (_, [], [a, b, ..]) => return ambiguous([*a, *b]),
            (_, [], []) => {
                let reads_as_key = |cell: &String| resembles_address(cell) || (self.is_key)(cell);
                data.first().and_then(|row| row.iter().position(reads_as_key)).unwrap_or(0)
            }
        };
        let rivals = coded.into_iter().chain(named.filter(|at| holds(*at, self.is_key))).filter(|at| *at != key);
        for rival in rivals.collect::<Vec<_>>() {
            let (key, rival) = (shape.title(key), shape.title(rival));
            shape.warnings.push(format!("the column {key} is read as the addresses, but {rival} could be meant too"));
        }
        Ok(key)
    }

    /// Without names, the other columns follow in their usual order.
    fn place(&self, shape: &mut Shape, key: usize, data: &[&Row]) -> Result<(), String> {
        shape.positions.push(Some(key));
        for names in &self.names[1..] {
            shape.positions.push(Self::named(names, &shape.header, &shape.positions)?);
        }
        let first_used = data.first().and_then(|row| row.iter().position(|cell| !cell.is_empty())).unwrap_or(0);
        let others = (first_used..).filter(|at| *at != key);
        if shape.header.is_empty() {
            shape.guessed.extend(others.take(self.unnamed - 1));
        } else if !shape.header.iter().any(|name| self.is_name(name)) && shape.header.len() == first_used + 2 {
            // Under a header of unknown names, only a lone further column has a plain meaning.
            for at in others.take(1).filter(|at| !is_other_column(&shape.header[*at])) {
                shape.warnings.push(format!("the column {} is read as `{}`", shape.title(at), self.names[1][0]));
                shape.guessed.push(at);
            }
        }
        shape.positions[1..].iter_mut().zip(&shape.guessed).for_each(|(position, at)| *position = Some(*at));
        Ok(())
    }
}
