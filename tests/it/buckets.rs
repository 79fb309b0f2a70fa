//! A bucket that refuses, as S3's list of error codes has it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::{Node, Place, serve};

/// Makes `s3://b` an empty bucket. `put` is given each file's name, and answers with a status and an error's code.
fn bucket(place: &mut Place, put: impl Fn(&str) -> (u16, &'static str) + Send + Sync + 'static) {
    let manifest = Mutex::new(None);
    let url = serve(move |path, headers, body| {
        let is_put = headers.contains_key("if-none-match");
        let (status, code) = if is_put { put(path) } else { (404, "NoSuchKey") };
        let mut manifest = manifest.lock().unwrap();
        match (path, &*manifest) {
            ("/b", _) => (200, "<ListBucketResult></ListBucketResult>".to_owned()),
            ("/b/_chaintap.json", Some(kept)) => (200, String::clone(kept)),
            ("/b/_chaintap.json", None) if status == 200 => {
                *manifest = Some(String::from_utf8_lossy(body).into_owned());
                (200, String::new())
            }
            _ => (status, format!("<Error><Code>{code}</Code></Error>")),
        }
    });
    let settings = [("AWS_ENDPOINT", &*url), ("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret123")];
    place.env.extend(settings.map(|(name, value)| (name, value.to_owned())));
}

#[test]
fn a_refusal_that_will_last_ends_the_export_and_a_timeout_does_not() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    let export = format!("export --rpc {} --from 1 --to 5 --datasets blocks --out s3://b", node.url);
    for (status, code, cause) in [
        (400, "InvalidArgument", "InvalidArgument"),
        (400, "EntityTooLarge", "--partition-size"),
        (501, "NotImplemented", "NotImplemented"),
    ] {
        bucket(&mut place, move |name| if name.contains("blocks/") { (status, code) } else { (200, "") });
        place.fails(&export, 1, cause);
    }
    let puts = AtomicU32::new(0);
    bucket(
        &mut place,
        move |_| if puts.fetch_add(1, Ordering::Relaxed) == 1 { (400, "RequestTimeout") } else { (200, "") },
    );
    place.fails(&export, 0, "RequestTimeout");
}

#[test]
fn the_doctor_finds_a_key_that_only_reads_and_a_bucket_that_replaces() {
    let mut place = Place::new();
    let node = Node::start(&place, 20);
    let examined = |place: &Place| {
        let mut doctor = place.start(&format!("doctor --rpc {} --out s3://b", node.url));
        (doctor.exit_code(), doctor.stdout())
    };
    for (answer, problem) in [((403, "AccessDenied"), "AccessDenied"), ((200, ""), "ignores If-None-Match")] {
        bucket(&mut place, move |_| answer);
        let (code, report) = examined(&place);
        assert!(code == Some(1) && report.contains(problem), "{report}");
    }
    let names = Mutex::new(BTreeSet::new());
    bucket(&mut place, move |name| if names.lock().unwrap().insert(name.to_owned()) { (200, "") } else { (412, "") });
    let (code, report) = examined(&place);
    assert!(code == Some(0) && report.contains("cannot be replaced"), "{report}");
}
