/* AArch64's NEON. */
#include <arm_neon.h>

static inline int8x8_t vload_bytes(const void *from, int count) {
    int8x8_t v = {0};
    memcpy(&v, from, (size_t)count);
    return v;
}

static inline vint vload_int8(const int8_t *from, int count) { return vmovl_s16(vget_low_s16(vmovl_s8(vload_bytes(from, count)))); }

static inline vint vload_uint8(const uint8_t *from, int count) { return vload_int8((const int8_t *)from, count) & 255; }

static inline vint vload_int16(const int16_t *from, int count) { return vmovl_s16((int16x4_t)vload_bytes(from, 2 * count)); }

static inline void vstore_int16(int16_t *to, vint v, int count) {
    const int16x4_t narrow = vmovn_s32(v);
    memcpy(to, &narrow, 2 * (size_t)count);
}

static inline void vstore_int8(int8_t *to, vint v, int count) {
    const int8x8_t narrow = vmovn_s16(vcombine_s16(vmovn_s32(v), vmovn_s32(v)));
    memcpy(to, &narrow, (size_t)count);
}

static inline void vstore_uint8(uint8_t *to, vint v, int count) { vstore_int8((int8_t *)to, v, count); }

static inline vint vload_pairs(const int8_t *from) { return (vint)vmovl_s8(vld1_s8(from)); }

static inline vint vmultiply_add_pairs(vint a, vint b, vint sum) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vadd_int32(sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

/* Each lane of `sum` gains the products of its four int8s in `a` with those in `b`. */
static inline vint vmultiply_add_quads(vint a, vint b, vint sum) { return vdotq_s32(sum, (int8x16_t)a, (int8x16_t)b); }

static inline vint vmaximum_int32(vint a, vint b) { return vmaxq_s32(a, b); }

static inline vint vminimum_int32(vint a, vint b) { return vminq_s32(a, b); }

static inline vint vmultiply_q31(vint a, vint b) { return vqrdmulhq_s32(a, b); }

static inline vint vmultiply_down(vint a, vint b) { return vqdmulhq_s32(a, b); }

static inline vfloat vmultiply_add_float32(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }

static inline vfloat vmaximum_float32(vfloat a, vfloat b) { return vmaxq_f32(a, b); }

static inline vfloat vminimum_float32(vfloat a, vfloat b) { return vminq_f32(a, b); }

static inline vfloat vsqrt_float32(vfloat a) { return vsqrtq_f32(a); }

static inline vfloat vtrunc_float32(vfloat a) { return vrndq_f32(a); }
