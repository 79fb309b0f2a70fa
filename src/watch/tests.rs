mod wallets;

use alloy_primitives::U256;

use super::*;
use crate::chain::{family, formats};
use crate::model::{Identity, Transfer};

const A: &str = "0x5aaeb6053f3e94c9b9a09f33669435e7ef1beaed";
const A_CHECKSUMMED: &str = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";
const B: &str = "0xfb6916095ca1df60bb79ce92ce3ea74c37c5d359";

fn file(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// Stands for a store without a chain, which takes the addresses of every family.
const ANY: &str = "";

fn read(family: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let format = formats(&[Identity { family: family.to_owned(), id: "1".to_owned(), genesis: None }]);
    let entries = Entries::from_file(file(content).path(), format, None, None).map_err(|error| error.to_string())?;
    let line = |e: Entry| format!("{}|{}|{}", e.address.text, e.label.unwrap_or_default(), e.memo.unwrap_or_default());
    Ok(entries.iter().map(line).collect())
}

#[test]
fn every_way_of_saving_a_list_reads_the_same() {
    let clean = format!("address,label\n{A},Zoë\n{B},bob\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{}", clean.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace(',', ";"),
        format!("{A},Zoë\n{B},bob"),
        format!(
            "Deposit addresses, March\n\nLABEL ; Address\n Zoë ; {A_CHECKSUMMED}\n;\n\"bob\";{}\n",
            B.to_uppercase()
        ),
        format!("id,Address,Label\n1,{A},Zoë\n2,{B},bob\n3,{A_CHECKSUMMED},\n"),
    ];
    let contents = variants.map(String::into_bytes).into_iter().chain([clean.clone().into_bytes(), utf16]);
    for (content, family) in contents.flat_map(|content| [(content.clone(), "evm"), (content, ANY)]) {
        assert_eq!(
            read(family, &content),
            Ok(vec![format!("{A}|Zoë|"), format!("{B}|bob|")]),
            "{}",
            content.escape_ascii()
        );
    }
}

#[test]
fn a_column_is_chosen_by_what_it_holds_as_well_as_by_its_name() {
    for (content, labels) in [
        (format!("Name,ETH Address\nalice,{A}\nbob,{B}"), ["alice", "bob"]),
        (format!("Account,ETH Address\nalice,{A}\nbob,{B}"), ["alice", "bob"]),
        (format!("Customers\nname;receiver\nalice;{A}\nbob;{B}"), ["alice", "bob"]),
        (format!("Client,Receiver\nalice,{A}\nbob,{B}"), ["alice", "bob"]),
        (format!("alice,{A}\nbob,{B}"), ["alice", "bob"]),
        (format!("Withdrawal Address,Deposit Address\n{B},{A}\n{A},{B}"), ["", ""]),
        (format!("HolderAddress,Balance\n{A},12\n{B},345"), ["", ""]),
        (format!("holder,balance\n{A},12\n{B},345"), ["", ""]),
        (format!("Wallets\n{A}\n{B}"), ["", ""]),
        (format!("address,label\n{A},{B}\n{B},{}", "ab".repeat(32)), [B, &"ab".repeat(32)]),
    ] {
        let expected = vec![format!("{A}|{}|", labels[0]), format!("{B}|{}|", labels[1])];
        assert_eq!([read("evm", &content), read(ANY, &content)], [Ok(expected.clone()), Ok(expected)], "{content}");
    }
    assert_eq!(read(ANY, "Name,EOS Account\nalice,exchange"), Ok(vec!["exchange|alice|".to_owned()]));
    assert_eq!(read(ANY, "exchange,Main Account"), Ok(vec!["exchange|Main Account|".to_owned()]));
    assert_eq!(read(ANY, format!("account,memo\nexchange,{A}")), Ok(vec![format!("exchange||{A}")]));
    assert_eq!(read(ANY, format!("exchange\n{A}")).map(|rows| rows.len()), Ok(2));
}

#[test]
fn no_address_is_taken_for_a_label() {
    let far_below = format!("{}{A},{B}", format!("{A}\n").repeat(2000));
    for (content, cause) in [
        (format!("{A}\n{B},{A}"), "several columns hold addresses"),
        (format!("from,to\n{A},{B}"), "several columns hold addresses"),
        (format!("{A},{}", &B[..41]), "line 1: the row holds a second address"),
        (far_below, "line 2001: the row holds a second address"),
    ] {
        for family in ["evm", ANY] {
            let error = read(family, &content).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn a_private_key_is_refused_and_not_echoed() {
    let secret = bitcoin::secp256k1::SecretKey::from_slice(&[0xab; 32]).unwrap();
    let public = secret.public_key(&bitcoin::secp256k1::Secp256k1::new());
    let owner = alloy_primitives::Address::from_raw_public_key(&public.serialize_uncompressed()[1..]);
    let keys = [
        const_hex::encode(secret.secret_bytes()),
        const_hex::encode_prefixed(secret.secret_bytes()),
        bitcoin::PrivateKey::new(secret, bitcoin::Network::Bitcoin).to_wif(),
        bitcoin::bip32::Xpriv::new_master(bitcoin::Network::Bitcoin, &[1; 16]).unwrap().to_string(),
        format!("{}about", "abandon ".repeat(11)),
        ["zoo"; 12].join(" "),
    ];
    for key in keys {
        for content in [
            format!("{owner},{key}"),
            format!("{key},{owner}"),
            format!("{owner},alice,,{key}"),
            format!("address,label\n{owner},{key}"),
            format!("address,Private Key\n{owner},{key}"),
            format!("address\n{key}"),
            format!("{A}\n{key}"),
        ] {
            let error = read(ANY, &content).unwrap_err();
            assert!(error.contains("private key") && !error.contains(&key[8..24]), "{content}: {error}");
        }
        let row = Row { address: &owner.to_string(), label: &key, ..Row::default() };
        let error = Entries::from_list([row], formats(&[])).err().unwrap().to_string();
        assert_eq!(error, format!("address 1: {}", secrets::REFUSAL));
    }
    let mistyped = read(ANY, format!("{A} {}", "ab".repeat(31))).unwrap_err();
    assert!(mistyped.contains(A) && !mistyped.contains("abab"), "{mistyped}");
}

#[test]
fn a_bad_row_is_named_with_its_line_and_cause() {
    for (row, cause) in [
        (A_CHECKSUMMED.replace("5aA", "5aa"), "checksum"),
        ("1.2E+47".to_owned(), "spreadsheet"),
        (A[..41].to_owned(), "40 hex digits"),
        (",carol".to_owned(), "missing"),
        (format!("{B},another"), "another label"),
        (format!("{A},\"open\n{A},x"), "quote"),
    ] {
        let error = read("evm", format!("address,label\r\n{B},bob\r\n\r\n{row}\r\n")).unwrap_err();
        assert!(error.contains("line 4") && error.contains(cause), "{error}");
    }
    let first_row = read("evm", format!("{}\n{B}\n", &A[..41])).unwrap_err();
    assert!(first_row.contains("line 1") && first_row.contains("40 hex digits"), "{first_row}");
}

#[test]
fn an_account_can_have_many_memos() {
    let listed = read("antelope", "Account,Memo,Label\nexchange,007,alice\nEXCHANGE,8,bob\n");
    assert_eq!(listed, Ok(vec!["exchange|bob|8".to_owned(), "exchange|alice|007".to_owned()]));
    for memo in ["1.2E+17", "10042.0", "10042,0"] {
        assert!(read("antelope", format!("account;memo\nexchange;{memo}\n")).unwrap_err().contains("spreadsheet"));
    }
}

#[test]
fn a_title_or_a_total_is_not_taken_for_an_account() {
    for (content, cause) in [
        ("Deposits\naccount,memo\nexchange,7\n", "line 2: this reads as a header"),
        ("Details,Values\nlabel,account\nalice,exchange\n", "line 2: this reads as a header"),
        ("account,memo\nexchange,7\nTotal,7\n", "line 3: this reads as a row of totals"),
    ] {
        let error = read("antelope", content).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(read("antelope", "account\nwallet\ntotal\n"), Ok(vec!["total||".to_owned(), "wallet||".to_owned()]));
}

#[test]
fn a_mistyped_address_without_a_digit_is_not_taken_for_a_title() {
    let good = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t";
    let error = read("tron", format!("TXyZjVcYurrbEbbbbMfMtNbbuAbtJLbbzy\n{good}\n")).unwrap_err();
    assert!(error.contains("line 1") && error.contains("checksum"), "{error}");
    assert_eq!(read("tron", format!("CustomerDepositWalletAddress\n{good}\n")), Ok(vec![format!("{good}||")]));
}

#[test]
fn a_label_that_looks_like_a_formula_is_written_as_text_and_read_back() {
    for label in ["=1+1", "'=1+1", "@x", "-2", "'plain"] {
        assert!(!as_text_cell(label).starts_with(['=', '@', '-']));
        assert_eq!(read("evm", format!("{A},{}\n", as_text_cell(label))), Ok(vec![format!("{A}|{label}|")]));
    }
}

#[test]
fn assets_admit_only_what_is_listed_from_its_minimum_on() {
    let load = |text: String| {
        Assets::from_file(file(text).path(), &|contract, symbol| family("evm").unwrap().asset(contract, symbol))
    };
    let assets = load(format!("Symbol;Minimum;Contract\nUSDC;1000;{A_CHECKSUMMED}\n")).unwrap();
    let listing = |assets: &Assets, asset: &str, amount: u64| {
        assets
            .listing(&Transfer { asset: asset.to_owned(), ..Transfer::native(None, String::new(), U256::from(amount)) })
    };
    assert_eq!(
        [(A, 1000), (A, 999), (B, 1000), ("native", 1)].map(|(asset, amount)| listing(&assets, asset, amount)),
        [Listing::Accepted, Listing::BelowMinimum, Listing::Excluded, Listing::Accepted]
    );
    let by_content = load(format!("Token,Mainnet,Minimum\nUSDC,{A},1000\n")).unwrap();
    assert_eq!(by_content.summary(), assets.summary());
    let with_coin = load(format!("Native,ETH,18,5\n{A}\n")).unwrap();
    let coin = Asset { symbol: Some("ETH".to_owned()), decimals: Some(18), minimum: U256::from(5) };
    assert_eq!(with_coin, Assets::only([("native".to_owned(), coin), (A.to_owned(), Asset::default())]));
    assert_eq!(listing(&Assets::default(), A, 1000), Listing::Unlisted);
    for (content, cause) in [
        (format!("{A}\n{B},{A}\n"), "several columns hold addresses"),
        (format!("contract,minimum\n{A},0.5\n"), "smallest unit"),
        ("symbol,decimals\nUSDC,6\n".to_owned(), "is not a valid address"),
        (String::new(), "lists no contract"),
        ("contract,symbol\n".to_owned(), "lists no contract"),
    ] {
        let error = load(content).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_change_of_the_assets_names_what_is_reported_otherwise() {
    let asset = |minimum: u64| Asset { minimum: U256::from(minimum), ..Asset::default() };
    let list =
        |rows: &[(&str, u64)]| Assets::only(rows.iter().map(|(name, minimum)| (name.to_string(), asset(*minimum))));
    for (before, after, words) in [
        (list(&[("native", 0)]), list(&[("a", 0)]), "(listed: a)"),
        (list(&[("native", 5), ("a", 0), ("b", 0)]), list(&[("a", 1)]), "(changed: a, native; unlisted: b)"),
        (list(&[("a", 0)]), list(&[("a", 0), ("native", 0)]), "lists the same"),
        (Assets::default(), list(&[("native", 0)]), "(no other token is reported)"),
        (list(&[("a", 0)]), Assets::default(), "every token is reported"),
    ] {
        assert!(after.changes_from(&before).ends_with(words), "{}", after.changes_from(&before));
    }
}
