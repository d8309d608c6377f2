// Preloaded into a process, this stops all of it just before one of its storage calls.
//
//   HOLD_FOLDER  Only paths under it count.
//   HOLD_CALL    Which call, from 1.
//   HOLD_WRITES  If 1, only the calls that change or sync something count.
//
// A rename that bypasses the C library is not seen, but the syncs on either side of it are.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum kind { READ, WRITE };

static atomic_int calls;

static void count(enum kind kind, const char *call, const char *path) {
    if (!strstr(path, getenv("HOLD_FOLDER"))) return;
    if (kind == READ && atoi(getenv("HOLD_WRITES"))) return;
    if (++calls != atoi(getenv("HOLD_CALL"))) return;
    dprintf(STDERR_FILENO, "held before %s %s\n", call, path);
    raise(SIGSTOP);
}

static void count_sync(int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0) count(WRITE, "sync", path);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    count(flags & O_EXCL ? WRITE : READ, "open", path);
    return REAL(open64)(path, flags, mode);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *out) {
    // Rust probes for this call with a null path, which the header rules out.
    const char *volatile given = path;
    if (given) count(READ, "stat", path);
    return REAL(statx)(folder, path, flags, mask, out);
}

DIR *opendir(const char *path) {
    count(READ, "list", path);
    return REAL(opendir)(path);
}

int unlink(const char *path) {
    count(WRITE, "unlink", path);
    return REAL(unlink)(path);
}

int fsync(int file) {
    count_sync(file);
    return REAL(fsync)(file);
}

int fdatasync(int file) {
    count_sync(file);
    return REAL(fdatasync)(file);
}
