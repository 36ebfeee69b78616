/* Helium, the vectors of the Cortex-M55. A predicate keeps an access from touching the lanes past `count`. */
#include <arm_mve.h>

typedef int32x4_t vint;

static inline vint vsplat_int32(int32_t a) { return vdupq_n_s32(a); }

static inline vint vload_int8(const int8_t *from, int count) {
    return count == LANES ? vldrbq_s32(from) : vldrbq_z_s32(from, vctp32q((uint32_t)count));
}

static inline void vstore_int8(int8_t *to, vint v, int count) {
    if (count == LANES) vstrbq_s32(to, v);
    else vstrbq_p_s32(to, v, vctp32q((uint32_t)count));
}

static inline vint vload_uint8(const uint8_t *from, int count) {
    return (vint)(count == LANES ? vldrbq_u32(from) : vldrbq_z_u32(from, vctp32q((uint32_t)count)));
}

static inline vint vload_int16(const int16_t *from, int count) {
    return count == LANES ? vldrhq_s32(from) : vldrhq_z_s32(from, vctp32q((uint32_t)count));
}

static inline void vstore_int16(int16_t *to, vint v, int count) {
    if (count == LANES) vstrhq_s32(to, v);
    else vstrhq_p_s32(to, v, vctp32q((uint32_t)count));
}

static inline vint vload_int32(const int32_t *from, int count) {
    return count == LANES ? vldrwq_s32(from) : vldrwq_z_s32(from, vctp32q((uint32_t)count));
}

static inline void vstore_int32(int32_t *to, vint v, int count) {
    if (count == LANES) vstrwq_s32(to, v);
    else vstrwq_p_s32(to, v, vctp32q((uint32_t)count));
}

static inline void vstore_uint8(uint8_t *to, vint v, int count) { vstore_int8((int8_t *)to, v, count); }

static inline vint vmaximum_int32(vint a, vint b) { return vmaxq_s32(a, b); }

static inline vint vminimum_int32(vint a, vint b) { return vminq_s32(a, b); }

static inline vint vshift_left(vint a, vint b) { return vshlq_s32(a, b); }

static inline vint vshift_right(vint a, vint b) { return vshlq_s32(a, -b); }

static inline vint vmultiply_q31(vint a, vint b) { return vqrdmulhq_s32(a, b); }

static inline vint vshrink_tflite(vint x, vint multiplier, vint shift) {
    return vrshlq_s32(vmultiply_q31(x, multiplier) + vshrq_n_s32(x, 31), shift);
}

static inline vint vshrink_upward(vint x, vint multiplier, vint shift) { return vrshlq_s32(vqdmulhq_s32(x, multiplier), shift); }

static inline int8x16_t load_sixteen(const int8_t *from) { return vldrbq_s8(from); }

static inline int32_t dot_sixteen(int8x16_t a, int8x16_t b, int32_t sum) { return vmladavaq_s8(sum, a, b); }

static inline void copy_bytes(int8_t *to, const int8_t *from, int count) {
    for (int i = 0; i + 16 <= count; i += 16) vstrbq_s8(to + i, vldrbq_s8(from + i));
    const int done = count & ~15;
    const mve_pred16_t rest = vctp8q((uint32_t)(count - done));
    if (done < count) vstrbq_p_s8(to + done, vldrbq_z_s8(from + done, rest), rest);
}
