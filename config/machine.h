/* What the process may use of the machine. */
#pragma once

#include <stddef.h>

/* The CPUs of the affinity mask, or fewer under a cgroup's quota. At least 1. */
size_t machine_cpus(void);

/* Bytes of RAM, or fewer under a cgroup's limit. */
size_t machine_memory(void);

/* Each is infinite where nothing limits it. */
typedef struct {
    double cpus;
    double bytes;
} CgroupLimits;

/* The tightest limits on a process's cgroups, of version 1 or 2, and on their ancestors.
 * `membership` is its /proc/PID/cgroup, and `mount` is /sys/fs/cgroup. */
CgroupLimits cgroup_limits(const char *membership, const char *mount);
