//! Keccak-256 of many inputs, several at once. The instructions are chosen at run time.

use alloy_primitives::B256;
use keccak::{Backend, BackendClosure, Keccak, ParState1600, State1600};

const RATE: usize = 136;
/// Fewer inputs than this would leave lanes idle.
const LANES: usize = 4;

/// One hash for each input, in their order.
pub fn hash_all(inputs: &[&[u8]]) -> Vec<B256> {
    if inputs.len() < LANES {
        return inputs.iter().map(alloy_primitives::keccak256).collect();
    }
    let mut hashes = vec![B256::ZERO; inputs.len()];
    Keccak::new().with_backend(Sponges { inputs, hashes: &mut hashes });
    hashes
}

/// The work that is handed to the chosen backend. `hashes` is as long as `inputs`.
struct Sponges<'a> {
    inputs: &'a [&'a [u8]],
    hashes: &'a mut [B256],
}

impl BackendClosure for Sponges<'_> {
    /// Each lane takes the next input as soon as it has finished one, so inputs need not be of equal length.
    fn call_once<B: Backend>(self) {
        let permute = B::get_par_f1600();
        let mut states = ParState1600::<B>::default();
        let mut waiting = self.inputs.iter().copied().enumerate();
        // For each lane, its input's index and what is left of it: `None` once the padding is in.
        let mut lanes: Vec<_> = states.iter().map(|_| waiting.next().map(|(i, input)| (i, Some(input)))).collect();
        while lanes.iter().any(Option::is_some) {
            for (state, lane) in states.iter_mut().zip(&mut lanes) {
                if let Some((_, rest)) = lane {
                    *rest = rest.and_then(|input| absorb(state, input));
                }
            }
            permute(&mut states);
            for (state, lane) in states.iter_mut().zip(&mut lanes) {
                if let Some((index, None)) = *lane {
                    for (bytes, word) in self.hashes[index].as_chunks_mut().0.iter_mut().zip(*state) {
                        *bytes = word.to_le_bytes();
                    }
                    *state = State1600::default();
                    *lane = waiting.next().map(|(index, input)| (index, Some(input)));
                }
            }
        }
    }
}

/// Absorbs one block and returns the rest, or pads the last one.
fn absorb<'a>(state: &mut State1600, input: &'a [u8]) -> Option<&'a [u8]> {
    let mut xor = |block: &[u8; RATE]| {
        state.iter_mut().zip(block.as_chunks().0).for_each(|(word, bytes)| *word ^= u64::from_le_bytes(*bytes));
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
            assert_eq!(hash_all(&inputs), inputs.iter().map(alloy_primitives::keccak256).collect::<Vec<_>>());
        }
    }
}
