//! Proof of work, which is what makes a forged block costly.

use std::ops::RangeInclusive;

use alloy_primitives::U256;

use super::auxpow::AuxPow;
use super::block::{Hash, Header};
use super::check;
use super::network::{Flavour, Network};
use crate::chain::Checks;
use crate::model::Height;
use crate::pool::Fault;

const SIGN_BIT: u32 = 0x0080_0000;
const RETARGET_BLOCKS: u64 = 2016;
/// From here on Dogecoin's target moves with every block, and before it with every 240th.
const DIGISHIELD_FROM: Height = 145_000;

/// `None` if the bits are negative, zero or too large.
fn target(bits: u32) -> Option<U256> {
    let (bytes, mantissa) = ((bits >> 24) as usize, U256::from(bits & (SIGN_BIT - 1)));
    let target = match bytes.checked_sub(3) {
        Some(zeros) => mantissa.checked_shl(8 * zeros)?,
        None => mantissa >> (8 * (3 - bytes)),
    };
    (bits & SIGN_BIT == 0 && !target.is_zero()).then_some(target)
}

/// What is left of a target in the form of `bits`, which keeps 23 of them.
fn rounded(target: U256) -> U256 {
    let dropped = 8 * (target.bit_len() + 1).div_ceil(8).saturating_sub(3);
    target >> dropped << dropped
}

fn scrypt(header: &[u8]) -> Hash {
    let params = scrypt::Params::new(10, 1, 1).expect("Litecoin's parameters");
    let mut hash = [0; 32];
    scrypt::scrypt(header, header, &params, &mut hash).expect("32 bytes are a valid length");
    hash
}

fn own_target(header: &Header, network: &Network) -> Result<U256, Fault> {
    let own = target(header.bits).filter(|own| Some(*own) <= target(network.easiest));
    own.ok_or_else(|| check::WORK.failed(format!("its bits {:#010x} are no target of {}", header.bits, network.name)))
}

/// The checks that need no other block.
pub fn check(
    header: &Header,
    auxpow: Option<&AuxPow>,
    height: Height,
    network: &Network,
    checks: &Checks,
) -> Result<(), Fault> {
    if !checks.include(check::WORK) {
        return Ok(());
    }
    let own = own_target(header, network)?;
    let hash = match (network.flavour, auxpow) {
        (Flavour::Bitcoin, _) => header.hash,
        (_, None) => scrypt(&header.bytes),
        (_, Some(auxpow)) => {
            auxpow.check(header, network).map_err(|cause| check::WORK.failed(format!("its AuxPoW {cause}")))?;
            scrypt(&auxpow.parent.bytes)
        }
    };
    if U256::from_le_bytes(hash) > own {
        return Err(check::WORK.failed("its proof of work does not reach its target"));
    }
    let Some(difficulty) = network.difficulty.filter(|_| checks.include(check::DIFFICULTY)) else { return Ok(()) };
    let Some((anchor, bits)) = difficulty.anchors.iter().rfind(|(anchor, _)| *anchor <= height) else { return Ok(()) };
    if Some(own / U256::from(difficulty.slack)) > target(*bits) {
        let slack = difficulty.slack;
        return Err(check::DIFFICULTY.failed(format!("it has less than 1/{slack} of the work of block {anchor}")));
    }
    Ok(())
}

/// The targets that a block may have after one with the target `before`.
fn allowed_after(before: U256, height: Height, network: &Network) -> RangeInclusive<U256> {
    // Each bound is a fraction of `before`.
    let (least, most) = match network.flavour {
        Flavour::Dogecoin if height >= DIGISHIELD_FROM => ((3, 4), (3, 2)),
        Flavour::Dogecoin if !height.is_multiple_of(240) => ((1, 1), (1, 1)),
        Flavour::Dogecoin if height <= 5000 => ((1, 16), (4, 1)),
        Flavour::Dogecoin if height <= 10_000 => ((1, 8), (4, 1)),
        Flavour::Bitcoin | Flavour::Litecoin if !height.is_multiple_of(RETARGET_BLOCKS) => ((1, 1), (1, 1)),
        _ => ((1, 4), (4, 1)),
    };
    let scaled = |(times, by): (u64, u64)| rounded(before.saturating_mul(U256::from(times)) / U256::from(by));
    scaled(least)..=scaled(most)
}

/// For a network that has a [`Network::difficulty`].
pub fn check_step(parent_bits: u32, bits: u32, height: Height, network: &Network) -> Result<(), Fault> {
    match target(parent_bits).zip(target(bits)) {
        Some((before, own)) if allowed_after(before, height, network).contains(&own) => Ok(()),
        _ => {
            Err(check::DIFFICULTY
                .failed(format!("its bits {bits:#010x} cannot follow its parent's {parent_bits:#010x}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_read_and_rounded_as_another_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let number = U256::from_limbs([rng.u64(..), rng.u64(..), rng.u64(..), rng.u64(..)]) >> rng.usize(..240);
            let bits = bitcoin::Target::from_le_bytes(number.to_le_bytes()).to_compact_lossy().to_consensus();
            assert_eq!(target(bits), Some(rounded(number)), "{bits:#x}");
        }
        assert_eq!([0x1d80_ffff, 0x1d00_0000, 0x0100_ffff, 0x2200_ffff, 0xff00_0001].map(target), [None; 5]);
    }

    #[test]
    fn a_target_moves_only_when_and_as_far_as_its_chain_lets_it() {
        for (name, height, before, bits, is_allowed) in [
            ("bitcoin", 2017, 0x1c05_a3f4, 0x1c05_a3f4, true),
            ("bitcoin", 2017, 0x1c05_a3f4, 0x1c05_a3f5, false),
            ("bitcoin", 68_544, 0x1c05_a3f4, 0x1c01_68fd, true),
            ("bitcoin", 68_544, 0x1c05_a3f4, 0x1c01_68fc, false),
            ("litecoin", 578_592, 0x1b07_5cf1, 0x1b01_d73c, true),
            ("litecoin", 1_001_952, 0x1b01_5318, 0x1b05_4c60, true),
            ("litecoin", 1_001_952, 0x1b01_5318, 0x1b05_4c61, false),
            ("dogecoin", 240, 0x1e0f_fff0, 0x1e00_ffff, true),
            ("dogecoin", 241, 0x1e0f_fff0, 0x1e00_ffff, false),
            ("dogecoin", 10_080, 0x1e0f_fff0, 0x1e00_ffff, false),
            ("dogecoin", 145_108, 0x1b34_39cd, 0x1b4e_56b3, true),
            ("dogecoin", 145_108, 0x1b34_39cd, 0x1b4e_56b4, false),
            ("dogecoin", 149_424, 0x1b44_6f21, 0x1b33_5358, true),
            ("dogecoin", 149_424, 0x1b44_6f21, 0x1b33_5357, false),
        ] {
            let verdict = check_step(before, bits, height, Network::named(name).unwrap());
            assert_eq!(verdict.is_ok(), is_allowed, "{name} {height} {bits:#x}");
        }
    }
}
