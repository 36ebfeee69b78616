/* The DSP instructions of the Cortex-M4, M7 and M55, most of which work on the two int16s of a word. */
#include <arm_acle.h>

typedef int16_t half_word __attribute__((may_alias));

typedef struct { int32_t first, second; } two_words;

/* Reads two words and moves on. It is volatile so that it stays in its loop: hoisted words would only be spilled. */
static inline two_words read_two(const int32_t **from) {
    two_words words;
    __asm__ volatile("ldrd %0, %1, [%2], #8" : "=&r"(words.first), "=&r"(words.second), "+r"(*from) : : "memory");
    return words;
}

static inline int32_t read_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

static inline int32_t repeat_half(int32_t half) { return (int32_t)((uint16_t)half * 0x10001u); }

static inline int32_t join_halves(int32_t low, int32_t high) {
    __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(low) : "r"(low), "r"(high));
    return low;
}

static inline int32_t even_int8(int32_t word) { return __sxtb16(word); }

static inline int32_t even_uint8(int32_t word) { return (int32_t)__uxtb16((uint32_t)word); }

static inline int32_t odd_int8(int32_t word) {
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
    return word;
}

static inline int32_t odd_uint8(int32_t word) {
    __asm__("uxtb16 %0, %1, ror #8" : "=r"(word) : "r"(word));
    return word;
}

static inline int32_t dot_pairs(int32_t a, int32_t b, int32_t sum) { return __smlad(a, b, sum); }

static inline int32_t saturate_int8(int32_t a) { return __ssat(a, 8); }

static inline int32_t saturate_uint8(int32_t a) { return (int32_t)__usat(a, 8); }

static inline int32_t saturate_int16(int32_t a) { return __ssat(a, 16); }

/* The high word of a * b, rounded, plus c. */
static inline int32_t multiply_high_add(int32_t a, int32_t b, int32_t c) {
    __asm__("smmlar %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
}
