/* A whole linear layer in one call. Python defines INT8: then the arithmetic is int8.py's, and else bfloat16's. */
#include "vectors.h"

#define PANEL (2 * LANES)           /* outputs at a time */
#define TILE (LANES == 16 ? 12 : 4) /* rows at a time: their sums take most of the registers */
#define RUN 256                     /* words of inputs at a time, whose weights stay in the nearest cache */
#define MOST_ROWS 192
#define TURNED (64 / LANES)
#define PER_WORD (INT8 ? 4 : 2)
#if !INT8
#define ADD_PRODUCTS "vdpbf16ps"
#elif LANES == 16
#define ADD_PRODUCTS "vpdpbusd"
#else
#define ADD_PRODUCTS "%{vex%} vpdpbusd"
#endif

/* Multiplies 64 numbers by the Hadamard matrix, and rounds as torch's product does. */
static inline void rotate(const number *input, floats *turned) {
    floats parts[TURNED];
    EACH(i, TURNED) {
        parts[i] = load(input + i * LANES);
        EACH(level, __builtin_ctz(LANES)) {
            floats signs = where((lane_numbers() & 1 << level) != 0, (floats){0} - 1, (floats){0} + 1);
            parts[i] = swapped(parts[i], 1 << level) + parts[i] * signs;
        }
    }
    EACH(level, __builtin_ctz(TURNED)) EACH(i, TURNED) if (i & 1 << level) {
        floats low = parts[i ^ 1 << level], high = parts[i];
        parts[i ^ 1 << level] = low + high, parts[i] = low - high;
    }
    EACH(i, TURNED) turned[i] = rounded(parts[i]);
}

/* Writes one row's codes to every `stride`-th word, and returns the size of its step. bfloat16 is its own code. */
static float quantize(const number *input, long width, uint32_t *codes, long stride) {
    if (!INT8) {
        for (long i = 0; i < width / 2; i++) __builtin_memcpy(codes + i * stride, input + 2 * i, 4);
        return 1;
    }
    union { floats vectors[width / LANES]; float each[width]; int32_t bits[width]; } turned;
    union { uint8_t each[width]; uint32_t words[width / 4]; } row;
    union { int32_t bits; float value; } peak = {0}; /* compared as bits, so that a NaN is not lost */
    for (long i = 0; i < width; i += 64) rotate(input + i, turned.vectors + i / LANES);
    for (long i = 0; i < width; i++) {
        int32_t size = turned.bits[i] & 0x7FFFFFFF;
        peak.bits = size > peak.bits ? size : peak.bits;
    }
    float step = (peak.value < 1e-30f ? 1e-30f : peak.value) / 127;
    for (long i = 0; i < width; i++) row.each[i] = (int32_t)(turned.each[i] / step + 128.5f);
    for (long i = 0; i < width / 4; i++) codes[i * stride] = row.words[i];
    return step;
}

/* Adds the products of two words of codes with their weights. With intrinsics, GCC copies the sums about. */
static inline ints with_products(ints sums, const ints codes[2], ints first, ints second) {
#if defined __AVX512VNNI__ || defined __AVXVNNI__
    asm(ADD_PRODUCTS " %2, %1, %0" : "+v"(sums) : "v"(codes[0]), "v"(first));
    asm(ADD_PRODUCTS " %2, %1, %0" : "+v"(sums) : "v"(codes[1]), "v"(second));
#else
    /* Four products at a time are summed in 16 bits, for which int8.py leaves room. */
    __m256i pairs = _mm256_maddubs_epi16((__m256i)codes[0], (__m256i)first);
    __m256i fours = _mm256_add_epi16(pairs, _mm256_maddubs_epi16((__m256i)codes[1], (__m256i)second));
    asm("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(fours, _mm256_set1_epi16(1))));
#endif
    return sums;
}

/* While it multiplies by one run of weights, it fetches its share of the next. */
static inline __attribute__((always_inline)) void add_run(
    const int rows, long length, const int32_t *codes, const ints *weights, const char *ahead, long pace,
    ints totals[][2]) {
    ints sums[TILE][2];
    EACH(row, rows) EACH(half, 2) sums[row][half] = totals[row][half];
    for (long word = 0; word < length; word += 2, codes += 2 * rows, weights += 4, ahead += pace) {
        EACH(line, LANES / 4) __builtin_prefetch(ahead + line * pace / (LANES / 4), 0, 2);
        EACH(row, rows) {
            ints eight[2] = {(ints){0} + codes[row], (ints){0} + codes[rows + row]};
            EACH(half, 2) sums[row][half] = with_products(sums[row][half], eight, weights[half], weights[2 + half]);
        }
    }
    EACH(row, rows) EACH(half, 2) totals[row][half] = sums[row][half];
}

/* The rows are split evenly into tiles, and a tile's codes are (word, row). */
static void add_panel(long rows, long tiles, long length, const int32_t *codes, const ints *weights, ints totals[][2]) {
    long pace = (8 * PANEL + tiles - 1) / tiles;
    for (long start = 0; start < length; start += RUN)
        for (long tile = 0, first = 0, count; tile < tiles; tile++, first += count) {
            long run = length - start < RUN ? length - start : RUN;
            const ints *own = weights + 2 * start;
            const char *ahead = (const char *)(own + 2 * run) + tile * pace * run / 2;
            count = (tile + 1) * rows / tiles - first;
            EACH(n, TILE) if (count == n + 1)
                add_run(n + 1, run, codes + first * length + start * count, own, ahead, pace, totals + first);
        }
}

/* `weights` is (panel, word, output, code). The sums start from `offsets`, because the 8-bit code 128 stands for 0. */
void linear(const number *input, const ints *weights, const ints *offsets, const floats *scales, const floats *bias,
            uint32_t *codes, number *output, int all_rows, int width, int outputs, int threads) {
    for (long done = 0, rows; done < all_rows; done += rows) {
        rows = all_rows - done < MOST_ROWS ? all_rows - done : MOST_ROWS;
        long length = width / PER_WORD, tiles = (rows + TILE - 1) / TILE;
        float steps[MOST_ROWS];
#pragma omp parallel num_threads(threads)
        {
#pragma omp for
            for (long row = 0; row < rows; row++) {
                long tile = ((row + 1) * tiles - 1) / rows, first = tile * rows / tiles;
                long stride = (tile + 1) * rows / tiles - first;
                uint32_t *own = codes + first * length + row - first;
                steps[row] = quantize(input + (done + row) * width, width, own, stride);
            }
#pragma omp for schedule(guided) nowait
            for (long panel = 0; panel < outputs / PANEL; panel++) {
                ints totals[MOST_ROWS][2];
                for (long row = 0; row < rows; row++) EACH(half, 2) totals[row][half] = offsets[2 * panel + half];
                add_panel(rows, tiles, length, (int32_t *)codes, weights + 2 * length * panel, totals);
                for (long row = 0; row < rows; row++) EACH(half, 2) {
                    long at = 2 * panel + half;
                    floats sums = INT8 ? __builtin_convertvector(totals[row][half], floats) : (floats)totals[row][half];
                    store(output + (done + row) * outputs + at * LANES, sums * scales[at] * steps[row] + bias[at]);
                }
            }
        }
    }
}
