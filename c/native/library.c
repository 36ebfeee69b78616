/* What a shared library needs beside pool.c and its layers. */
#include <stdlib.h>

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        ".globl relay_weights\n"
        ".hidden relay_weights\n"
        "relay_weights:\n"
        ".incbin \"weights.bin\"\n"
        ".popsection");
extern const unsigned char relay_weights[] __attribute__((visibility("hidden")));

/* The description lies before the weights, so this keeps it in a library that has none. */
const char *relay_description(void) { return (const char *)relay_weights; }

static int64_t thread_count;

__attribute__((constructor)) static void choose_thread_count(void) {
    const char *text = getenv("RELAY_THREADS");
    cpu_set_t cores;
    thread_count = text ? strtol(text, 0, 10) : 0;
    if (thread_count < 1) thread_count = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
}
