/* AVX2 and FMA. The instructions are written out, since <immintrin.h> takes longer to read than most kernels to compile.
   An operand's type decides its register, so most of them serve AVX-512 too. */

static inline vint vload_int32(const int32_t *from, int count) {
    vint v;
    if (count == LANES) memcpy(&v, from, sizeof v);
    else __asm__("vpmaskmovd %1, %2, %0" : "=x"(v) : "m"(*(const char(*)[32])from), "x"(vfirst(count)));
    return v;
}

static inline void vstore_int32(int32_t *to, vint v, int count) {
    if (count == LANES) memcpy(to, &v, sizeof v);
    else __asm__("vpmaskmovd %2, %1, %0" : "+m"(*(char(*)[32])to) : "x"(vfirst(count)), "x"(v));
}

typedef int64_t vquarter __attribute__((vector_size(16)));

static inline vquarter vload_bytes(const void *from, int count) {
    vquarter v = {0};
    memcpy(&v, from, (size_t)count);
    return v;
}

static inline vint vload_int8(const int8_t *from, int count) {
    vint v;
    __asm__("vpmovsxbd %1, %0" : "=x"(v) : "x"(vload_bytes(from, count)));
    return v;
}

static inline vint vload_uint8(const uint8_t *from, int count) {
    vint v;
    __asm__("vpmovzxbd %1, %0" : "=x"(v) : "x"(vload_bytes(from, count)));
    return v;
}

static inline vint vload_int16(const int16_t *from, int count) {
    vint v;
    __asm__("vpmovsxwd %1, %0" : "=x"(v) : "x"(vload_bytes(from, 2 * count)));
    return v;
}

/* In each half, the bytes that `picks` names go to the front. */
static inline vint vshuffle_bytes(vint v, int32_t first, int32_t second) {
    __asm__("vpshufb %2, %1, %0" : "=x"(v) : "x"(v), "x"((vint){first, second, 0, 0, first, second, 0, 0}));
    return v;
}

static inline void vstore_int8(int8_t *to, vint v, int count) {
    const vint near = vshuffle_bytes(v, 0x0C080400, 0);
    const int32_t words[2] = {near[0], near[4]};
    memcpy(to, words, (size_t)count);
}

static inline void vstore_uint8(uint8_t *to, vint v, int count) { vstore_int8((int8_t *)to, v, count); }

static inline void vstore_int16(int16_t *to, vint v, int count) {
    __asm__("vpermq $8, %1, %0" : "=x"(v) : "x"(vshuffle_bytes(v, 0x05040100, 0x0D0C0908)));
    memcpy(to, &v, 2 * (size_t)count);
}

static inline vint vload_pairs(const int8_t *from) {
    vint v;
    __asm__("vpmovsxbw %1, %0" : "=v"(v) : "m"(*(const char(*)[2 * LANES])from));
    return v;
}

static inline vint vmultiply_add_pairs(vint a, vint b, vint sum) {
    __asm__("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return vadd_int32(sum, a);
}

static inline vint vmultiply_add_short(vint a, vint b, vint c) { return vmultiply_add_pairs(a, b & 0xFFFF, c); }

static inline vint vmaximum_int32(vint a, vint b) {
    __asm__("vpmaxsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

static inline vint vminimum_int32(vint a, vint b) {
    __asm__("vpminsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

typedef uint64_t vwide __attribute__((vector_size(4 * LANES)));

/* The 64-bit products of the even lanes. */
static inline vwide vmultiply_even(vwide a, vwide b) {
    __asm__("vpmuldq %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

/* Bits `shift` and up of each a * b + c. */
static inline vint vmultiply_wide(vint a, vint b, uint64_t c, int shift) {
    const vwide even = vmultiply_even((vwide)a, (vwide)b) + c, odd = vmultiply_even((vwide)a >> 32, (vwide)b >> 32) + c;
    return vselect_int32((vint)(0xFFFFFFFFu - (vwide){0}), (vint)(even >> shift), (vint)(odd << (32 - shift)));
}

static inline vint vmultiply_q31(vint a, vint b) { return vmultiply_wide(a, b, 1 << 30, 31); }

static inline vint vmultiply_down(vint a, vint b) { return vmultiply_wide(a, b, 0, 31); }

static inline vfloat vmultiply_add_float32(vfloat a, vfloat b, vfloat c) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

/* These two give `b` if either is NaN. */
static inline vfloat vgreater(vfloat a, vfloat b) {
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

static inline vfloat vlesser(vfloat a, vfloat b) {
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

static inline vfloat vsqrt_float32(vfloat a) {
    __asm__("vsqrtps %1, %0" : "=v"(a) : "v"(a));
    return a;
}
