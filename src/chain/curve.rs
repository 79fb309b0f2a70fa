//! Adds a multiple of the generator to a public key, which is nearly all of the work of deriving an address.
//!
//! libsecp256k1 doubles and adds for that. Summing points from a table takes a quarter of the time, and nothing here is
//! secret, so the time may vary.

use std::sync::LazyLock;

use bitcoin::secp256k1::{PublicKey, Scalar, Secp256k1, SecretKey};

/// For each byte of a number, from the highest, the generator's multiple for each value from 1 on.
static MULTIPLES: LazyLock<Vec<Vec<PublicKey>>> = LazyLock::new(|| {
    let curve = Secp256k1::signing_only();
    let of_byte = |place| {
        let one: [u8; 32] = std::array::from_fn(|index| u8::from(index == place));
        let unit = SecretKey::from_slice(&one).expect("a power of two is a key").public_key(&curve);
        std::iter::successors(Some(unit), |multiple| multiple.combine(&unit).ok()).take(u8::MAX.into()).collect()
    };
    (0..32).map(of_byte).collect()
});

/// `None` if the sum is the point at infinity, which no one can bring about.
pub fn tweaked(key: &PublicKey, tweak: Scalar) -> Option<PublicKey> {
    let places = MULTIPLES.iter().zip(tweak.to_be_bytes());
    let parts = places.filter_map(|(multiples, byte)| multiples.get(usize::from(byte.checked_sub(1)?)));
    PublicKey::combine_keys(&parts.chain([key]).collect::<Vec<_>>()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_the_library_does() {
        let (curve, mut rng) = (Secp256k1::new(), fastrand::Rng::with_seed(1));
        let random = std::iter::repeat_with(|| Scalar::from_be_bytes(std::array::from_fn(|_| rng.u8(..))).unwrap());
        let mut key = MULTIPLES[31][0];
        for tweak in [Scalar::ONE, Scalar::ZERO, Scalar::MAX].into_iter().chain(random.take(2000)) {
            let expected = key.add_exp_tweak(&curve, &tweak).unwrap();
            assert_eq!(tweaked(&key, tweak), Some(expected));
            key = expected;
        }
    }
}
