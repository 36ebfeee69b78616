/* Operators on vectors of 32-bit lanes, in the vector extension of GCC and Clang. A processor's own file comes first.
   A bool is a lane of all ones or all zeros. A function with a count touches only so many elements.
   Names end in a whole dtype, since <arm_neon.h> has taken such names as vabs_f32. */

typedef float vfloat __attribute__((vector_size(4 * LANES)));

typedef int32_t vint __attribute__((vector_size(4 * LANES)));

typedef uint32_t vunsigned __attribute__((vector_size(4 * LANES)));

static inline vfloat vsplat_float32(float a) { return a - (vfloat){0}; }

static inline vint vsplat_int32(int32_t a) { return a - (vint){0}; }

static inline vint vcount(void) {
    const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vint lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Not a comparison, which GCC 12 gets wrong for Helium when it can fold it. */
static inline vint vfirst(int32_t count) { return (vcount() - count) >> 31; }

/* Exchanges the lanes that are `distance` apart, which is a power of two. */
static inline vint vswap_int32(vint a, int distance) {
#ifdef __clang__
    const vint from = a;
    for (int lane = 0; lane < LANES; lane++) a[lane] = from[lane ^ distance];
    return a;
#else
    return __builtin_shuffle(a, vcount() ^ distance);
#endif
}

static inline vfloat vswap_float32(vfloat a, int distance) { return (vfloat)vswap_int32((vint)a, distance); }

static inline vint vload_int32(const int32_t *from, int count) {
    vint v = {0};
    memcpy(&v, from, 4 * (size_t)count);
    return v;
}

static inline void vstore_int32(int32_t *to, vint v, int count) { memcpy(to, &v, 4 * (size_t)count); }

static inline vfloat vload_float32(const float *from, int count) { return (vfloat)vload_int32((const int32_t *)from, count); }

static inline void vstore_float32(float *to, vfloat v, int count) { vstore_int32((int32_t *)to, (vint)v, count); }

static inline vint vselect_int32(vint mask, vint a, vint b) { return (a & mask) | (b & ~mask); }

static inline vfloat vselect_float32(vint mask, vfloat a, vfloat b) { return (vfloat)vselect_int32(mask, (vint)a, (vint)b); }

static inline vint vadd_int32(vint a, vint b) { return (vint)((vunsigned)a + (vunsigned)b); }

static inline vint vsubtract_int32(vint a, vint b) { return (vint)((vunsigned)a - (vunsigned)b); }

static inline vint vmultiply_int32(vint a, vint b) { return (vint)((vunsigned)a * (vunsigned)b); }

static inline vint vmultiply_add_int32(vint a, vint b, vint c) { return vadd_int32(vmultiply_int32(a, b), c); }

/* For factors that fit int16. */
static inline vint vmultiply_add_short(vint a, vint b, vint c) { return vmultiply_add_int32(a, b, c); }

static inline vint vnegative_int32(vint a) { return vsubtract_int32(vsplat_int32(0), a); }

static inline vint vmaximum_int32(vint a, vint b) { return vselect_int32(a > b, a, b); }

static inline vint vminimum_int32(vint a, vint b) { return vselect_int32(a < b, a, b); }

static inline vint vabs_int32(vint a) { return vmaximum_int32(a, vnegative_int32(a)); }

static inline vint vsign_int32(vint a) { return vmaximum_int32(vminimum_int32(a, vsplat_int32(1)), vsplat_int32(-1)); }

static inline vint vshift_left(vint a, vint b) { return (vint)((vunsigned)a << (vunsigned)b); }

static inline vint vshift_right(vint a, vint b) { return a >> b; }

static inline vfloat vto_float32(vint a) { return __builtin_convertvector(a, vfloat); }

static inline vint vto_int32(vfloat a) { return __builtin_convertvector(a, vint); }

static inline vint vload_int16(const int16_t *from, int count) {
    vint v = {0};
    for (int lane = 0; lane < count; lane++) v[lane] = from[lane];
    return v;
}

static inline void vstore_int16(int16_t *to, vint v, int count) {
    for (int lane = 0; lane < count; lane++) to[lane] = (int16_t)v[lane];
}

static inline vint vload_float16(const uint16_t *from, int count) { return vload_int16((const int16_t *)from, count) & 0xFFFF; }

static inline void vstore_float16(uint16_t *to, vint v, int count) { vstore_int16((int16_t *)to, v, count); }

/* These give the same bits as the conversions of scalars. */
static inline vfloat vfrom_bfloat16(vint bits) { return (vfloat)((vunsigned)bits << 16); }

static inline vint vto_bfloat16(vfloat a) {
    const vunsigned bits = (vunsigned)a;
    return vselect_int32(a != a, (vint)(bits >> 16 | 0x40), (vint)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16));
}

static inline vfloat vfrom_float16(vint bits) {
    const vint size = bits & 0x7FFF, large = (size << 13) + 0x38000000 + ((size >= 0x7C00) & 0x38000000);
    const vint whole = vselect_int32(size < 0x400, (vint)(vto_float32(size) * 0x1p-24f), large);
    return (vfloat)(whole | (vint)((vunsigned)(bits & 0x8000) << 16));
}

static inline vint vto_float16(vfloat a) {
    const vint size = (vint)a & INT32_MAX, small = (vint)((vfloat)size + 0.5f) - 0x3F000000;
    const vint finite = vselect_int32(size < 0x38800000, small, (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13);
    return vselect_int32(size >= 0x47800000, 0x7C00 | ((size > 0x7F800000) & 0x200), finite) | ((vint)a >> 16 & 0x8000);
}

/* Each lane of `sum` gains the products of its two int16s in `a` with those in `b`. */
static inline vint vmultiply_add_pairs(vint a, vint b, vint sum) {
    const vint low = vmultiply_int32((vint)((vunsigned)a << 16) >> 16, (vint)((vunsigned)b << 16) >> 16);
    return vadd_int32(sum, vmultiply_add_int32(a >> 16, b >> 16, low));
}

/* Twice as many int8s as there are lanes, as int16s. */
static inline vint vload_pairs(const int8_t *from) {
    int16_t wide[2 * LANES];
    vint v;
    for (int i = 0; i < 2 * LANES; i++) wide[i] = from[i];
    memcpy(&v, wide, sizeof v);
    return v;
}

static inline vint vload_quads(const int8_t *from) {
    vint v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline vint vsplat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return vsplat_int32(word);
}

/* a * b / 2^31. Halves go up. `b` is not negative. */
static inline vint vmultiply_q31(vint a, vint b) {
    for (int lane = 0; lane < LANES; lane++) a[lane] = (int32_t)(((int64_t)a[lane] * b[lane] + (1 << 30)) >> 31);
    return a;
}

/* The same, rounded down. */
static inline vint vmultiply_down(vint a, vint b) {
    for (int lane = 0; lane < LANES; lane++) a[lane] = (int32_t)((int64_t)a[lane] * b[lane] >> 31);
    return a;
}

static inline vint vshrink_tflite(vint x, vint multiplier, vint shift) {
    return (((vmultiply_q31(x, multiplier) + (x >> 31)) >> ~shift) + 1) >> 1;
}

static inline vint vshrink_upward(vint x, vint multiplier, vint shift) {
    return ((vmultiply_down(x, multiplier) >> ~shift) + 1) >> 1;
}

/* For a multiplier that is not negative. The last bit that is dropped says whether to round up. */
static inline vint vrequantize_tflite(vint x, vint multiplier, vint shift) {
    const vint zero = {0}, product = vmultiply_q31(vshift_left(x, vmaximum_int32(shift, zero)), multiplier);
    const vint twice = vshift_right(vadd_int32(product, product >> 31), vmaximum_int32(~shift, zero));
    return vselect_int32(shift >> 31, (twice + 1) >> 1, product);
}

static inline vfloat vmultiply_add_float32(vfloat a, vfloat b, vfloat c) { return a * b + c; }

/* These two give `b` if either is NaN. */
static inline vfloat vgreater(vfloat a, vfloat b) { return vselect_float32(a > b, a, b); }

static inline vfloat vlesser(vfloat a, vfloat b) { return vselect_float32(a < b, a, b); }

static inline vfloat vmaximum_float32(vfloat a, vfloat b) { return vselect_float32(b != b, b, vgreater(b, a)); }

static inline vfloat vminimum_float32(vfloat a, vfloat b) { return vselect_float32(b != b, b, vlesser(b, a)); }

static inline vfloat vabs_float32(vfloat a) { return (vfloat)((vint)a & INT32_MAX); }

static inline vfloat vsquare_float32(vfloat a) { return a * a; }

static inline vfloat vcube_float32(vfloat a) { return a * a * a; }

static inline vfloat vsqrt_float32(vfloat a) {
    for (int lane = 0; lane < LANES; lane++) a[lane] = sqrtf(a[lane]);
    return a;
}

static inline vfloat vrsqrt_float32(vfloat a) { return 1.0f / vsqrt_float32(a); }

static inline vfloat vcopy_sign(vfloat size, vfloat sign) { return (vfloat)((vint)size | ((vint)sign & INT32_MIN)); }

static inline vfloat vtrunc_float32(vfloat a) {
    const vint is_small = vabs_float32(a) < 0x1p23f;
    return vselect_float32(is_small, vcopy_sign(vto_float32(vto_int32((vfloat)((vint)a & is_small))), a), a);
}

static inline vfloat vfloor_float32(vfloat a) { return vselect_float32(vtrunc_float32(a) > a, vtrunc_float32(a) - 1.0f, vtrunc_float32(a)); }

static inline vfloat vceil_float32(vfloat a) { return -vfloor_float32(-a); }

/* With the float just below a half, the sum reaches the next integer only from a half on. */
static inline vfloat vround_float32(vfloat a) { return vtrunc_float32(a + vcopy_sign(vsplat_float32(0.49999997f), a)); }

static inline vfloat vclamp(vfloat a, float low, float high) { return vlesser(vsplat_float32(high), vgreater(vsplat_float32(low), a)); }

static inline vfloat vhorner(vfloat x, vfloat sum, float next) { return vmultiply_add_float32(sum, x, vsplat_float32(next)); }

/* a * 2^n for a whole n, in two steps, so that the result may be subnormal or infinite. */
static inline vfloat vscale(vfloat a, vfloat n) {
    const vint whole = vto_int32((vfloat)((vint)n & (n == n))), half = whole >> 1;
    return a * (vfloat)((half + 127) << 23) * (vfloat)((whole - half + 127) << 23);
}

/* e^a is 2^n * e^r, where r is within log(2) / 2 of zero. */
static inline vfloat vexp_float32(vfloat a) {
    const vfloat x = vclamp(a, -104.0f, 89.0f), n = vhorner(x, vsplat_float32(1.44269504f), 0x1.8p23f) - 0x1.8p23f;
    const vfloat r = vmultiply_add_float32(n, vsplat_float32(2.12194440e-4f), vmultiply_add_float32(n, vsplat_float32(-0.693359375f), x));
    vfloat sum = vhorner(r, vhorner(r, vsplat_float32(0.00138168202f), 0.00836866535f), 0.0416683423f);
    sum = vhorner(r, vhorner(r, vhorner(r, vhorner(r, sum, 0.166665212f), 0.499999937f), 1.0f), 1.0f);
    return vscale(sum, n);
}

static inline vfloat vsigmoid_float32(vfloat a) { return 1.0f / (1.0f + vexp_float32(-a)); }

/* tanh and erf are ratios of polynomials, fitted for the least relative error up to where they round to 1. */
static inline vfloat vtanh_float32(vfloat a) {
    const vfloat x = vclamp(a, -9.0f, 9.0f), u = x * x;
    vfloat p = vhorner(u, vhorner(u, vsplat_float32(1.33546915e-08f), 2.06091064e-05f), 0.00349558969f);
    vfloat q = vhorner(u, vhorner(u, vsplat_float32(7.7765713e-07f), 0.00032856373f), 0.0258769882f);
    p = vhorner(u, vhorner(u, p, 0.13381027f), 1.0f);
    q = vhorner(u, vhorner(u, q, 0.467143426f), 1.0f);
    return vselect_float32(u >= 81.0f, vcopy_sign(vsplat_float32(1.0f), x), vclamp(x * p / q, -1.0f, 1.0f));
}

static inline vfloat verf_float32(vfloat a) {
    const vfloat x = vclamp(a, -3.92f, 3.92f), u = x * x;
    vfloat p = vhorner(u, vhorner(u, vsplat_float32(2.05008622e-06f), 0.000284883437f), 0.00376563932f);
    vfloat q = vhorner(u, vhorner(u, vsplat_float32(3.80917413e-05f), 0.00116254132f), 0.0149692612f);
    p = vhorner(u, vhorner(u, vhorner(u, p, 0.0527487929f), 0.190406959f), 1.12837915f);
    q = vhorner(u, vhorner(u, vhorner(u, q, 0.114109319f), 0.502076515f), 1.0f);
    return vselect_float32(u >= 15.36f, vcopy_sign(vsplat_float32(1.0f), x), vclamp(x * p / q, -1.0f, 1.0f));
}
