/* Attention that reads keys and values where they lie in the cache. They are bfloat16; all sums are float32. */
#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define PAGE 64  /* as in cache.py */
#define GROUP 4  /* query heads that read one key head together */
#define SPAN 256 /* cells at a time */
#define AHEAD 8  /* cells that are fetched before they are needed */

static inline long place_of(int32_t cell, long key_heads, long head, long size) {
    return ((cell / PAGE * key_heads + head) * PAGE + cell % PAGE) * size;
}

static inline __m512 exponential(__m512 x) {
    x = _mm512_max_ps(_mm512_set1_ps(-100), x); /* in this order, a NaN is kept */
    __m512 whole = _mm512_roundscale_ps(x * 1.44269504f, 0), rest = x - whole * 0.69314718f, sum = _mm512_set1_ps(1);
    for (int term = 6; term; term--) sum = 1 + sum * rest * (1.0f / term);
    return _mm512_scalef_ps(sum, whole);
}

/* The total of each of four registers. */
static inline __m128 totals_of(const __m512 *sums) {
    __m512 ab = _mm512_unpacklo_ps(sums[0], sums[1]) + _mm512_unpackhi_ps(sums[0], sums[1]);
    __m512 cd = _mm512_unpacklo_ps(sums[2], sums[3]) + _mm512_unpackhi_ps(sums[2], sums[3]);
    __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

/* The softmax is built span by span: what was summed so far shrinks when a higher score turns up. */
static void attend_group(const uint16_t *const query[GROUP], const uint16_t *keys, const uint16_t *values,
                         const int32_t *cells, long length, long key_heads, long head, long size, float scale,
                         uint16_t *const output[GROUP]) {
    __m512 outputs[size / 64][GROUP][4]; /* in each 32 numbers, first the even ones and then the odd */
    memset(outputs, 0, sizeof outputs);
    __m128 peak = _mm_set1_ps(-1e30f), total = _mm_setzero_ps();
    for (long first = 0; first < length; first += SPAN) {
        long count = length - first < SPAN ? length - first : SPAN, places[SPAN + AHEAD];
        for (long i = 0; i < count + AHEAD; i++)
            places[i] = place_of(cells[first + i < length ? first + i : length - 1], key_heads, head, size);
        __m128 shares[SPAN], before = peak;
        for (long i = 0; i < count; i++) {
            __m512 sums[GROUP] = {0};
            for (long at = 0; at < size; at += 32) {
                _mm_prefetch(keys + places[i + AHEAD] + at, _MM_HINT_T0);
                _mm_prefetch(values + places[i] + at, _MM_HINT_T1);
                __m512bh key = (__m512bh)_mm512_loadu_si512(keys + places[i] + at);
                for (int q = 0; q < GROUP; q++)
                    sums[q] = _mm512_dpbf16_ps(sums[q], key, (__m512bh)_mm512_loadu_si512(query[q] + at));
            }
            peak = _mm_max_ps(peak, shares[i] = totals_of(sums) * scale);
        }
        for (long i = count; i % 4; i++) shares[i] = peak;
        for (long i = 0; i < count; i += 4)
            _mm512_storeu_ps(shares + i, exponential(_mm512_loadu_ps(shares + i) - _mm512_broadcast_f32x4(peak)));
        __m128 shrink = _mm512_castps512_ps128(exponential(_mm512_broadcast_f32x4(before - peak)));
        total *= shrink;
        for (long i = 0; i < count; i++) total += shares[i];
        for (long part = 0; part < size / 64; part++) {
            __m512 sums[GROUP][4];
            for (int q = 0; q < GROUP; q++)
                for (int j = 0; j < 4; j++) sums[q][j] = outputs[part][q][j] * shrink[q];
            for (long i = 0; i < count; i++)
                for (int j = 0; j < 2; j++) {
                    __m512i pairs = _mm512_loadu_si512(values + places[i] + 64 * part + 32 * j);
                    __m512 even = (__m512)_mm512_slli_epi32(pairs, 16), odd = (__m512)(pairs & _mm512_set1_epi32(-65536));
                    for (int q = 0; q < GROUP; q++) {
                        __m512 share = _mm512_set1_ps(((const float *)shares)[GROUP * i + q]);
                        sums[q][2 * j] = _mm512_fmadd_ps(share, even, sums[q][2 * j]);
                        sums[q][2 * j + 1] = _mm512_fmadd_ps(share, odd, sums[q][2 * j + 1]);
                    }
                }
            for (int q = 0; q < GROUP; q++)
                for (int j = 0; j < 4; j++) outputs[part][q][j] = sums[q][j];
        }
    }
    for (long at = 0; at < size; at += 32)
        for (int q = 0; q < GROUP; q++) {
            __m512i halves[2];
            for (int j = 0; j < 2; j++)
                halves[j] = _mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(outputs[at / 64][q][at % 64 / 16 + j] / total[q]));
            _mm512_storeu_si512(output[q] + at, halves[0] | _mm512_slli_epi32(halves[1], 16));
        }
}

/* Stores the new keys and values, then attends. A token reads `cells[starts[token]:ends[token]]`; the last is its own. */
void attention(const uint16_t *queries, const uint16_t *new_keys, const uint16_t *new_values, uint16_t *keys,
               uint16_t *values, const int32_t *cells, const int64_t *starts, const int64_t *ends, uint16_t *output,
               long tokens, long heads, long key_heads, long size, long threads, float scale) {
    for (long token = 0; token < tokens; token++)
        for (long head = 0; head < key_heads; head++) {
            long place = place_of(cells[ends[token] - 1], key_heads, head, size), from = (token * key_heads + head) * size;
            memcpy(keys + place, new_keys + from, 2 * size);
            memcpy(values + place, new_values + from, 2 * size);
        }
    long repeats = heads / key_heads;
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(threads)
    for (long head = 0; head < key_heads; head++)
        for (long token = 0; token < tokens; token++)
            for (long first = 0; first < repeats; first += GROUP) {
                const uint16_t *from[GROUP];
                uint16_t *to[GROUP];
                for (long q = 0; q < GROUP; q++) { /* a short group does its last head again */
                    long at = (token * heads + head * repeats + (first + q < repeats ? first + q : repeats - 1)) * size;
                    from[q] = queries + at, to[q] = output + at;
                }
                long length = ends[token] - starts[token];
                attend_group(from, keys, values, cells + starts[token], length, key_heads, head, size, scale, to);
            }
}
