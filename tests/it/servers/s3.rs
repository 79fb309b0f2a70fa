use std::process::Command;

use rustix::process::Signal;

use super::output;
use super::postgres::clustered;
use crate::support::{Node, json_lines, variable, wait_until};

fn s3(method: &str, path: &str) -> String {
    let options = [
        "-sS",
        "--fail-with-body",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-u",
        "key:secret123",
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
    ];
    output(Command::new("curl").args(options).args(["-X", method, &format!("{}/{path}", variable("CHAINTAP_TEST_S3"))]))
}

fn keys(bucket: &str) -> Vec<String> {
    s3("GET", bucket)
        .split("<Key>")
        .skip(1)
        .map(|rest| rest.split_once('<').unwrap().0.to_owned())
        .filter(|key| key.contains("blocks/"))
        .collect()
}

#[test]
#[ignore = "needs SeaweedFS and PostgreSQL"]
fn workers_share_one_bucket_and_a_late_one_replaces_nothing() {
    let (mut place, bucket) = (clustered(), format!("test-{}", fastrand::u64(..)));
    let node = Node::start(&place, 410);
    s3("PUT", &bucket);
    let settings = [
        ("AWS_ENDPOINT", &*variable("CHAINTAP_TEST_S3")),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "secret123"),
    ];
    place.env.extend(settings.map(|(name, value)| (name, value.to_owned())));
    let export = format!(
        "export --rpc {}/latency=20 --max-rate 100 --from 1 --to 400 --partition-size 50 --format jsonl \
         --datasets blocks --out s3://{bucket}/chain --store {} --lease-timeout 2s",
        node.url, place.env["CHAINTAP_STORE"]
    );
    let (mut frozen, mut survivor) = (place.start(&export), place.start(&export));
    wait_until("the first files", || keys(&bucket).len() >= 2);
    frozen.signal(Signal::STOP);
    place.fails(&export.replace("--to 400", "--to 399"), 2, "to is 400 there");
    assert_eq!(survivor.exit_code(), Some(0));
    let listing = s3("GET", &bucket);
    frozen.signal(Signal::CONT);
    assert_eq!((frozen.exit_code(), s3("GET", &bucket)), (Some(0), listing));
    let rows = keys(&bucket).into_iter().flat_map(|key| json_lines(&s3("GET", &format!("{bucket}/{key}"))));
    assert!(rows.map(|row| row["block_number"].as_u64().unwrap()).eq(1..=400));
    let listing = s3("GET", &bucket);
    assert!(
        place.run(&format!("doctor --rpc {} --out s3://{bucket}/chain", node.url)).contains("cannot be replaced\n")
    );
    assert_eq!(s3("GET", &bucket), listing);
    place.env.insert("AWS_SECRET_ACCESS_KEY", "WRONGSECRET".to_owned());
    assert!(!place.fails(&export, 1, "403").contains("WRONGSECRET"));
}
