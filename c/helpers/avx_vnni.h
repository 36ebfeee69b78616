/* AVX-VNNI's dot products. They do not saturate. */

/* Each lane of `sum` gains the products of its four uint8s in `a` with its four int8s in `b`. */
static inline vint vmultiply_add_quads(vint a, vint b, vint sum) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

static inline vint vmultiply_add_pairs(vint a, vint b, vint sum) {
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
