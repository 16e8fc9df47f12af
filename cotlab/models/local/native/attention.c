/* Attention that reads keys and values where they lie in the cache. All sums are float32.
   Python defines PAGE, the SIZE of a head, and GROUP: how many query heads read a key head together. */
#include <string.h>

#include "vectors.h"

#define PARTS (SIZE / LANES)
#define SPAN 128 /* cells at a time */
#define AT_ONCE (GROUP <= 3 ? 4 : GROUP <= 6 ? 2 : 1) /* keys, or parts of a value: their sums must fit the registers */
#define WIDTH (PARTS % AT_ONCE ? 1 : AT_ONCE)
#define LOWEST -1e30f

static inline long place_of(int32_t cell, long key_heads, long head) {
    return (((uint32_t)cell / PAGE * key_heads + head) * PAGE + (uint32_t)cell % PAGE) * SIZE;
}

/* For x <= 0, to within rounding. */
static inline floats exponential(floats x) {
    x = where(x < -80, (floats){0} - 80, x); /* a NaN is kept */
    ints whole = __builtin_convertvector(x * 1.44269504f - 0.5f, ints);
    floats twos = __builtin_convertvector(whole, floats);
    floats rest = x - twos * 0.693359375f + twos * 2.12194440e-4f, sum = (floats){0} + 1.0f / 5040;
    const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    EACH(term, 7) sum = sum * rest + terms[term];
    return sum * (floats)((whole + 127) << 23);
}

/* Lane i gets the total of `sums[i]`. */
static inline floats totals_of(floats sums[LANES]) {
    EACH(level, __builtin_ctz(LANES)) {
        ints lanes = lane_numbers(), is_upper = (lanes & 1 << level) != 0;
        EACH(i, LANES >> level >> 1) {
            floats low = sums[2 * i], high = sums[2 * i + 1];
            ints kept = lanes + (is_upper & LANES), given = (lanes ^ 1 << level) + (is_upper & LANES);
            sums[i] = __builtin_shuffle(low, high, kept) + __builtin_shuffle(low, high, given);
        }
    }
    return sums[0];
}

/* The scores of LANES cells. It fetches the next cells' keys and these cells' values meanwhile. */
static inline void score(const floats query[GROUP][PARTS], const number *keys, const number *values,
                         const long *places, floats scores[GROUP]) {
    floats products[GROUP][LANES];
    for (int first = 0; first < LANES; first += AT_ONCE) {
        floats sums[GROUP][AT_ONCE] = {0};
        EACH(part, PARTS) EACH(i, AT_ONCE) {
            if (part * LANES * sizeof(number) % 64 == 0) {
                __builtin_prefetch(keys + places[first + i + LANES] + part * LANES);
                __builtin_prefetch(values + places[first + i] + part * LANES, 0, 2);
            }
            floats key = load(keys + places[first + i] + part * LANES);
            EACH(q, GROUP) sums[q][i] += key * query[q][part];
        }
        EACH(q, GROUP) EACH(i, AT_ONCE) products[q][first + i] = sums[q][i];
    }
    EACH(q, GROUP) scores[q] = totals_of(products[q]);
}

/* The softmax is built span by span: what was summed so far shrinks when a higher score turns up. */
static void attend_group(const number *queries, const number *keys, const number *values, const int32_t *cells,
                         long length, long key_heads, long head, float scale, number *output) {
    floats query[GROUP][PARTS], outputs[GROUP][PARTS] = {0}, peak[GROUP], total[GROUP] = {0};
    EACH(q, GROUP) EACH(part, PARTS) query[q][part] = load(queries + q * SIZE + part * LANES) * scale;
    EACH(q, GROUP) peak[q] = (floats){0} + LOWEST;
    for (long first = 0; first < length; first += SPAN) {
        int count = length - first < SPAN ? length - first : SPAN, vectors = (count + LANES - 1) / LANES;
        long places[SPAN + LANES];
        for (long i = 0; i < (vectors + 1) * LANES; i++) /* past the end, the last cell stands in */
            places[i] = place_of(cells[first + i < length ? first + i : length - 1], key_heads, head);
        floats shares[SPAN / LANES][GROUP], shrink[GROUP];
        for (int v = 0; v < vectors; v++) score(query, keys, values, places + v * LANES, shares[v]);
        EACH(q, GROUP) {
            floats highest = peak[q];
            for (int v = 0; v < vectors; v++) highest = where(shares[v][q] > highest, shares[v][q], highest);
            EACH(level, __builtin_ctz(LANES)) {
                floats other = swapped(highest, 1 << level);
                highest = where(other > highest, other, highest);
            }
            shrink[q] = exponential(peak[q] - highest), peak[q] = highest;
            total[q] *= shrink[q];
            for (int v = 0; v < vectors; v++) {
                shares[v][q] = exponential(shares[v][q] - highest);
                total[q] += where(lane_numbers() < count - v * LANES, shares[v][q], (floats){0});
            }
        }
        for (int part = 0; part < PARTS; part += WIDTH) {
            floats sums[GROUP][WIDTH];
            EACH(q, GROUP) EACH(j, WIDTH) sums[q][j] = outputs[q][part + j] * shrink[q];
            for (unsigned i = 0; i < count; i++) {
                const float *share = (const float *)shares[i / LANES] + i % LANES;
                EACH(j, WIDTH) {
                    floats value = load(values + places[i] + (part + j) * LANES);
                    EACH(q, GROUP) sums[q][j] += value * share[q * LANES];
                }
            }
            EACH(q, GROUP) EACH(j, WIDTH) outputs[q][part + j] = sums[q][j];
        }
    }
    EACH(q, GROUP) {
        EACH(level, __builtin_ctz(LANES)) total[q] += swapped(total[q], 1 << level);
        EACH(part, PARTS) store(output + q * SIZE + part * LANES, outputs[q][part] / total[q]);
    }
}

/* Stores the new keys and values, then attends. A token reads `cells[start:end]`; the last is its own. */
void attention(const number *queries, const number *new_keys, const number *new_values, number *keys, number *values,
               const int32_t *cells, const int64_t *starts, const int64_t *ends, number *output, int tokens,
               int heads, int key_heads, int threads, float scale) {
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
        for (long token = 0; token < tokens; token++)
            for (long head = 0; head < key_heads; head++) {
                long place = place_of(cells[ends[token] - 1], key_heads, head);
                long from = (token * key_heads + head) * SIZE;
                memcpy(keys + place, new_keys + from, SIZE * sizeof(number));
                memcpy(values + place, new_values + from, SIZE * sizeof(number));
            }
        /* Neighbouring tokens share most of their cells, which thus stay in a core's cache. */
#pragma omp for collapse(2) schedule(guided) nowait
        for (long first = 0; first < heads; first += GROUP)
            for (long token = 0; token < tokens; token++) {
                long at = (token * heads + first) * SIZE, length = ends[token] - starts[token];
                long head = first / (heads / key_heads);
                const int32_t *own = cells + starts[token];
                attend_group(queries + at, keys, values, own, length, key_heads, head, scale, output + at);
            }
    }
}
