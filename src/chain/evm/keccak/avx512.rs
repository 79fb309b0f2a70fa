//! Keccak-f[1600] on eight states at once, in the steps that FIPS 202 names. The library does four at most.

use std::arch::x86_64::{
    __m512i, _mm512_rolv_epi64, _mm512_set1_epi64, _mm512_setzero_si512, _mm512_ternarylogic_epi64, _mm512_xor_si512,
};

use super::Lanes;

/// How far each word is rotated, by row and column.
const OFFSETS: [[i64; 5]; 5] =
    [[0, 1, 62, 28, 27], [36, 44, 6, 55, 20], [3, 10, 43, 25, 39], [41, 45, 15, 21, 8], [18, 2, 61, 56, 14]];
/// The truth tables of `a ^ b ^ c` and of `a ^ (!b & c)`.
const XOR: i32 = 0x96;
const CHI: i32 = 0xd2;
/// Each has seven bits from the standard's shift register.
const ROUND_CONSTANTS: [u64; 24] = {
    let (mut constants, mut register, mut step) = ([0; 24], 1_u8, 0);
    while step < 24 * 7 {
        constants[step / 7] |= (register as u64 & 1) << ((1 << (step % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x71);
        step += 1;
    }
    constants
};

/// Each of its words holds one word of every state. It exists only on a processor with AVX-512.
pub struct EightLanes([__m512i; 25]);

impl EightLanes {
    /// `None` if the processor lacks the instructions.
    pub fn new() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then(|| Self(bytemuck::Zeroable::zeroed()))
    }
}

impl Lanes for EightLanes {
    fn count(&self) -> usize {
        8
    }

    fn words(&mut self, lane: usize) -> impl Iterator<Item = &mut u64> {
        bytemuck::cast_mut::<_, [[u64; 8]; 25]>(&mut self.0).iter_mut().map(move |of_all| &mut of_all[lane])
    }

    fn permute(&mut self) {
        // SAFETY: `new` has found the one feature that it needs.
        unsafe { permute(&mut self.0) }
    }
}

#[target_feature(enable = "avx512f")]
fn permute(words: &mut [__m512i; 25]) {
    for constant in ROUND_CONSTANTS {
        round(words, constant);
    }
}

#[target_feature(enable = "avx512f")]
#[inline]
fn round(words: &mut [__m512i; 25], constant: u64) {
    let xor = |a, b, c| _mm512_ternarylogic_epi64::<XOR>(a, b, c);
    let rotate = |word, bits| _mm512_rolv_epi64(word, _mm512_set1_epi64(bits));
    let mut parity = [_mm512_setzero_si512(); 5];
    for x in 0..5 {
        parity[x] = xor(xor(words[x], words[x + 5], words[x + 10]), words[x + 15], words[x + 20]);
    }
    // Theta, rho and pi.
    let mut moved = [[_mm512_setzero_si512(); 5]; 5];
    for x in 0..5 {
        let (left, right) = (parity[(x + 4) % 5], rotate(parity[(x + 1) % 5], 1));
        for y in 0..5 {
            moved[(2 * x + 3 * y) % 5][y] = rotate(xor(words[x + 5 * y], left, right), OFFSETS[y][x]);
        }
    }
    // Chi and iota.
    for (y, row) in moved.iter().enumerate() {
        for x in 0..5 {
            words[x + 5 * y] = _mm512_ternarylogic_epi64::<CHI>(row[x], row[(x + 1) % 5], row[(x + 2) % 5]);
        }
    }
    words[0] = _mm512_xor_si512(words[0], _mm512_set1_epi64(constant as i64));
}
