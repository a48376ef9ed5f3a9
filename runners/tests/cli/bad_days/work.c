// Preloaded into a command: writes how much work it did, and its peak memory in KiB, to the file "work".
//
// Work is the calls that allocate, compare names or read, and the KiB that are read. Unlike time, it does
// not depend on what else the machine does.
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t);

static atomic_ulong calls, bytes_read;

static void add(atomic_ulong *counter, unsigned long amount) {
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

void *malloc(size_t size) {
    add(&calls, 1);
    return __libc_malloc(size);
}

int memcmp(const void *left, const void *right, size_t size) {
    const unsigned char *a = left, *b = right;
    add(&calls, 1);
    for (size_t at = 0; at < size; at++)
        if (a[at] != b[at]) return a[at] - b[at];
    return 0;
}

int bcmp(const void *left, const void *right, size_t size) { return memcmp(left, right, size); }

ssize_t read(int file, void *bytes, size_t size) {
    add(&calls, 1), add(&bytes_read, size);
    return syscall(SYS_read, file, bytes, size);
}

ssize_t pread64(int file, void *bytes, size_t size, off64_t offset) {
    add(&calls, 1), add(&bytes_read, size);
    return syscall(SYS_pread64, file, bytes, size, offset);
}

__attribute__((destructor)) static void report(void) {
    FILE *status = fopen("/proc/self/status", "r"), *out = fopen("work", "w");
    char line[256];
    unsigned long peak = 0;
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %lu", &peak);
    fprintf(out, "%lu %lu", calls + bytes_read / 1024, peak);
    fclose(status), fclose(out);
}
