/* A pool of threads that share a kernel's tasks. A task computes the same whichever thread takes it. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

typedef int32_t (*entry)(void *const *buffers, const int64_t *sizes, int64_t first, int64_t last);

/* Between two layers a worker spins, since waking it would take longer than a small layer does. */
enum { MOST_THREADS = 64, CHUNKS_PER_THREAD = 6, SPIN_NANOSECONDS = 200000 };

static struct {
    entry run;
    void *const *buffers;
    const int64_t *sizes;
    int64_t tasks, chunk, threads;
    /* Each thread has a share, the same in each layer so that it finds its rows in its cache. Then it helps others. */
    struct { _Alignas(128) atomic_llong next; } shares[MOST_THREADS];
    _Alignas(128) atomic_uint job; /* Odd while one is open. */
    atomic_int busy, asleep, status, is_taken;
    int workers;
} pool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

static int64_t read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Now and then it yields, as there may be more threads than free cores. */
static void pause_spin(unsigned turn) {
    if (turn % 256 == 255) sched_yield();
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void take_tasks(int64_t thread) {
    for (int64_t turn = 0; turn < pool.threads; turn++) {
        const int64_t share = (thread + turn) % pool.threads, end = pool.tasks * (share + 1) / pool.threads;
        for (int64_t first; (first = atomic_fetch_add(&pool.shares[share].next, pool.chunk)) < end;) {
            const int32_t status = pool.run(pool.buffers, pool.sizes, first, first + pool.chunk < end ? first + pool.chunk : end);
            if (status) pool.status = status;
        }
    }
}

static void *serve_jobs(void *number) {
    int64_t idle_since = read_clock();
    for (unsigned done = 0, turn = 0;; turn++) {
        const unsigned job = pool.job;
        if (job % 2 && job != done) {
            pool.busy++;
            if (pool.job == job && (intptr_t)number < pool.threads) {
                take_tasks((intptr_t)number);
                idle_since = read_clock();
            }
            pool.busy--;
            done = job;
        } else if (turn % 64 || read_clock() - idle_since < SPIN_NANOSECONDS) {
            pause_spin(turn);
        } else {
            pthread_mutex_lock(&lock);
            pool.asleep++;
            while (pool.job == job) pthread_cond_wait(&wake, &lock);
            pool.asleep--;
            pthread_mutex_unlock(&lock);
            idle_since = read_clock();
        }
    }
    return 0;
}

/* A forked child has none of the workers, and its locks may have been held. */
static void forget_workers(void) {
    pool.workers = 0, pool.job = 0, pool.busy = 0, pool.asleep = 0, pool.is_taken = 0;
    pthread_mutex_init(&lock, 0);
    pthread_cond_init(&wake, 0);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(0, 0, forget_workers); }

/* Workers take no signals. If one cannot start, the others do its share. */
static void start_workers(int64_t count) {
    sigset_t all, before;
    pthread_t worker;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.workers < count)
        if (!pthread_create(&worker, 0, serve_jobs, (void *)(intptr_t)++pool.workers)) pthread_detach(worker);
    pthread_sigmask(SIG_SETMASK, &before, 0);
}

/* While one caller has the pool, any other does all its tasks itself. */
static int32_t share_tasks(entry run, void *const *buffers, const int64_t *sizes, int64_t tasks, int64_t threads) {
    threads = threads < tasks ? threads : tasks;
    threads = threads < MOST_THREADS ? threads : MOST_THREADS;
    if (threads < 2 || atomic_exchange(&pool.is_taken, 1)) return run(buffers, sizes, 0, tasks);
    if (pool.workers < threads - 1) start_workers(threads - 1);
    pool.run = run, pool.buffers = buffers, pool.sizes = sizes, pool.tasks = tasks, pool.threads = threads;
    pool.chunk = (tasks - 1) / (threads * CHUNKS_PER_THREAD) + 1, pool.status = 0;
    for (int64_t share = 0; share < threads; share++) pool.shares[share].next = tasks * share / threads;
    pool.job++;
    if (pool.asleep) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&lock);
    }
    take_tasks(0);
    pool.job++;
    for (unsigned turn = 0; pool.busy; turn++) pause_spin(turn);
    const int32_t status = pool.status;
    pool.is_taken = 0;
    return status;
}
