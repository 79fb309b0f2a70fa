//! The keys and addresses are those of BIP 49, 84 and 86, whose seed is that of "abandon … about".

use bitcoin::NetworkKind;
use bitcoin::bip32::{DerivationPath, Xpriv, Xpub};
use bitcoin::secp256k1::Secp256k1;

use super::*;
use crate::model::Role;

const SEED: &str = "5eb00bbddcf069084889a8ab9155568165f5c453ccb85e70811aaed6f6da5fc19a5ac40b389cd370d086206dec8aa6c\
    43daea6690f20ad3d8d48b2d2ce9e38e4";
const UPUB: &str =
    "upub5EFU65HtV5TeiSHmZZm7FUffBGy8UKeqp7vw43jYbvZPpoVsgU93oac7Wk3u6moKegAEWtGNF8DehrnHtv21XXEMYRUocHqguyjknFHYfgY";
const ZPUB: &str =
    "zpub6rFR7y4Q2AijBEqTUquhVz398htDFrtymD9xYYfG1m4wAcvPhXNfE3EfH1r1ADqtfSdVCToUG868RvUUkgDKf31mGDtKsAYz2oz2AGutZYs";
const TAPROOT: &str =
    "xpub6BgBgsespWvERF3LHQu6CnqdvfEvtMcQjYrcRzx53QJjSxarj2afYWcLteoGVky7D3UKDP9QyrLprQ3VCECoY49yfdDEHGCtMMj92pReUsQ";

fn xprv(path: &str) -> Xpriv {
    let master = Xpriv::new_master(NetworkKind::Main, &const_hex::decode(SEED).unwrap()).unwrap();
    master.derive_priv(&Secp256k1::new(), &path.parse::<DerivationPath>().unwrap()).unwrap()
}

fn xpub(path: &str) -> String {
    Xpub::from_priv(&Secp256k1::new(), &xprv(path)).to_string()
}

/// `chain` is a family, or one of Bitcoin's networks.
fn on(chain: &str) -> Formats {
    let family = if family(chain).is_some() || chain == ANY { chain } else { "bitcoin" };
    formats(&[Identity { family: family.to_owned(), id: chain.to_owned(), genesis: None }])
}

#[test]
fn addresses_are_those_of_the_standards() {
    let (taproot, with_origin) =
        (format!("tr([73c5da0a/86'/0'/0']{TAPROOT}/<0;1>/*)"), format!("[73c5da0a/84h/0h/0h]{ZPUB}"));
    for (chain, text, derivation, expected) in [
        ("bitcoin", &*format!("pkh({}/0/*)", xpub("44h/0h/0h")), "0/0", "1LqBGSKuX5yYUonjxT5qGfpUsXKYYWeabA"),
        ("bitcoin-testnet3", UPUB, "0/0", "2Mww8dCYPUpKHofjgcXcBCEGmniw9CoaiD2"),
        ("bitcoin", ZPUB, "0/0", "bc1qcr8te4kr609gcawutmrza0j4xv80jy8z306fyu"),
        ("bitcoin", &with_origin, "0/1", "bc1qnjg0jd8228aq7egyzacy8cys3knf9xvrerkf9g"),
        ("bitcoin", &format!("wpkh({ZPUB}/**)"), "1/0", "bc1q8c6fshw2dlwun7ekn9qwf37cu2rn755upcp6el"),
        ("bitcoin", &taproot, "0/0", "bc1p5cyxnuxmeuwuvkwfem96lqzszd02n6xdcjrs20cac6yqjjwudpxqkedrcr"),
        ("bitcoin", &taproot, "0/1", "bc1p4qhjn9zdvkux4e44uhx8tc55attvtyu358kutcqkudyccelu0was9fqzwh"),
        ("bitcoin", &taproot, "1/0", "bc1p3qkhfews2uk44qtvauqyr2ttdsw7svhkl9nkm9s9c3x4ax5h60wqwruhk7"),
        ("evm", &xpub("44h/60h/0h"), "0/0", "0x9858effd232b4033e47d90003d41ec34ecaeda94"),
        ("evm", &(xpub("44h/60h/0h/0") + "/*"), "0", "0x9858effd232b4033e47d90003d41ec34ecaeda94"),
        ("tron", &xpub("44h/195h/0h"), "0/0", "TUEZSdKsoDHQMeZwihtdoBiN46zxhGWYdH"),
    ] {
        let (wallet, position) =
            ((on(chain).wallet)(text).unwrap(), derivation.rsplit('/').next().unwrap().parse().unwrap());
        let branch = wallet.branches.iter().find(|branch| branch.derivation(position).unwrap() == derivation).unwrap();
        assert_eq!(branch.address(position).unwrap().text, expected, "{text}");
        assert_eq!((branch.is_change, wallet.caution.clone()), (derivation.starts_with("1/"), None), "{text}");
    }
}

#[test]
fn what_cannot_be_watched_is_refused_with_its_cause_and_no_secret() {
    let (key, private) = (xpub("84h/0h/0h"), xprv("84h/0h/0h"));
    let (mistyped, wif) = (private.to_string().replacen('9', "8", 1), private.to_priv().to_wif());
    for (chain, text, cause) in [
        ("bitcoin", key.clone(), &*format!("wpkh({key}/<0;1>/*) sh(wpkh({key}/<0;1>/*)) pkh({key}/<0;1>/*) tr(")),
        ("litecoin-regtest", ZPUB.to_owned(), "zpub is for a mainnet, but the chain is litecoin-regtest"),
        ("bitcoin", UPUB.to_owned(), "upub is for a testnet or regtest, but the chain is bitcoin"),
        ("evm", ZPUB.to_owned(), "zpub is for a mainnet in the Bitcoin family"),
        ("tron", format!("pkh({key}/0/*)"), "a descriptor is for the Bitcoin family"),
        ("solana", key.clone(), "no extended keys"),
        ("dogecoin", format!("sh(wpkh({key}/0/*))"), "has no segwit"),
        ("bitcoin", format!("wpkh({key}/0/*)#00000000"), "checksum"),
        (ANY, format!("wpkh({}/0/*)", &key[..110]), "xpub's checksum or length is wrong"),
        ("bitcoin", format!("wpkh({key}/0h/*)"), "hardened"),
        ("bitcoin", format!("wpkh({key}/0/*')"), "hardened"),
        ("bitcoin", format!("wpkh({key}/<0;1;2>/*)"), "two branches at most"),
        (ANY, format!("wpkh({key}/0/5)"), "depends on the chain"),
        ("bitcoin", format!("multi(1,{key}/0/*)"), "no address"),
        ("bitcoin", format!("wpkh({private}/0/*)"), "private key"),
        ("bitcoin", format!("wpkh({wif})"), "private key"),
        ("evm", private.to_string(), "private key"),
        ("bitcoin", format!("wpkh({mistyped}/0/*)"), ""),
        ("bitcoin", format!("wsh({})", "a".repeat(9000)), "8192 bytes at most"),
    ] {
        let error =
            Entries::from_list([Row { address: &text, ..Row::default() }], on(chain)).err().unwrap().to_string();
        assert!(error.contains(cause), "{text}: {error}");
        assert!(![&private.to_string()[20..40], &wif[20..40]].iter().any(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn a_seed_phrase_is_refused_however_it_is_cut() {
    let words = "Legal winner thank year wave sausage worth useful legal winner thank yellow".split(' ');
    let numbered: String = words.clone().zip(1..).map(|(word, number)| format!("{number}. {word}\n")).collect();
    let of_list = Entries::from_list(words.clone().map(|address| Row { address, ..Row::default() }), on(ANY)).err();
    let of_files = [numbered, words.collect::<Vec<_>>().join(",")].map(|content| read(ANY, content).unwrap_err());
    for error in of_files.into_iter().chain([of_list.unwrap().to_string()]) {
        assert!(error.contains("seed phrase") && !error.contains("winner"), "{error}");
    }
}

#[test]
fn a_descriptor_in_a_file_needs_no_quotes_and_counts_once_however_it_is_exported() {
    let multisig = |path| format!("wsh(sortedmulti(2,{}/{path}/*,{}/{path}/*))", xpub("48h/0h/0h"), xpub("48h/0h/1h"));
    let [both, receive, change] = ["<0;1>", "0", "1"].map(multisig);
    let branches = |content: &str| {
        let entries =
            Entries::from_file(file(content).path(), on("bitcoin"), None, Some(Gap(5))).map_err(|e| e.to_string())?;
        let parts = entries
            .branches()
            .iter()
            .map(|(id, entry)| (id.clone(), entry.kind != BranchKind::Receiving, entry.label.clone(), entry.gap));
        Ok::<_, String>(parts.collect::<Vec<_>>())
    };
    let clean = branches(&format!("address,label\n\"{both}\",shop\n")).unwrap();
    assert_eq!(clean.iter().filter(|(_, is_change, ..)| *is_change).count(), 1);
    for content in [
        format!("{both},shop"),
        format!("{both};shop\r\n"),
        format!("Label\tDescriptor\tGap\nshop\t{both}\t5.0\n"),
        format!("# Both:\n{both},shop\n\n# Receive:\n{receive}\n# Change:\n{change}\n"),
        format!("{change},shop\n{receive},shop\n"),
    ] {
        assert_eq!(branches(&content), Ok(clean.clone()), "{content}");
    }
    assert!(
        branches(&format!("{both},shop\n{receive},bar\n"))
            .unwrap_err()
            .contains("line 2: this wallet is listed before")
    );
    assert!(branches(&format!("address,gap\n{both},0\n")).unwrap_err().contains("a gap is"));

    let for_deposits = Row { address: &change, role: Some(Role::Deposit), ..Row::default() };
    assert!(
        Entries::from_list([for_deposits], on("bitcoin"))
            .unwrap()
            .branches()
            .values()
            .all(|entry| entry.kind == BranchKind::Receiving)
    );
}

#[test]
fn a_descriptor_of_one_address_is_that_address_and_a_column_of_keys_gives_way_to_one_of_addresses() {
    let single = format!("wpkh({ZPUB}/0/1)");
    let entries = Entries::from_list([Row { address: &single, ..Row::default() }], on("bitcoin")).unwrap();
    let addresses: Vec<_> = entries.iter().map(|entry| entry.address.text).collect();
    assert_eq!((addresses, entries.wallets()), (vec!["bc1qnjg0jd8228aq7egyzacy8cys3knf9xvrerkf9g".to_owned()], 0));
    for content in [format!("Customer,ETH Address,xpub,gap\nbob,{A},{TAPROOT},wide\n"), format!("{A},bob,{TAPROOT}\n")]
    {
        assert!(read("evm", &content).unwrap()[0].starts_with(&format!("{A}|bob|")), "{content}");
    }
}
