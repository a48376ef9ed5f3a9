//! Rearranging 16-bit elements in registers: with AVX2 where the processor has it, else with 128-bit vectors.

use wide::i16x8;

pub const HALF: usize = 8;

/// Sixteen elements. A shuffle treats the two halves alike, and never mixes them.
pub type Line = [i16x8; 2];

pub trait Shuffles: Copy {
    /// Only what is inlined into `work` is compiled for these instructions.
    fn run(self, work: impl FnOnce());

    fn transpose(self, lines: [Line; HALF]) -> [Line; HALF];

    /// Of eight triples in a row: the first elements, the second ones and the third ones.
    fn split_triples(self, lines: [Line; 3]) -> [Line; 3];
}

#[derive(Clone, Copy)]
pub struct Portable;

impl Shuffles for Portable {
    fn run(self, work: impl FnOnce()) {
        work();
    }

    #[inline(always)]
    fn transpose(self, lines: [Line; HALF]) -> [Line; HALF] {
        let low = i16x8::transpose(std::array::from_fn(|at| lines[at][0]));
        let high = i16x8::transpose(std::array::from_fn(|at| lines[at][1]));
        std::array::from_fn(|at| [low[at], high[at]])
    }

    #[inline(always)]
    fn split_triples(self, lines: [Line; 3]) -> [Line; 3] {
        let element = |half: usize, at: usize| lines[at / HALF][half].as_array()[at % HALF];
        let pick = |half, first| i16x8::from_array(std::array::from_fn(|at| element(half, first + 3 * at)));
        [0, 1, 2].map(|first| [pick(0, first), pick(1, first)])
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::__m256i;

    use bytemuck::cast;
    use pulp::x86::V3;

    use super::{HALF, Line, Shuffles};

    /// Element `first + 3 * n` of three lines lies at that index modulo 8, so blending them loses none.
    const fn every_third(first: usize) -> [u8; 32] {
        let (mut bytes, mut at) = ([0; 32], 0);
        while at < 32 {
            bytes[at] = ((first + at % 16 / 2 * 3) % HALF * 2 + at % 2) as u8;
            at += 1;
        }
        bytes
    }

    impl Shuffles for V3 {
        fn run(self, work: impl FnOnce()) {
            self.vectorize(work);
        }

        #[inline(always)]
        fn transpose(self, lines: [Line; HALF]) -> [Line; HALF] {
            let mut lines: [__m256i; HALF] = cast(lines);
            // Three perfect shuffles make a transposition.
            for _ in 0..3 {
                let before = lines;
                for at in 0..HALF / 2 {
                    lines[2 * at] = self.avx2._mm256_unpacklo_epi16(before[at], before[at + HALF / 2]);
                    lines[2 * at + 1] = self.avx2._mm256_unpackhi_epi16(before[at], before[at + HALF / 2]);
                }
            }
            cast(lines)
        }

        #[inline(always)]
        fn split_triples(self, lines: [Line; 3]) -> [Line; 3] {
            let [a, b, c] = cast(lines);
            cast([gather::<0>(self, a, b, c), gather::<1>(self, c, a, b), gather::<2>(self, b, c, a)])
        }
    }

    /// Takes places 0, 3 and 6 from `a`, 1, 4 and 7 from `b`, and the rest from `c`.
    #[inline(always)]
    fn gather<const FIRST: usize>(V3 { avx2, .. }: V3, a: __m256i, b: __m256i, c: __m256i) -> __m256i {
        let blend = avx2._mm256_blend_epi16::<0b0010_0100>(avx2._mm256_blend_epi16::<0b1001_0010>(a, b), c);
        avx2._mm256_shuffle_epi8(blend, cast(const { every_third(FIRST) }))
    }
}
