/* Runs examples/stripes.tflite, which `relay compile` has written as stripes.c and stripes.h. See docs/firmware.md. */
#include <stdio.h>

#include "stripes.h"

static unsigned char arena[STRIPES_ARENA_SIZE] __attribute__((aligned(16)));

int main(void) {
    stripes_reset(arena);

    int8_t *image = stripes_input_0(arena);
    for (int i = 0; i < STRIPES_INPUT_0_LENGTH; i++) image[i] = i % 4 < 2 ? 0 : 30;
    if (stripes_run(arena) != 0) return 1;

    const int8_t upright = stripes_output_0(arena)[0];
    printf("upright: %d, or %.2f\n", upright, STRIPES_OUTPUT_0_SCALE * (upright - STRIPES_OUTPUT_0_ZERO_POINT));
    return 0;
}
