/* Runs a region's kernels in one call. It follows pool.c.

   `table` has the numbers of threads, of steps and of sizes that vary; those sizes; each step's number of tasks; and
   then each step's entry, number of buffers, and buffers. A buffer is two numbers: one of `bases`, and an offset from
   that. If there are `times`, each step sets its own, in nanoseconds. */
int32_t run_steps(const int64_t *table, const int64_t *bases, int64_t *times) {
    const int64_t threads = table[0], steps = table[1], *sizes = table + 3, *tasks = sizes + table[2];
    const int64_t *row = tasks + steps;
    for (int64_t step = 0; step < steps; step++) {
        const entry run = (entry)(intptr_t)*row++;
        const int64_t count = *row++, start = times ? read_clock() : 0;
        void *buffers[count];
        for (int64_t i = 0; i < count; i++, row += 2) buffers[i] = (void *)(intptr_t)(bases[row[0]] + row[1]);
        const int32_t status = share_tasks(run, buffers, sizes, tasks[step], threads);
        if (status) return status;
        if (times) times[step] = read_clock() - start;
    }
    return 0;
}
