//! Keccak-256 of many inputs, several at once. The instructions are chosen at run time.

#[cfg(target_arch = "x86_64")]
mod avx512;

use std::cmp::Reverse;

use alloy_primitives::B256;
use keccak::{Backend, BackendClosure, Keccak, ParState1600};

const RATE: usize = 136;
/// Fewer inputs than this would leave the library's lanes idle.
const LANES: usize = 4;

/// One hash for each input, in their order.
pub fn hash_all(inputs: &[&[u8]]) -> Vec<B256> {
    if inputs.len() < LANES {
        return inputs.iter().map(alloy_primitives::keccak256).collect();
    }
    let mut hashes = vec![B256::ZERO; inputs.len()];
    let sponges = Sponges { inputs, hashes: &mut hashes };
    #[cfg(target_arch = "x86_64")]
    if let Some(lanes) = avx512::EightLanes::new() {
        sponges.run(lanes);
        return hashes;
    }
    Keccak::new().with_backend(sponges);
    hashes
}

/// The work that is handed to the chosen instructions. `hashes` is as long as `inputs`.
struct Sponges<'a> {
    inputs: &'a [&'a [u8]],
    hashes: &'a mut [B256],
}

/// States that are permuted together, in the layout that their instructions need.
trait Lanes {
    fn count(&self) -> usize;

    /// The 25 of one state.
    fn words(&mut self, lane: usize) -> impl Iterator<Item = &mut u64>;

    fn permute(&mut self);
}

/// Those of the library, one state after another.
struct InLibrary<B: Backend>(ParState1600<B>);

impl<B: Backend> Lanes for InLibrary<B> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn words(&mut self, lane: usize) -> impl Iterator<Item = &mut u64> {
        self.0[lane].iter_mut()
    }

    fn permute(&mut self) {
        B::get_par_f1600()(&mut self.0);
    }
}

impl BackendClosure for Sponges<'_> {
    fn call_once<B: Backend>(self) {
        self.run(InLibrary::<B>(Default::default()));
    }
}

impl Sponges<'_> {
    /// Each lane takes the next input as soon as it has finished one. The longest go first, so that all end together.
    fn run(self, mut lanes: impl Lanes) {
        let mut waiting: Vec<_> = self.inputs.iter().map(|input| Some(*input)).enumerate().collect();
        waiting.sort_unstable_by_key(|(_, input)| Reverse(input.map_or(0, <[u8]>::len) / RATE));
        let mut waiting = waiting.into_iter();
        // For each lane, its input's index and what is left of it: `None` once the padding is in.
        let mut work: Vec<_> = (0..lanes.count()).map(|_| waiting.next()).collect();
        while work.iter().any(Option::is_some) {
            for (lane, work) in work.iter_mut().enumerate() {
                if let Some((_, rest)) = work {
                    *rest = rest.and_then(|input| absorb(lanes.words(lane), input));
                }
            }
            lanes.permute();
            for (lane, work) in work.iter_mut().enumerate() {
                if let Some((index, None)) = *work {
                    for (bytes, word) in self.hashes[index].as_chunks_mut().0.iter_mut().zip(lanes.words(lane)) {
                        *bytes = word.to_le_bytes();
                    }
                    lanes.words(lane).for_each(|word| *word = 0);
                    *work = waiting.next();
                }
            }
        }
    }
}

/// Absorbs one block and returns the rest, or pads the last one.
fn absorb<'a, 'w>(state: impl Iterator<Item = &'w mut u64>, input: &'a [u8]) -> Option<&'a [u8]> {
    let xor = |block: &[u8; RATE]| {
        state.zip(block.as_chunks().0).for_each(|(word, bytes)| *word ^= u64::from_le_bytes(*bytes));
    };
    if let Some((block, rest)) = input.split_first_chunk() {
        xor(block);
        return Some(rest);
    }
    let mut last = [0; RATE];
    last[..input.len()].copy_from_slice(input);
    last[input.len()] = 0x01;
    last[RATE - 1] |= 0x80;
    xor(&last);
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_around_the_rate_agrees_with_the_plain_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut inputs: Vec<Vec<u8>> = (0..3 * RATE + 2).map(|n| (0..n).map(|_| rng.u8(..)).collect()).collect();
        rng.shuffle(&mut inputs);
        for count in [0, 1, 3, 4, 5, 8, 9, inputs.len()] {
            let inputs: Vec<_> = inputs[..count].iter().map(Vec::as_slice).collect();
            let expected: Vec<_> = inputs.iter().map(alloy_primitives::keccak256).collect();
            assert_eq!(hash_all(&inputs), expected);
            // As on a processor without AVX-512.
            let mut hashes = vec![B256::ZERO; count];
            Keccak::new().with_backend(Sponges { inputs: &inputs, hashes: &mut hashes });
            assert_eq!(hashes, expected);
        }
    }
}
