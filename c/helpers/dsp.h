/* The DSP instructions of the Cortex-M4, M7 and M55, most of which work on the two int16s of a word. */
#include <arm_acle.h>

typedef int16_t half_word __attribute__((may_alias));

/* Keeps a pointer in its register, where the compiler would split it into several or load ahead through it. */
static inline const int32_t *pin(const int32_t *pointer) {
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

static inline int32_t read_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

static inline int32_t repeat_half(int32_t half) { return (int32_t)((uint16_t)half * 0x10001u); }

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

/* The high word of a * b, rounded, plus c. */
static inline int32_t multiply_high_add(int32_t a, int32_t b, int32_t c) {
    __asm__("smmlar %0, %1, %2, %3" : "=r"(a) : "r"(a), "r"(b), "r"(c));
    return a;
}
