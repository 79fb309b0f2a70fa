//! Output descriptors (BIP 380 to 389), and the bare keys that stand for one.

use std::collections::BTreeMap;

use bitcoin::key::{Parity, TapTweak};
use bitcoin::{PublicKey, ScriptBuf, TapTweakHash};
use miniscript::descriptor::DescriptorType::{ShSortedMulti, ShWshSortedMulti, WshSortedMulti};
use miniscript::descriptor::checksum::verify_checksum;
use miniscript::descriptor::{SinglePub, SinglePubKey};
use miniscript::{Descriptor, DescriptorPublicKey, Translator, translate_hash_clone};

use super::network::{NETWORKS, Network};
use crate::chain::curve::tweaked;
use crate::chain::extended::{Parent, Prefix, Scripts, has_path, with_plain_keys};
use crate::watch::{Branch, Wallet, is_descriptor, masked};

const BOTH_BRANCHES: &str = "/<0;1>/*";

/// Reads a descriptor or a bare key of one network.
pub fn wallet(text: &str, network: &'static Network) -> Result<Wallet, String> {
    let unsummed = verify_checksum(text).map_err(|error| format!("{error}; copy it again, whole"))?;
    // BIP 388 has this short form.
    let (plain, prefixes) = with_plain_keys(&unsummed.replace("/**", BOTH_BRANCHES))?;
    if let Some(other) = prefixes.iter().find(|prefix| !is_for(prefix, network)) {
        return Err(format!("its {} is for {}, but the chain is {}", other.letters, other.network(), network.name));
    }
    let written = match prefixes.first() {
        Some(prefix) if !is_descriptor(text) => descriptor_of_key(unsummed, &plain, prefix)?,
        _ => plain,
    };
    if ["addr(", "raw(", "rawtr(", "combo("].iter().any(|name| written.starts_with(name)) {
        return Err("addr, raw, rawtr and combo are not read; give the address, or pkh, wpkh, sh, wsh or tr".to_owned());
    }
    let paths = written.parse().and_then(Descriptor::into_single_descriptors);
    let paths = paths.map_err(|error| masked(&error.to_string()))?;
    let mut branches = paths.into_iter().map(|path| branch(path, network)).collect::<Result<Vec<_>, _>>()?;
    match &mut branches[..] {
        // Bitcoin Core exports the change branch as a descriptor of its own.
        [only] => only.is_change = only.path.as_ref().is_some_and(|path| path.rsplit('/').nth(1) == Some("1")),
        [_, second] => second.is_change = true,
        _ => return Err("a wallet has two branches at most: one for receiving, and one for change".to_owned()),
    }
    let is_one_address = !prefixes.is_empty() && branches[0].path.is_none();
    let caution =
        format!("a descriptor has no *, so it is one address; for a wallet, write {BOTH_BRANCHES} after its key");
    Ok(Wallet { branches, caution: is_one_address.then_some(caution) })
}

fn is_for(prefix: &Prefix, network: &Network) -> bool {
    prefix.is_for_tests == network.is_for_tests()
        && prefix.coin.is_none_or(|coin| coin == network.flavour.coin().symbol)
}

/// The first that the text's keys are for, where no chain says which is meant.
pub fn likeliest_network(text: &str) -> &'static Network {
    let prefixes = with_plain_keys(text).map_or(Vec::new(), |(_, prefixes)| prefixes);
    NETWORKS.iter().find(|network| prefixes.iter().all(|prefix| is_for(prefix, network))).unwrap_or(&NETWORKS[0])
}

/// `plain` is the key that was `given`, spelt as BIP 32 has it.
fn descriptor_of_key(given: &str, plain: &str, prefix: &Prefix) -> Result<String, String> {
    let (letters, path) = (prefix.letters, if has_path(given) { "" } else { BOTH_BRANCHES });
    match prefix.scripts {
        Scripts::NestedSegwit => Ok(format!("sh(wpkh({plain}{path}))")),
        Scripts::Segwit => Ok(format!("wpkh({plain}{path})")),
        Scripts::Multisig => {
            Err(format!("a {letters} is one signer's key of a multisig wallet; export its descriptor"))
        }
        Scripts::Unsaid => {
            let key = format!("{given}{path}");
            Err(format!(
                "a bare {letters} is ambiguous, since it does not say which kind of address it is for; give one of \
                 wpkh({key}) sh(wpkh({key})) pkh({key}) tr({key})"
            ))
        }
    }
}

/// The scripts of a descriptor that has one path.
struct Path {
    descriptor: Descriptor<DescriptorPublicKey>,
    parents: BTreeMap<DescriptorPublicKey, Parent>,
}

/// Puts in the keys of one position.
struct KeysAt<'a>(&'a Path, u32);

impl Translator<DescriptorPublicKey> for KeysAt<'_> {
    type TargetPk = PublicKey;
    type Error = ();

    fn pk(&mut self, key: &DescriptorPublicKey) -> Result<PublicKey, ()> {
        let Self(path, position) = self;
        match key {
            DescriptorPublicKey::Single(SinglePub { key: SinglePubKey::FullKey(key), .. }) => Ok(*key),
            DescriptorPublicKey::Single(SinglePub { key: SinglePubKey::XOnly(key), .. }) => {
                Ok(key.public_key(Parity::Even).into())
            }
            _ => path.parents.get(key).and_then(|parent| parent.child(*position)).map(PublicKey::new).ok_or(()),
        }
    }

    translate_hash_clone!(DescriptorPublicKey);
}

/// That of BIP 86, which `miniscript` gives too, but in several times as long.
fn key_path_script(key: &PublicKey) -> Option<ScriptBuf> {
    let (internal, _) = key.inner.x_only_public_key();
    let tweak = TapTweakHash::from_key_and_tweak(internal, None).to_scalar();
    let output = tweaked(&internal.public_key(Parity::Even), tweak)?;
    Some(ScriptBuf::new_p2tr_tweaked(output.x_only_public_key().0.dangerous_assume_tweaked()))
}

impl Path {
    fn script(&self, position: u32) -> Option<ScriptBuf> {
        match self.descriptor.translate_pk(&mut KeysAt(self, position)).ok()? {
            Descriptor::Tr(taproot) if taproot.tap_tree().is_none() => key_path_script(taproot.internal_key()),
            other => Some(other.script_pubkey()),
        }
    }
}

fn branch(descriptor: Descriptor<DescriptorPublicKey>, network: &'static Network) -> Result<Branch, String> {
    if descriptor.desc_type().segwit_version().is_some() && !network.has_segwit() {
        return Err(format!("{} has no segwit, so anyone could spend what these addresses receive", network.name));
    }
    let (mut parents, mut steps) = (BTreeMap::new(), None);
    for key in descriptor.iter_pk() {
        if let DescriptorPublicKey::XPub(extended) = &key {
            let parent = Parent::of(extended)?;
            steps = steps.or_else(|| parent.path.clone());
            parents.insert(key, parent);
        }
    }
    let path = Path { descriptor, parents };
    let first = path.script(0).filter(|script| network.address(script.as_bytes()).is_some());
    let first = first.ok_or("its scripts have no address, as a bare key and a bare multisig have none")?;
    // Keys may happen to be in order at the first position.
    let is_sorted = matches!(path.descriptor.desc_type(), ShSortedMulti | WshSortedMulti | ShWshSortedMulti);
    let first = [first.as_bytes(), &[is_sorted.into()]].concat();
    Ok(Branch::new(&first, steps, move |position| network.address(path.script(position)?.as_bytes())))
}
