/* The whole of an 8-bit linear layer in one call. Its arithmetic is that of int8.py. */
#include <immintrin.h>
#include <stdint.h>

#define PANEL 32 /* outputs at a time: two registers */
#define TILE 12  /* rows at a time: 24 of the 32 registers hold sums */
#define RUN 256  /* words of four inputs at a time, so that their weights stay in the nearest caches */
#define MOST_ROWS 192

static inline __m512 widened(__m256i numbers) {
    return (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(numbers), 16);
}

static inline __m256i narrowed(__m512 numbers) { return (__m256i)_mm512_cvtneps_pbh(numbers); }

/* Multiplies 64 numbers by the Hadamard matrix, and rounds as a product in bfloat16 does. */
static inline void rotate(const uint16_t *input, __m512 *turned) {
    __m512 part[4];
    for (int i = 0; i < 4; i++) {
        __m512 own = widened(_mm256_loadu_si256((const __m256i *)input + i));
#define BUTTERFLY(other, upper) own = _mm512_mask_sub_ps(own + (other), upper, other, own)
        BUTTERFLY(_mm512_permute_ps(own, 0xB1), 0xAAAA);
        BUTTERFLY(_mm512_permute_ps(own, 0x4E), 0xCCCC);
        BUTTERFLY(_mm512_shuffle_f32x4(own, own, 0xB1), 0xF0F0);
        BUTTERFLY(_mm512_shuffle_f32x4(own, own, 0x4E), 0xFF00);
        part[i] = own;
    }
    __m512 a = part[0] + part[1], b = part[0] - part[1], c = part[2] + part[3], d = part[2] - part[3];
    __m512 sums[4] = {a + c, b + d, a - c, b - d};
    for (int i = 0; i < 4; i++) turned[i] = widened(narrowed(sums[i]));
}

/* Writes one row in 8 bits, four numbers to every `stride`-th word, and returns the size of its step. */
static float quantize(const uint16_t *input, long width, uint32_t *codes, long stride) {
    __m512 turned[width / 16];
    __m512i largest = _mm512_setzero_si512(); /* compared as bits, so that a NaN is not lost */
    for (long i = 0; i < width / 16; i += 4) rotate(input + 16 * i, turned + i);
    for (long i = 0; i < width / 16; i++) largest = _mm512_max_epi32(largest, (__m512i)_mm512_abs_ps(turned[i]));
    float peak = ((__m512)_mm512_set1_epi32(_mm512_reduce_max_epi32(largest)))[0];
    float step = (peak < 1e-30f ? 1e-30f : peak) / 127;
    for (long i = 0; i < width / 16; i++) {
        __v4su words = (__v4su)_mm512_cvtepi32_epi8(_mm512_cvttps_epi32(turned[i] / step + 128.5f));
        for (int j = 0; j < 4; j++) codes[(4 * i + j) * stride] = words[j];
    }
    return step;
}

/* While it multiplies by one run of weights, it fetches its share of the next. */
static inline __attribute__((always_inline)) void add_products(
    const int rows, long words, const uint32_t *codes, const __m512i *weights, const char *ahead, long pace,
    __m512i totals[][2]) {
    __m512i sums[TILE][2];
#pragma GCC unroll 12
    for (int row = 0; row < rows; row++) sums[row][0] = totals[row][0], sums[row][1] = totals[row][1];
    for (long word = 0; word < words; word++, codes += rows, weights += 2, ahead += pace) {
        _mm_prefetch(ahead, _MM_HINT_T1);
        _mm_prefetch(ahead + pace / 2, _MM_HINT_T1);
        __m512i low = _mm512_loadu_si512(weights), high = _mm512_loadu_si512(weights + 1);
#pragma GCC unroll 12
        for (int row = 0; row < rows; row++) {
            __m512i four = _mm512_set1_epi32(codes[row]);
            /* With the intrinsic, GCC copies each sum to another register and back. */
            asm("vpdpbusd %2, %1, %0" : "+v"(sums[row][0]) : "v"(four), "v"(low));
            asm("vpdpbusd %2, %1, %0" : "+v"(sums[row][1]) : "v"(four), "v"(high));
        }
    }
#pragma GCC unroll 12
    for (int row = 0; row < rows; row++) totals[row][0] = sums[row][0], totals[row][1] = sums[row][1];
}

/* The rows are split evenly into tiles, and a tile's codes are (word, row). */
static void add_panel(long rows, long tiles, long words, const uint32_t *codes, const __m512i *weights, __m512i totals[][2]) {
    long pace = (4 * PANEL + tiles - 1) / tiles;
    for (long start = 0; start < words; start += RUN)
        for (long tile = 0, first = 0, count; tile < tiles; tile++, first += count) {
            long run = words - start < RUN ? words - start : RUN;
            const __m512i *own = weights + 2 * start;
            const char *ahead = (const char *)(own + 2 * RUN) + tile * pace * run;
#define ROWS(n) case n: add_products(n, run, codes + first * words + start * n, own, ahead, pace, totals + first); break;
            switch (count = (tile + 1) * rows / tiles - first) {
                ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
            }
        }
}

/* `weights` is (panel, word, output, 4). The sums start from `offsets`, because the code 128 stands for 0. */
void linear(const uint16_t *input, const __m512i *weights, const int32_t *offsets, const float *scales,
            const float *bias, uint32_t *codes, uint16_t *output, long all_rows, long width, long outputs, long threads) {
    for (long done = 0, rows; done < all_rows; done += rows) {
        rows = all_rows - done < MOST_ROWS ? all_rows - done : MOST_ROWS;
        long words = width / 4, tiles = (rows + TILE - 1) / TILE;
        float steps[MOST_ROWS];
#pragma omp parallel num_threads(threads)
        {
#pragma omp for
            for (long row = 0; row < rows; row++) {
                long tile = ((row + 1) * tiles - 1) / rows, first = tile * rows / tiles;
                long stride = (tile + 1) * rows / tiles - first;
                steps[row] = quantize(input + (done + row) * width, width, codes + first * words + row - first, stride);
            }
#pragma omp for schedule(guided) nowait
            for (long panel = 0; panel < outputs / PANEL; panel++) {
                __m512i totals[MOST_ROWS][2];
                for (long row = 0; row < rows; row++)
                    for (long half = 0; half < 2; half++) totals[row][half] = _mm512_loadu_si512(offsets + panel * PANEL + 16 * half);
                add_panel(rows, tiles, words, codes, weights + 2 * words * panel, totals);
                for (long row = 0; row < rows; row++)
                    for (long half = 0, at = panel * PANEL; half < 2; half++, at += 16) {
                        __m512 scaled = _mm512_cvtepi32_ps(totals[row][half]) * _mm512_loadu_ps(scales + at) * steps[row];
                        __m256i rounded = narrowed(scaled + _mm512_loadu_ps(bias + at));
                        _mm256_storeu_si256((__m256i *)(output + (done + row) * outputs + at), rounded);
                    }
            }
        }
    }
}
