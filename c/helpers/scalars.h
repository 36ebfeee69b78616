/* Scalar operators, with exactly the interpreter's meaning and no undefined behaviour. */

/* Integers wrap, which in C only unsigned ones do. */
static inline T add_I(T a, T b) { return (T)((UNSIGNED)a + (UNSIGNED)b); }

static inline T subtract_I(T a, T b) { return (T)((UNSIGNED)a - (UNSIGNED)b); }

static inline T multiply_I(T a, T b) { return (T)((UNSIGNED)a * (UNSIGNED)b); }

static inline T multiply_add_I(T a, T b, T c) { return add_I(multiply_I(a, b), c); }

static inline T negative_I(T a) { return subtract_I(0, a); }

static inline int is_negative_I(T a) { return a < 1 && a != 0; }

static inline T abs_I(T a) { return is_negative_I(a) ? negative_I(a) : a; }

static inline T sign_I(T a) { return (T)((a > 0) - is_negative_I(a)); }

static inline T maximum_I(T a, T b) { return a > b ? a : b; }

static inline T minimum_I(T a, T b) { return a < b ? a : b; }

static inline T left_shift_I(T a, T b) { return (UNSIGNED)b < 8 * sizeof a ? (T)((UNSIGNED)a << b) : 0; }

static inline T right_shift_I(T a, T b) { return (UNSIGNED)b < 8 * sizeof a ? a >> b : (T)-is_negative_I(a); }

/* The caller reports a divisor of zero. Neither that nor the least integer over -1 may reach the operator. */
static inline T divide_I(T a, T b) { return b == 0 ? 0 : is_negative_I(b) && b == (T)-1 ? negative_I(a) : a / b; }

static inline T mod_I(T a, T b) { return b == 0 || (is_negative_I(b) && b == (T)-1) ? 0 : a % b; }

static inline T trunc_divide_I(T a, T b) { return divide_I(a, b); }

static inline T floor_divide_I(T a, T b) {
    return subtract_I(divide_I(a, b), mod_I(a, b) != 0 && is_negative_I(a) != is_negative_I(b));
}

static inline T floor_mod_I(T a, T b) {
    const T rest = mod_I(a, b);
    return rest != 0 && is_negative_I(rest) != is_negative_I(b) ? add_I(rest, b) : rest;
}

static inline T power_I(T base, T exponent) {
    T result = 1;
    if (is_negative_I(exponent)) return abs_I(base) != 1 ? 0 : exponent & 1 ? base : 1;
    for (; exponent; exponent >>= 1, base = multiply_I(base, base))
        if (exponent & 1) result = multiply_I(result, base);
    return result;
}

static inline T square_F(T a) { return a * a; }

static inline T cube_F(T a) { return a * a * a; }

/* NaN wins. */
static inline T maximum_F(T a, T b) { return a > b || a != a ? a : b; }

static inline T minimum_F(T a, T b) { return a < b || a != a ? a : b; }

static inline T sign_F(T a) { return a != a ? a : (T)((a > 0) - (a < 0)); }

static inline T abs_F(T a) { return MATH(fabs)(a); }

static inline T mod_F(T a, T b) { return MATH(fmod)(a, b); }

static inline T floor_mod_F(T a, T b) {
    const T rest = MATH(fmod)(a, b);
    return rest == 0 ? MATH(copysign)(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Newlib strays from C99 where a base of 1 or -1 has an exponent that is not finite. */
static inline T power_F(T base, T exponent) {
    if (base == 1 || (base == -1 && isinf(exponent))) return 1;
    return isnan(exponent) ? exponent : MATH(pow)(base, exponent);
}

static inline T rsqrt_F(T a) { return 1 / MATH(sqrt)(a); }

static inline T sigmoid_F(T a) { return 1 / (1 + MATH(exp)(-a)); }

/* Out of range, a conversion gives the least integer, as an x86 does. */
static inline int32_t to_int32_F(T a) { return a >= -2147483648.0f && a < 2147483648.0f ? (int32_t)a : INT32_MIN; }

static inline int64_t to_int64_F(T a) { return a >= -0x1p63f && a < 0x1p63f ? (int64_t)a : INT64_MIN; }

static inline uint64_t to_uint64_F(T a) { return a >= 0 && a < 0x1p64f ? (uint64_t)a : (uint64_t)to_int64_F(a); }

static inline uint32_t bits_of_f32(float a) {
    uint32_t bits;
    memcpy(&bits, &a, sizeof a);
    return bits;
}

static inline uint64_t bits_of_f64(double a) {
    uint64_t bits;
    memcpy(&bits, &a, sizeof a);
    return bits;
}

static inline float from_bits_f32(uint32_t bits) {
    float a;
    memcpy(&a, &bits, sizeof a);
    return a;
}

static inline double from_bits_f64(uint64_t bits) {
    double a;
    memcpy(&a, &bits, sizeof a);
    return a;
}

static inline float from_bfloat16(uint16_t bits) { return from_bits_f32((uint32_t)bits << 16); }

static inline uint16_t to_bfloat16_F(T a) {
    const uint32_t bits = bits_of_f32((float)a);
    return (uint16_t)(a != a ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float from_float16(uint16_t bits) {
    const uint32_t size = bits & 0x7FFFu, sign = (uint32_t)(bits & 0x8000u) << 16;
    if (size < 0x400) return from_bits_f32(sign | bits_of_f32((float)size * 0x1p-24f));
    return from_bits_f32(sign | ((size << 13) + (size < 0x7C00 ? 0x38000000u : 0x70000000u)));
}

static inline uint16_t to_float16_f32(float a) {
    const uint32_t size = bits_of_f32(a) & 0x7FFFFFFFu, sign = bits_of_f32(a) >> 16 & 0x8000u;
    if (size >= 0x47800000u) return (uint16_t)(sign | (size > 0x7F800000u ? 0x7E00u : 0x7C00u));
    /* Beside 0.5, a float's last bit is worth the least float16. */
    if (size < 0x38800000u) return (uint16_t)(sign | (bits_of_f32(from_bits_f32(size) + 0.5f) - 0x3F000000u));
    return (uint16_t)(sign | (size - 0x38000000u + 0xFFF + (size >> 13 & 1)) >> 13);
}

/* The float on the way is rounded to odd, so that the two roundings act as one. */
static inline uint16_t to_float16_f64(double a) {
    const float near = (float)a;
    const uint32_t bits = bits_of_f32(near) - (fabs(near) > fabs(a));
    return to_float16_f32(from_bits_f32(bits | (near != a)));
}

/* x * multiplier * 2^(shift - 31), rounded once. Halves go up, or else away from zero. */
static inline int32_t round_once(int32_t x, int32_t multiplier, int32_t shift, int halves_away) {
    const int32_t dropped = 31 - minimum_i32(shift, 0);
    const int64_t product = left_shift_i64((int64_t)x * multiplier, maximum_i32(shift, 0));
    return (int32_t)(add_i64(product, ((int64_t)1 << (dropped - 1)) - (halves_away && product < 0)) >> dropped);
}

static inline int32_t requantize_upward(int32_t x, int32_t multiplier, int32_t shift) {
    return round_once(x, multiplier, shift, 0);
}

static inline int32_t requantize_tonearest(int32_t x, int32_t multiplier, int32_t shift) {
    return round_once(x, multiplier, shift, 1);
}

/* x * multiplier * 2^(shift - 31), with TFLite's two roundings. */
static inline int32_t requantize_tflite(int32_t x, int32_t multiplier, int32_t shift) {
    const int32_t rest = maximum_i32(-shift, 0), scaled = left_shift_i32(x, maximum_i32(shift, 0));
    const int64_t half = ((int64_t)1 << rest >> 1) - (rest && scaled < 0);
    return (int32_t)(((((int64_t)scaled * multiplier + (1 << 30)) >> 31) + half) >> rest);
}

/* The high word of a * b, rounded, plus c. */
static inline int32_t multiply_high_add(int32_t a, int32_t b, int32_t c) {
    const int64_t product = (int64_t)a * b;
    return add_i32((int32_t)(product >> 32) + (int32_t)((uint32_t)product >> 31), c);
}

/* These are requantizations plus `zero`, for a negative shift and a multiplier of 2^30 or more. Twice the multiplier
   wraps to 2^32 less than it should be, which adding x to the high word makes up for. */
static inline int32_t finish_shrinking(int32_t product, int32_t shift, int32_t zero) {
    return ((product >> ~shift) + (2 * zero + 1)) >> 1;
}

static inline int32_t shrink_upward(int32_t x, int32_t multiplier, int32_t shift, int32_t zero) {
    return finish_shrinking((int32_t)((int64_t)x * add_i32(multiplier, multiplier) >> 32) + x, shift, zero);
}

static inline int32_t shrink_tflite(int32_t x, int32_t multiplier, int32_t shift, int32_t zero) {
    return finish_shrinking(multiply_high_add(x, add_i32(multiplier, multiplier), add_i32(x, x >> 31)), shift, zero);
}

/* The same as shrink_tflite for an x that is not negative. Any other gives `zero` or less. */
static inline int32_t shrink_positive(int32_t x, int32_t multiplier, int32_t shift, int32_t zero) {
    return finish_shrinking(multiply_high_add(x, add_i32(multiplier, multiplier), x), shift, zero);
}
