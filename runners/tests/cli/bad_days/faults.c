// Preloaded into a command: numbers the steps that change a folder called "written", and spoils one.
//
// FAULT is "NAME STEP", or "NAME STEP LETTER" to number one kind alone. Each step adds a letter to the file "steps".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define IS(name) (strcmp(fault, name) == 0)
#define DESCRIPTORS 1024

enum step { CREATE = 'c', WRITE = 'w', LINK = 'l', SYNC = 's', CLOSE = 'x', RENAME = 'r', REMOVE = 'u' };

static char fault[32], only_kind;
static int spoilt, log_file;
static atomic_int steps;
static atomic_bool is_open_there[DESCRIPTORS];

__attribute__((constructor)) static void start(void) {
    sscanf(getenv("FAULT"), "%31s %d %c", fault, &spoilt, &only_kind);
    log_file = open("steps", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    unsetenv("LD_PRELOAD");
}

static int is_there(const char *path) { return strstr(path, "written") != NULL; }

static int is_watched(int file) { return file >= 0 && file < DESCRIPTORS && is_open_there[file]; }

// Sets errno where the step is to fail.
static int fails(enum step step) {
    char letter = step;
    if (REAL(write)(log_file, &letter, 1) != 1) abort();
    if (only_kind && letter != only_kind) return 0;
    int number = steps++;
    if (IS("slow") && step == RENAME) usleep(1000 * ((getpid() + 7 * number) % 20));
    if (IS("no-links") && step == LINK) return errno = EPERM;
    if (IS("full") && number >= spoilt && strchr("cwl", step)) return errno = ENOSPC;
    if (number != spoilt) return 0;
    if (IS("error") && step != REMOVE) return errno = EIO;
    if (IS("KILL") || IS("INT") || IS("TERM")) {
        kill(getpid(), IS("KILL") ? SIGKILL : IS("INT") ? SIGINT : SIGTERM);
        // Gives the handler a start, and still lets the writer race with it.
        usleep(500 * (number % 8));
    }
    return 0;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    int mode = creates ? va_arg(rest, int) : 0;
    va_end(rest);
    if (creates && is_there(path) && fails(CREATE)) return -1;
    int file = REAL(open64)(path, flags, mode);
    if (file >= 0 && file < DESCRIPTORS) is_open_there[file] = creates && is_there(path);
    return file;
}

int mkdir(const char *path, mode_t mode) {
    return is_there(path) && access(path, F_OK) != 0 && fails(CREATE) ? -1 : REAL(mkdir)(path, mode);
}

// The step before the spoilt one writes only half.
static size_t part_of(size_t size) { return steps == spoilt && size > 1 ? size / 2 : size; }

ssize_t write(int file, const void *bytes, size_t size) {
    if (!is_watched(file)) return REAL(write)(file, bytes, size);
    return fails(WRITE) ? -1 : REAL(write)(file, bytes, part_of(size));
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    if (!is_watched(file)) return REAL(pwrite64)(file, bytes, size, offset);
    return fails(WRITE) ? -1 : REAL(pwrite64)(file, bytes, part_of(size), offset);
}

int fdatasync(int file) { return is_watched(file) && fails(SYNC) ? -1 : REAL(fdatasync)(file); }

// As on NFS, a close that fails has lost the data.
int close(int file) {
    if (!is_watched(file)) return REAL(close)(file);
    is_open_there[file] = 0;
    if (!fails(CLOSE)) return REAL(close)(file);
    if (ftruncate(file, 0) != 0 || REAL(close)(file) != 0) abort();
    errno = EIO;
    return -1;
}

int rename(const char *from, const char *to) {
    return is_there(to) && fails(RENAME) ? -1 : REAL(rename)(from, to);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return is_there(to) && fails(LINK) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int unlink(const char *path) { return is_there(path) && fails(REMOVE) ? -1 : REAL(unlink)(path); }
