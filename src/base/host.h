/* What this machine, and the container around the process, has to offer. Any thread may call these.
 *
 * `root` is put before every /proc and /sys path: NULL for the real system, a folder in tests. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The least of physical cores, CPU affinity and the cgroup quota rounded down. At least 1. */
uint32_t host_default_threads(const char *root);

/* Bytes that the process can still take, within its cgroup's limit and its own; page cache that the kernel can drop
 * counts as free. UINT64_MAX when the system does not say. */
uint64_t host_free_memory(const char *root);

/* The processor's marketing name, or "unknown CPU". */
void host_cpu_name(const char *root, char *out, size_t size);
