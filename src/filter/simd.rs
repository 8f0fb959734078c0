//! Vector instructions for the filters: AVX2 or NEON, if the processor has them.
#![allow(unsafe_code)]

/// 512 bits that fill one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct Line(pub [u32; 16]);

/// Whether the line has bit `(hash × multiplier) >> 23` set for each of the first `probes`
/// multipliers. Returns `None` if this processor lacks the instructions.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn all_set(line: &Line, hash: u32, multipliers: &[u32; 16], probes: u8) -> Option<bool> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return Some(unsafe { all_set_avx2(line, hash, multipliers, probes) });
    }
    #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        return Some(unsafe { all_set_neon(line, hash, multipliers, probes) });
    }
    None
}

/// Counts the `lines`, each with its number of probes, that come before the first for which [`all_set`] is
/// not `Some(false)`. With AVX2 this is one tight loop, so the waits for many lines overlap.
#[inline(always)]
pub(super) fn count_unset<'a>(
    lines: impl Iterator<Item = (&'a Line, u8)>,
    hash: u32,
    multipliers: &[u32; 16],
) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { count_unset_avx2(lines, hash, multipliers) };
    }
    lines
        .take_while(|&(line, probes)| all_set(line, hash, multipliers, probes) == Some(false))
        .count()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn count_unset_avx2<'a>(
    lines: impl Iterator<Item = (&'a Line, u8)>,
    hash: u32,
    multipliers: &[u32; 16],
) -> usize {
    // `take_while` would not be inlined here, because it is not compiled for AVX2.
    let (mut count, multipliers) = (0, *multipliers);
    for (line, probes) in lines {
        if all_set_avx2(line, hash, &multipliers, probes) {
            break;
        }
        count += 1;
    }
    count
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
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

#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
#[target_feature(enable = "neon")]
#[inline]
fn all_set_neon(line: &Line, hash: u32, multipliers: &[u32; 16], probes: u8) -> bool {
    use std::arch::aarch64::*;
    use std::mem::transmute;

    // SAFETY: each pair of types is integers of the same total size, for which any bits are valid.
    let (bytes, multipliers, lanes) = unsafe {
        (
            transmute::<[u32; 16], uint8x16x4_t>(line.0),
            transmute::<[u32; 16], [uint32x4_t; 4]>(*multipliers),
            transmute::<[u8; 16], uint8x16_t>(std::array::from_fn(|lane| lane as u8)),
        )
    };
    // Sixteen probes at once. A product's top six bits pick a byte, and the next three a bit of it.
    let [a, b, c, d] = multipliers.map(|four| vreinterpretq_u16_u32(vmulq_n_u32(four, hash)));
    let [first, second] = [vuzp2q_u16(a, b), vuzp2q_u16(c, d)].map(|top| vshrq_n_u16::<7>(top));
    let byte = vqtbl4q_u8(bytes, vcombine_u8(vshrn_n_u16::<3>(first), vshrn_n_u16::<3>(second)));
    let bit_index = vandq_u8(vcombine_u8(vmovn_u16(first), vmovn_u16(second)), vdupq_n_u8(7));
    let is_set = vtstq_u8(byte, vshlq_u8(vdupq_n_u8(1), vreinterpretq_s8_u8(bit_index)));
    let is_unused = vcgeq_u8(lanes, vdupq_n_u8(probes));
    vminvq_u8(vorrq_u8(is_set, is_unused)) != 0
}
