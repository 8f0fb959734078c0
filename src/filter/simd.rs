//! Vector instructions for the filters, chosen at run time.
#![allow(unsafe_code)]

/// 512 bits that fill one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u32; 16]);

/// Whether the line has bit `(hash × multiplier) >> 23` set for each of the first `probes`
/// multipliers. `None` if this processor lacks the instructions.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(super) fn all_set(line: &Line, hash: u32, multipliers: &[u32; 16], probes: u8) -> Option<bool> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return Some(unsafe { all_set_avx2(line, hash, multipliers, probes) });
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn all_set_avx2(line: &Line, hash: u32, multipliers: &[u32; 16], probes: u8) -> bool {
    use std::arch::x86_64::*;

    // SAFETY: both types are 64 bytes of integers, for which any bits are valid.
    let halves = |words: &[u32; 16]| unsafe { std::mem::transmute::<_, [__m256i; 2]>(*words) };
    let [low, high] = halves(&line.0);
    // Eight probes at once. A product's top four bits pick a word, and the next five a bit of it.
    let probe = |multipliers| {
        let product = _mm256_mullo_epi32(_mm256_set1_epi32(hash as i32), multipliers);
        let word_index = _mm256_srli_epi32::<28>(product);
        let word = _mm256_blendv_epi8(
            _mm256_permutevar8x32_epi32(low, word_index),
            _mm256_permutevar8x32_epi32(high, word_index),
            _mm256_srai_epi32::<31>(product),
        );
        let bit_index = _mm256_srli_epi32::<27>(_mm256_slli_epi32::<4>(product));
        let bit_on_top = _mm256_slli_epi32::<31>(_mm256_srlv_epi32(word, bit_index));
        _mm256_movemask_ps(_mm256_castsi256_ps(bit_on_top))
    };
    let [first, second] = halves(multipliers);
    let set = if probes <= 8 { probe(first) } else { probe(first) | probe(second) << 8 };
    set.trailing_ones() >= probes.into()
}
