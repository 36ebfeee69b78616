/* AVX-512, where it differs from AVX2. A mask keeps an access from touching the lanes past `count`. */

static inline uint16_t mask_first(int count) { return (uint16_t)((1u << count) - 1); }

static inline vint vload_int32(const int32_t *from, int count) {
    vint v;
    if (count == LANES) memcpy(&v, from, sizeof v);
    else __asm__("vmovdqu32 %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[64])from), "Yk"(mask_first(count)));
    return v;
}

static inline void vstore_int32(int32_t *to, vint v, int count) {
    if (count == LANES) memcpy(to, &v, sizeof v);
    else __asm__("vmovdqu32 %1, %0%{%2%}" : "+m"(*(char(*)[64])to) : "v"(v), "Yk"(mask_first(count)));
}

static inline vint vload_int8(const int8_t *from, int count) {
    vint v;
    if (count == LANES) __asm__("vpmovsxbd %1, %0" : "=v"(v) : "m"(*(const char(*)[16])from));
    else __asm__("vpmovsxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[16])from), "Yk"(mask_first(count)));
    return v;
}

static inline vint vload_uint8(const uint8_t *from, int count) {
    vint v;
    if (count == LANES) __asm__("vpmovzxbd %1, %0" : "=v"(v) : "m"(*(const char(*)[16])from));
    else __asm__("vpmovzxbd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[16])from), "Yk"(mask_first(count)));
    return v;
}

static inline vint vload_int16(const int16_t *from, int count) {
    vint v;
    if (count == LANES) __asm__("vpmovsxwd %1, %0" : "=v"(v) : "m"(*(const char(*)[32])from));
    else __asm__("vpmovsxwd %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[32])from), "Yk"(mask_first(count)));
    return v;
}

static inline void vstore_int8(int8_t *to, vint v, int count) {
    if (count == LANES) __asm__("vpmovdb %1, %0" : "=m"(*(char(*)[16])to) : "v"(v));
    else __asm__("vpmovdb %1, %0%{%2%}" : "+m"(*(char(*)[16])to) : "v"(v), "Yk"(mask_first(count)));
}

static inline void vstore_int16(int16_t *to, vint v, int count) {
    if (count == LANES) __asm__("vpmovdw %1, %0" : "=m"(*(char(*)[32])to) : "v"(v));
    else __asm__("vpmovdw %1, %0%{%2%}" : "+m"(*(char(*)[32])to) : "v"(v), "Yk"(mask_first(count)));
}

static inline vfloat vtrunc_float32(vfloat a) {
    __asm__("vrndscaleps $11, %1, %0" : "=v"(a) : "v"(a));
    return a;
}

static inline vfloat vscale(vfloat a, vfloat n) {
    __asm__("vscalefps %2, %1, %0" : "=v"(a) : "v"(a), "v"(n));
    return a;
}
