use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::Headers;
use rdkafka::mocking::MockCluster;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use crate::delivery::assert_delivered_in_order;
use crate::support::{Node, Place, text, wait_for, wait_until};

#[test]
#[ignore = "starts librdkafka's mock broker"]
fn the_cursor_moves_only_on_acknowledgement() {
    let (place, cluster) = (Place::new(), MockCluster::new(1).unwrap());
    let node = Node::start(&place, 50);
    cluster.create_topic("events", 1, 1).unwrap();
    cluster.broker_down(1).unwrap();
    let command = format!(
        "scan --rpc {} --from 1 --to 40 --watch watch.csv --kafka {}/events",
        node.url,
        cluster.bootstrap_servers()
    );
    place.fails(&format!("{command} --kafka-option acks=0"), 2, "cannot be changed");
    let mut scan = place.start(&format!("{command} --delivery-timeout 1s --kafka-option compression.type=lz4"));
    place.wait_for_checkpoint(40);
    wait_until("the error", || place.run("status").contains("error       event 1"));
    assert!(place.run("status").contains("delivered up to event 0"));
    cluster.broker_up(1).unwrap();
    assert_eq!(scan.exit_code(), Some(0));

    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", cluster.bootstrap_servers())
        .set("group.id", "test")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset("events", 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    let (events, mut received) = (place.events(), Vec::new());
    while received.last() != events.last() {
        let message = wait_for("a record", || consumer.poll(Duration::from_millis(100))).unwrap();
        let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
        let header = message.headers().unwrap().get(0);
        assert_eq!(
            (header.key, header.value, message.key()),
            ("event-id", Some(text(&event["id"]).as_bytes()), Some(text(&event["address"]).as_bytes()))
        );
        received.push(event);
    }
    assert_delivered_in_order(&received, &events);
}

#[test]
#[ignore = "starts librdkafka's mock broker"]
fn a_failed_login_is_named_without_its_password() {
    let (place, cluster) = (Place::new(), MockCluster::new(1).unwrap());
    let node = Node::start(&place, 20);
    let login =
        ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", "sasl.username=u", "sasl.password=HUNTER2"];
    let scan = place.start(&format!(
        "scan --rpc {} --from 1 --watch watch.csv --delivery-timeout 1s --kafka {}/events --kafka-option {}",
        node.url,
        cluster.bootstrap_servers(),
        login.join(" --kafka-option ")
    ));
    let error = wait_for("the error", || place.whole_status()["relays"][0]["error"].as_str().map(str::to_owned));
    assert!(error.contains("SASL") && scan.log().contains("SASL"), "{error}");
    assert!(!(error + &scan.log()).contains("HUNTER2"));
}
