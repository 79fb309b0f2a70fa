//! The ways in which users reach PostgreSQL: libpq's strings and variables, TLS, a pooler, other encodings.

use std::process::Command;

use super::output;
use crate::format::fixture;
use crate::support::{Node, Place, Process, free_port, variable, wait_until};

fn port() -> u16 {
    url::Url::parse(&variable("CHAINTAP_TEST_POSTGRES")).unwrap().port().unwrap()
}

fn psql(server: &str, statement: &str) -> String {
    output(Command::new("psql").args(["-Atc", statement, server])).trim().to_owned()
}

fn as_admin(statement: &str) -> String {
    psql(&variable("CHAINTAP_TEST_POSTGRES"), statement)
}

fn place_with(store: &str, variables: &[(&'static str, &str)]) -> Place {
    let mut place = Place::new();
    place
        .env
        .extend(variables.iter().chain(&[("CHAINTAP_STORE", store)]).map(|(name, text)| (*name, text.to_string())));
    place
}

const ADD: &str = "watch add 0xc0c0c0c0c0c0c0c0c0c0c0c0c0c0c0c0c0c0c0c0";

#[test]
#[ignore = "needs PostgreSQL"]
fn every_form_of_name_reaches_the_same_store() {
    let (port, folder, schema) = (port(), variable("CHAINTAP_TEST_POSTGRES_DATA"), format!("s{}", fastrand::u64(..)));
    let words = format!("host=127.0.0.1 port={port} user=postgres dbname='postgres' schema={schema}");
    let first = place_with(&words, &[]);
    first.run(ADD);
    first.write("chaintap.toml", format!("store = \"{words}\""));
    assert!(first.run("watch list --config ./chaintap.toml").contains("0xc0c0"));
    assert_eq!(first.files(""), ["chaintap.toml"]);
    let port_text = port.to_string();
    let variables =
        [("PGHOST", "127.0.0.1"), ("PGPORT", &port_text), ("PGUSER", "postgres"), ("PGDATABASE", "postgres")];
    for (store, variables) in [
        (format!("postgres://postgres@127.0.0.1:{},127.0.0.1:{port}/postgres?", free_port()), &[][..]),
        (format!("postgres://postgres@/postgres?host={folder}&port={port}&"), &[("PGSSLMODE", "require")]),
        ("postgres://?".to_owned(), &variables),
        (format!("postgres://postgres@127.0.0.1:{port}/postgres?"), &[("PGPORT", "1"), ("PGUSER", "nobody")]),
    ] {
        assert!(place_with(&format!("{store}schema={schema}"), variables).run("watch list").contains("0xc0c0"));
    }
    first.write(&words, "");
    first.fails("status", 2, "made a SQLite file of that name");
}

/// The server admits `encrypted` only with TLS, `plain` only without, and `localhost` only by its certificate.
#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_never_weaker_than_was_asked() {
    let users = ["encrypted", "plain", "localhost"];
    as_admin(&users.map(|user| format!("DROP ROLE IF EXISTS {user}; CREATE ROLE {user} SUPERUSER LOGIN;")).concat());
    let (data, port) = (variable("CHAINTAP_TEST_POSTGRES_DATA"), port());
    let root = format!("sslrootcert={data}/server.crt");
    let by_other_name = format!("host=other.test hostaddr=127.0.0.1 {root}");
    let cases = [
        ("encrypted", String::new(), None, None),
        ("encrypted", "sslmode=allow".to_owned(), None, None),
        ("encrypted", String::new(), Some("no-verify"), None),
        ("encrypted", root.clone(), Some("require"), None),
        ("encrypted", format!("{by_other_name} sslmode=verify-ca"), None, None),
        ("localhost", format!("sslcert={data}/server.crt sslkey={data}/server.key"), None, None),
        ("plain", String::new(), None, None),
        ("plain", "sslmode=disable".to_owned(), Some("require"), None),
        ("plain", String::new(), Some("require"), Some("sslrootcert=FILE")),
        ("plain", String::new(), Some("no-verify"), Some("pg_hba.conf rejects")),
        ("plain", root.clone(), Some("disable"), Some("pg_hba.conf rejects")),
        ("plain", "host=/run hostaddr=127.0.0.1 sslmode=no-verify".to_owned(), None, Some("TLS handshake")),
        ("plain", "sslrootcert=system".to_owned(), None, Some("certificate")),
        ("encrypted", format!("{by_other_name} sslmode=verify-full"), None, Some("sslmode=verify-ca")),
        ("encrypted", "sslmode=verify-ca".to_owned(), None, Some("certificate")),
        ("localhost", String::new(), None, Some("requires a valid client certificate")),
    ];
    let started = cases.map(|(user, words, mode, refusal)| {
        let store =
            format!("host=127.0.0.1 port={port} dbname=postgres user={user} schema=s{} {words}", fastrand::u64(..));
        let place = place_with(&store, &[("PGSSLMODE", mode.unwrap_or_default())]);
        (place.start(ADD), place, store, refusal)
    });
    for (mut process, _place, store, refusal) in started {
        assert_eq!(process.exit_code() == Some(0), refusal.is_none(), "{store}");
        assert!(process.log().contains(refusal.unwrap_or("created a new store")), "{store}");
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn workers_behind_a_transaction_pooler_agree_and_leave_no_setting_behind() {
    let pooler_port = free_port();
    let server = format!("postgres://postgres@127.0.0.1:{pooler_port}/postgres");
    let place = place_with(&format!("{server}?schema=s{}", fastrand::u64(..)), &[]);
    // It refuses to run as root, and must still read its file afterwards.
    let user = if rustix::process::getuid().is_root() { "user = postgres" } else { "" };
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {pooler_port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n\
         default_pool_size = 3\nserver_round_robin = 1\n{user}",
        port()
    );
    place.write("pgbouncer.ini", settings);
    let pooler = Process::start(Command::new("pgbouncer").arg(place.path("pgbouncer.ini")));
    wait_until("the pooler", || pooler.log().contains("process up"));
    let node = Node::start(&place, 310);
    let scan = format!("scan --rpc {}/latency=10 --from 1 --to 300 --watch watch.csv --datasets logs", node.url);
    let mut workers = [place.start(&scan), place.start(&scan)];
    assert_eq!(workers.each_mut().map(Process::exit_code), [Some(0); 2]);
    node.assert_reported(&place.events(), 1, 300, false);
    let question = "SELECT current_setting('search_path'), current_setting('enable_seqscan')";
    for _session in 0..3 {
        assert_eq!(psql(&server, question), as_admin(question));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_store_is_made_where_a_memo_might_not_fit_but_an_old_one_opens() {
    let database = format!("d{}", fastrand::u64(..));
    as_admin(&format!("CREATE DATABASE {database} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"));
    let server = format!("postgres://postgres@127.0.0.1:{}/{database}", port());
    place_with(&server, &[]).fails(ADD, 2, "encoding is LATIN1");
    assert_eq!(psql(&server, "SELECT COUNT(*) FROM pg_namespace WHERE nspname = 'chaintap'"), "0");
    output(
        Command::new("psql").arg(&server).args(["-v", "ON_ERROR_STOP=1", "-f"]).arg(fixture("format1/postgres.sql")),
    );
    let old = place_with(&format!("{server}?schema=format1"), &[]);
    assert!(old.log_of("status").contains("encoding is LATIN1"));
    assert_eq!(old.events().len(), 32);
}
