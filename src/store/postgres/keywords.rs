//! A connection string as libpq reads it: a URL or `name=value` words, over the `PG…` variables.
//!
//! The driver's parser refuses libpq's keywords for TLS and fills in a port too early, so it gets what is left here.

use std::collections::BTreeMap;

use anyhow::Result;
use percent_encoding::percent_decode_str;

use crate::error::bad_input;

/// Those that name a server, a database or a user, in libpq's spelling and in that of other drivers.
const SERVER_KEYWORDS: [&str; 10] =
    ["host", "hostaddr", "port", "dbname", "user", "password", "sslmode", "service", "server", "database"];

const VARIABLES: [(&str, &str); 22] = [
    ("PGHOST", "host"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGPORT", "port"),
    ("PGDATABASE", "dbname"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGOPTIONS", "options"),
    ("PGCONNECT_TIMEOUT", "connect_timeout"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGLOADBALANCEHOSTS", "load_balance_hosts"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGSSLMODE", "sslmode"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGGSSENCMODE", "gssencmode"),
    // The driver refuses these two, which is better than to connect without what they ask for.
    ("PGREQUIREAUTH", "require_auth"),
    ("PGSSLCRLDIR", "sslcrldir"),
];

/// Settings by libpq's names, none of them empty. Values are bytes, since a password need not be text.
#[derive(Default)]
pub struct Keywords(BTreeMap<String, Vec<u8>>);

fn url_body(text: &str) -> Option<&str> {
    text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://"))
}

/// Whether this is meant for PostgreSQL. Taken for a file's name, it would give each worker a store of its own.
pub fn is_connection_string(text: &str) -> bool {
    let names = text.split('=').rev().skip(1).filter_map(|before| before.trim_end().rsplit([' ', '\t', ';']).next());
    let mut names = names.filter(|_| !text.contains("://"));
    url_body(text).is_some() || names.any(|name| SERVER_KEYWORDS.contains(&&*name.to_ascii_lowercase()))
}

impl Keywords {
    /// Reads the text alone, and not the environment. No error quotes it.
    pub fn parse(text: &str) -> Result<Self> {
        let mut keywords = Self::default();
        match url_body(text) {
            Some(body) => keywords.read_url(body)?,
            None => keywords.read_words(text)?,
        }
        // These are shown, and after an empty value or a semicolon they would hold the next word.
        let is_run_on = |name| keywords.0.get(name).is_some_and(|value: &Vec<u8>| value.contains(&b'='));
        if ["host", "hostaddr", "port", "dbname", "user"].into_iter().any(is_run_on) && url_body(text).is_none() {
            return Err(bad_input!("in the store's name, each keyword needs a value and a space after it"));
        }
        Ok(keywords)
    }

    /// An empty value changes nothing.
    pub fn set(&mut self, name: &str, value: Vec<u8>) {
        if !value.is_empty() {
            self.0.insert(name.to_owned(), value);
        }
    }

    fn read_url(&mut self, body: &str) -> Result<()> {
        let (place, query) = body.split_once('?').unwrap_or((body, ""));
        let (authority, database) = place.split_once('/').unwrap_or((place, ""));
        let (login, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        if !ports.iter().all(|port| port.is_empty() || port.parse::<u16>().is_ok()) {
            return Err(bad_input!("the store's URL has a bad port; special characters in a password need %-encoding"));
        }
        let hosts = hosts.join(",");
        let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
        let named = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
        let pairs: Option<Vec<_>> = query.split_terminator('&').map(|pair| pair.split_once('=')).collect();
        let pairs = pairs.ok_or_else(|| bad_input!("in the store's URL, each part after ? is name=value"))?;
        for (name, value) in named.into_iter().chain(pairs) {
            self.set(name, percent_decode_str(value).collect());
        }
        Ok(())
    }

    fn read_words(&mut self, mut rest: &str) -> Result<()> {
        let wrong = || bad_input!("a store for PostgreSQL is a postgres:// URL, or words as in host=db dbname='my db'");
        while !rest.trim().is_empty() {
            let (name, after) = rest.split_once('=').ok_or_else(wrong)?;
            if !name.trim().bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
                return Err(wrong());
            }
            let value;
            (value, rest) = first_value(after.trim_start()).ok_or_else(wrong)?;
            self.set(name.trim(), value.into_bytes());
        }
        Ok(())
    }

    /// A keyword that is already set wins over its variable.
    pub fn fill_in_from_environment(&mut self) {
        for (variable, name) in VARIABLES {
            if !self.has(name)
                && let Some(value) = std::env::var_os(variable)
            {
                self.set(name, value.into_encoded_bytes());
            }
        }
    }

    /// False once it has been taken.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Removes a keyword, so that the driver's parser does not see it.
    pub fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    /// As [`Self::take_bytes`], with what is not UTF-8 replaced.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// What has not been taken, for the driver's parser.
    pub fn into_words(self) -> String {
        let word = |(name, value): (String, Vec<u8>)| {
            format!("{name}='{}' ", String::from_utf8_lossy(&value).replace('\\', r"\\").replace('\'', r"\'"))
        };
        self.0.into_iter().map(word).collect()
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// A value, bare or in quotes, and what follows it. `None` if its quote is not closed.
fn first_value(text: &str) -> Option<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut letters = text[usize::from(is_quoted)..].chars();
    let mut value = String::new();
    loop {
        match letters.next() {
            Some('\\') => value.extend(letters.next()),
            Some('\'') if is_quoted => return Some((value, letters.as_str())),
            Some(letter) if is_quoted || !letter.is_whitespace() => value.push(letter),
            _ => return (!is_quoted).then_some((value, letters.as_str())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_libpq_gives_its_keywords() {
        for (text, words) in [
            ("postgres://u:p%40ss@h:1/d?schema=s", "dbname='d' host='h' password='p@ss' port='1' schema='s' user='u'"),
            ("postgresql://u:p@ss@h", "host='h' password='p@ss' user='u'"),
            ("postgres://a:1,[::1]:2,c/d", "dbname='d' host='a,::1,c' port='1,2,'"),
            ("postgres://u@/d?host=/run/postgresql&port=7", "dbname='d' host='/run/postgresql' port='7' user='u'"),
            ("postgres://%2Frun%2Fdb/d", "dbname='d' host='/run/db'"),
            (r" host = h dbname='my \'db' user=a\ b", r"dbname='my \'db' host='h' user='a b'"),
        ] {
            assert!(is_connection_string(text), "{text}");
            assert_eq!(Keywords::parse(text).unwrap().into_words().trim_end(), words);
        }
    }

    #[test]
    fn a_string_that_is_meant_for_a_server_is_never_a_path() {
        for (text, cause) in [
            ("host=h SECRET", "or words as in"),
            ("password='SECRET", "or words as in"),
            ("Host=h;Password=SECRET", "or words as in"),
            ("host=h;password=SECRET", "needs a value and a space"),
            ("host= password=SECRET", "needs a value and a space"),
            ("postgres://u:SECRET/x@h", "bad port"),
        ] {
            assert!(is_connection_string(text), "{text}");
            let error = Keywords::parse(text).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("SECRET"), "{error}");
        }
        for path in ["chaintap.db", "env=prod.db", "data/host=a/chaintap.db", "my host.db", "mysql://h?a=b user=c"] {
            assert!(!is_connection_string(path), "{path}");
        }
    }
}
