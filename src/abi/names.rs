//! The names of datasets and columns. They must stay apart where case is ignored, as in SQL and on some disks.

use super::event::Event;
use crate::dataset::EVENT_PREFIX;

/// With the prefixes of a table and of its index, a name then fits in PostgreSQL's 63 bytes.
const LONGEST_NAME: usize = 48;
const LONGEST_BEFORE_SUFFIX: usize = LONGEST_NAME - "_ddf252ad_3".len();
/// A store's column for the chain, and those that PostgreSQL gives every table.
const IN_TABLES: [&str; 7] = ["chain", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

fn cut(name: &str, longest: usize) -> String {
    name[..name.floor_char_boundary(longest)].replace('$', "_")
}

/// One for each event. Namesakes add the start of their first topic, and if they share that, their number of topics.
pub fn of_datasets(events: &[Event]) -> Vec<String> {
    let whole: Vec<_> = events.iter().map(|event| cut(event.name(), usize::MAX)).collect();
    let name = |(event, name): (&Event, &String)| {
        let namesakes = whole.iter().filter(|other| other.eq_ignore_ascii_case(name)).count();
        if namesakes == 1 && name.len() <= LONGEST_NAME {
            return format!("{EVENT_PREFIX}{name}");
        }
        let (selector, topics) = event.key();
        let name = format!("{EVENT_PREFIX}{}_{}", cut(name, LONGEST_BEFORE_SUFFIX), const_hex::encode(&selector[..4]));
        let shares_selector = events.iter().filter(|other| other.selector == selector).count() > 1;
        if shares_selector { format!("{name}_{topics}") } else { name }
    };
    events.iter().zip(&whole).map(name).collect()
}

/// One for each argument. `ours` are the columns that stand before them.
pub fn of_arguments(event: &Event, ours: &[&str]) -> Vec<String> {
    let is_ours = |name: &str| ours.iter().chain(&IN_TABLES).any(|taken| taken.eq_ignore_ascii_case(name));
    let mut names: Vec<String> = Vec::new();
    for (position, (argument, _)) in event.arguments().enumerate() {
        let mut name = match cut(&argument.name, LONGEST_NAME) {
            name if name.is_empty() => format!("arg{position}"),
            name if is_ours(&name) => format!("arg_{name}"),
            name => name,
        };
        while names.iter().any(|earlier| earlier.eq_ignore_ascii_case(&name)) {
            name += &format!("_{position}");
        }
        names.push(name);
    }
    names
}
