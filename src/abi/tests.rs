use std::sync::Arc;

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{U256, keccak256};
use proptest::prelude::*;

use super::*;
use crate::dataset::Type::{Bytes, Count, Id};
use crate::dataset::{Batch, Cell, Dataset};

static LOGS: Dataset = Dataset {
    name: "logs",
    columns: &[
        ("block_number", Count),
        ("address", Id),
        ("topic0", Id),
        ("topic1", Id),
        ("topic2", Id),
        ("topic3", Id),
        ("data", Bytes),
    ],
};

/// An error lacks the file's path.
fn abi(content: impl AsRef<[u8]>) -> Result<Abi, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Abi::from_files(&[file.path().into()]).map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), ""))
}

fn decoder(signatures: &str) -> Decoder {
    Decoder::new(Arc::new(abi(signatures).unwrap()), &LOGS, Addresses::Ethereum)
}

fn word(number: usize) -> [u8; 32] {
    U256::from(number).to_be_bytes()
}

fn words(numbers: &[usize]) -> Vec<u8> {
    numbers.iter().flat_map(|number| word(*number)).collect()
}

/// The one batch that gets a log of the decoder's first event.
fn decode(decoder: &Decoder, selector: [u8; 32], indexed: &[[u8; 32]], data: &[u8]) -> Batch {
    let mut logs = Batch::new(&LOGS, 1);
    let topic = |position: usize| indexed.get(position).into();
    logs.push(&[1_u64.into(), (&[7; 20]).into(), (&selector).into(), topic(0), topic(1), topic(2), data.into()]);
    let mut filled: Vec<_> = decoder.decode(&logs).into_iter().filter(|batch| batch.rows() > 0).collect();
    assert_eq!(filled.len(), 1);
    filled.remove(0)
}

/// The last column of a log of the event `E` with these arguments, which for one that does not fit is the reason.
fn last_cell(arguments: &str, indexed: &[[u8; 32]], data: &[u8]) -> String {
    let signature = format!("E({arguments})");
    let selector = alloy_json_abi::Event::parse(&signature).unwrap().selector();
    match decode(&decoder(&signature), selector.0, indexed, data).row(0).last().unwrap() {
        (_, Cell::Bytes(text)) => String::from_utf8_lossy(text).into(),
        (_, other) => format!("{other:?}"),
    }
}

#[test]
fn every_form_of_file_gives_the_same_events() {
    let list = r#"[{"type":"function","name":"pay","inputs":[]},{"name":"early"},
        {"type":"event","name":"Hidden","inputs":[],"anonymous":true},
        {"type":"event","name":"Paid","inputs":[{"name":"to","type":"address","indexed":true},
        {"name":"amount","type":"uint256","internalType":"uint256"}]}]"#;
    let line = "event Paid(address indexed to, uint256 amount)";
    let typed =
        "\u{feff}// Shop\r\n\r\nfunction pay()\r\n  event Paid(address\tindexed  to ,uint amount ); # the only one\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        list.into(),
        utf16,
        format!(r#"{{"_format":"hh-sol-artifact-1","abi":{list},"bytecode":{{"object":"0x"}}}}"#).into(),
        format!(r#"["function pay()", "{line}"]"#).into(),
        typed.into(),
        format!("{}\rPaid(address indexed payee, uint256 wad)", &line[6..]).into(),
    ] {
        assert_eq!(abi(content).unwrap().declarations(), [("event_Paid".to_owned(), line.to_owned())].into());
    }
    let short = abi(list.replace("uint256", "uint")).unwrap();
    assert_eq!(short.events["event_Paid"].selector, keccak256("Paid(address,uint256)"));
}

#[test]
fn a_fault_is_named_with_its_place_and_quotes_no_secret() {
    let event = |inputs: &str| format!("[\n {{\"type\":\"event\",\"name\":\"E\",\n\"inputs\":[{inputs}]}}]");
    let many: String = (0..=MOST_EVENTS).map(|number| format!("E{number}()\n")).collect();
    for (content, expected) in [
        (String::new(), ": it declares no event"),
        ("function f()".into(), ": it declares no event"),
        ("[\n{\"type\":\"event\",}]".into(), ", line 2, column 17: "),
        ("{\"bytecode\":\"0x\"}".into(), ", line 1, column 17: missing field `abi`"),
        ("{\"abi\":\"hunter2\"}".into(), ", line 1, column 16: invalid type: a text"),
        ("[\n\n7]".into(), ", line 3, column 1: invalid type"),
        (event(r#"{"name":"a"}"#), ", line 3, column 22: missing field `type`"),
        (event(r#"{"type":"uint7"}"#), ", line 2, column 2: argument 1 of E has a type that no ABI has, in uint7"),
        (event(r#"{"type":"tuple","components":[]}"#), ", line 2, column 2: argument 1 of E has a t"),
        (event("").replace("\"E\"", "\"a/../b\""), ", line 2, column 2: an event's name"),
        (event(r#"{"type":"address."}"#), ", line 2, column 2: argument 1 of E has a type that no ABI has"),
        ("A(Book.Order order)".into(), ", line 1, column 1: this is no event's signature"),
        ("A()\nKEY=hunter2".into(), ", line 2, column 1: this is no event's signature"),
        ("A(bool, Order order)".into(), ", line 1, column 1: argument 2 of A has a type that no ABI has, in Order"),
        ("A(uint8[99999][99999][99999][99999])".into(), ", line 1, column 1: the arrays of A hold more"),
        (format!("A(uint8{})", "[]".repeat(20_000)), ", line 1, column 1: argument 1 of A nests"),
        (format!("A({})", "(".repeat(20_000)), ", line 1, column 1: this is no event's signature"),
        (format!("A({}bool)", "bool,".repeat(100)), ", line 1, column 1: A has more than 100 arguments"),
        (format!("A({}bool)", "bool,".repeat(20_000)), ", line 1, column 1: an event takes at most 64 kB"),
        (format!("A({}bool)", "bool indexed,".repeat(4)), ", line 1, column 1: A has more than three indexed"),
        ("A(bool indexed, bool)\nA(bool, bool indexed)".into(), ", line 2, column 1: A is declared before"),
        (many, ", line 501, column 1: there are more than 500 events"),
        (" ".repeat(33 << 20), ": an ABI is at most 32 MB"),
    ] {
        let error = abi(content).err().expect(expected);
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error:.200} is not {expected}");
    }
}

#[test]
fn names_stay_apart_in_any_case_and_from_our_columns() {
    let long = "L".repeat(70);
    let decoder = decoder(&format!(
        "Transfer(address indexed, address indexed, uint256)
        Transfer(address indexed, address indexed, uint256 indexed)
        Paid(uint8)\npaid(uint8)\n{long}()
        Odd$(bool Address, bool, bool chain, bool xMin, bool a, bool A, bool arg1, bool $b, bool from)"
    ));
    let names: Vec<_> = decoder.datasets().map(|dataset| dataset.name).collect();
    let start = |signature: &str| const_hex::encode(&keccak256(signature)[..4]);
    let expected = [
        &format!("event_{}_{}", &long[..37], start(&format!("{long}()"))),
        "event_Odd_",
        &format!("event_Paid_{}", start("Paid(uint8)")),
        "event_Transfer_ddf252ad_3",
        "event_Transfer_ddf252ad_4",
        &format!("event_paid_{}", start("paid(uint8)")),
        UNDECODED,
    ];
    assert_eq!(names, expected);
    let columns: Vec<_> = decoder.datasets().nth(1).unwrap().columns.iter().map(|(name, _)| *name).collect();
    assert_eq!(columns.join(" "), "block_number address arg_Address arg1 arg_chain arg_xMin a A_5 arg1_6 _b from");
}

#[test]
fn a_log_that_does_not_fit_is_kept_with_the_reason() {
    let text = |bytes: &[u8]| [&words(&[32, bytes.len()])[..], bytes].concat();
    for (arguments, indexed, data, reason) in [
        ("bool a", vec![word(1)], words(&[1]), "it has 1 indexed arguments, but the event has 0"),
        ("bool a, bool b", vec![], words(&[1]), "b runs past the end of the data"),
        ("bool a", vec![], words(&[2]), "a has a value that is no bool"),
        ("uint8 indexed a", vec![word(256)], vec![], "a has a value that is no uint8"),
        ("int8 a", vec![], words(&[128]), "a has a value that is no int8"),
        ("address indexed a", vec![[1; 32]], vec![], "a has a value that is no address"),
        ("bytes4[] a", vec![], words(&[32, 1, 1]), "a has a value that is no bytes4"),
        ("bytes a", vec![], words(&[64, 1]), "a runs past the end of the data"),
        ("bytes a", vec![], words(&[32, 33, 0]), "a runs past the end of the data"),
        ("uint8[] a", vec![], words(&[32, usize::MAX]), "a runs past the end of the data"),
        ("string a", vec![], text(&[0xff]), "a has text that is not UTF-8"),
    ] {
        assert_eq!(last_cell(arguments, &indexed, &data), reason, "{arguments}");
    }
    assert_eq!(last_cell("string a", &[], &[text(b"fits"), words(&[9, 9])].concat()), "fits");
}

#[test]
fn offsets_that_all_point_at_the_same_bytes_cannot_fill_the_memory() {
    let level = |length| [words(&[length]), words(&vec![32 * length; length])].concat();
    let nested = [words(&[32]), level(100).repeat(6), words(&[0])].concat();
    let repeated = [words(&[32]), level(10_000), words(&[320_000]), vec![0; 320_000]].concat();
    let empty = [words(&[32]), level(10_000), words(&[0])].concat();
    for (arguments, data) in [("bool[][][][][][][] a", nested), ("bytes[] a", repeated), ("bool[9000][][] a", empty)] {
        assert_eq!(last_cell(arguments, &[], &data), "a would take far more memory than its log");
    }
    let offsets: Vec<_> = (10..20).map(|position| 32 * position).collect();
    let honest = [words(&[32, 10]), words(&offsets), words(&[0; 10])].concat();
    assert_eq!(last_cell("uint256[20][][] a", &[], &honest), format!("[{}[]]", "[],".repeat(9)));
    let deepest = [words(&[32]), level(1).repeat(6), words(&[1, 1])].concat();
    assert_eq!(last_cell("bool[][][][][][][] a", &[], &deepest), "[[[[[[[true]]]]]]]");
}

fn any_type() -> impl Strategy<Value = DynSolType> {
    let leaves = ["bool", "uint8", "uint64", "uint256", "int24", "int128", "address", "bytes3", "bytes", "string"];
    prop::sample::select(leaves.map(|name| DynSolType::parse(name).unwrap()).to_vec()).prop_recursive(
        4,
        12,
        3,
        |inner| {
            prop_oneof![
                inner.clone().prop_map(|item| DynSolType::Array(item.into())),
                (inner.clone(), 1..3_usize).prop_map(|(item, length)| DynSolType::FixedArray(item.into(), length)),
                prop::collection::vec(inner, 1..4).prop_map(DynSolType::Tuple),
            ]
        },
    )
}

fn value_of(kind: &DynSolType, rng: &mut fastrand::Rng) -> DynSolValue {
    let mut items = |item, length| (0..length).map(|_| value_of(item, &mut rng.fork())).collect();
    match kind {
        DynSolType::Array(item) => DynSolValue::Array(items(item, item.nesting_depth() % 2 + 1)),
        DynSolType::FixedArray(item, length) => DynSolValue::FixedArray(items(item, *length)),
        DynSolType::Tuple(parts) => DynSolValue::Tuple(parts.iter().map(|part| value_of(part, rng)).collect()),
        DynSolType::Bytes => vec![7; rng.usize(..70)].into(),
        DynSolType::String => "é".repeat(rng.usize(..40)).into(),
        DynSolType::Int(_) => kind.coerce_str(&rng.i16(..).to_string()).unwrap(),
        _ => kind.abi_decode(&word(usize::from(rng.bool() && *kind != DynSolType::FixedBytes(3)))).unwrap(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_encoded_fits_and_no_damage_makes_it_panic_or_swell(kind in any_type(), seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let signature = format!("E({kind})").replace(",)", ")");
        let (decoder, selector) = (decoder(&signature), keccak256(&signature).0);
        let whole = DynSolValue::Tuple(vec![value_of(&kind, &mut rng)]).abi_encode_params();
        prop_assert_eq!(decode(&decoder, selector, &[], &whole).dataset.name, "event_E");
        for _ in 0..20 {
            let mut data = whole.clone();
            let number = [rng.usize(..8), 32 * rng.usize(..8), rng.usize(..)][rng.usize(..3)];
            data.as_chunks_mut().0[rng.usize(..whole.len() / 32)] = word(number);
            data.truncate(rng.usize(..4 * whole.len()));
            let batch = decode(&decoder, selector, &[], &data);
            prop_assert!(batch.columns.iter().all(|column| column.data_bytes() <= 100 + 32 * whole.len()));
        }
    }
}
