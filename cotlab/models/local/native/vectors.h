/* The processor's vectors. Python defines LANES, the numbers in one, and BFLOAT16, whether tensors hold those. */
#include <immintrin.h>
#include <stdint.h>

#define VECTOR(type, name) \
    typedef type name __attribute__((vector_size(LANES * sizeof(type)), aligned(sizeof(type)), may_alias))
VECTOR(float, floats);
VECTOR(int32_t, ints);
VECTOR(uint32_t, words);
#define EACH(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); index++)

#if BFLOAT16
typedef uint16_t number;
VECTOR(uint16_t, halves);
static inline floats rounded(floats x) { return (floats)(((words)x + 0x7FFF + ((words)x >> 16 & 1)) & 0xFFFF0000); }
#if LANES == 16 /* GCC's own widening takes four instructions */
#define WIDENED(numbers) _mm512_cvtepu16_epi32((__m256i)(numbers))
#else
#define WIDENED(numbers) _mm256_cvtepu16_epi32((__m128i)(numbers))
#endif
static inline floats load(const number *from) { return (floats)((words)WIDENED(*(halves *)from) << 16); }
static inline void store(number *to, floats x) {
    *(halves *)to = __builtin_convertvector((words)rounded(x) >> 16, halves);
}
#else
typedef float number;
static inline floats rounded(floats x) { return x; }
static inline floats load(const number *from) { return *(floats *)from; }
static inline void store(number *to, floats x) { *(floats *)to = x; }
#endif

static inline ints lane_numbers(void) {
    ints lanes;
    EACH(lane, LANES) lanes[lane] = lane;
    return lanes;
}

/* Each lane gets the number of the lane whose index differs in this bit. */
static inline floats swapped(floats x, int bit) { return __builtin_shuffle(x, lane_numbers() ^ bit); }

static inline floats where(ints is_true, floats yes, floats no) {
    return (floats)((is_true & (ints)yes) | (~is_true & (ints)no));
}
