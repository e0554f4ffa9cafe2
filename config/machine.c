#include "config/machine.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "engine/base/file.h"

/* The file's number at `index`. A missing file, "max" and -1 all mean no limit. */
static double read_limit(const char *folder, const char *name, int index)
{
    FILE *file = fopen(path_join(folder, name).text, "re");
    if (!file)
        return INFINITY;
    char words[2][32] = {"", ""};
    const int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    const double value = count > index ? strtod(words[index], NULL) : 0;
    return value > 0 ? value : INFINITY;
}

static void limit_cpus(CgroupLimits *limits, double quota, double period)
{
    if (isfinite(period))
        limits->cpus = fmin(limits->cpus, quota / period);
}

static void apply_group(const char *folder, CgroupLimits *limits)
{
    limit_cpus(limits, read_limit(folder, "cpu.max", 0), read_limit(folder, "cpu.max", 1));
    limit_cpus(limits, read_limit(folder, "cpu.cfs_quota_us", 0),
               read_limit(folder, "cpu.cfs_period_us", 0));
    limits->bytes = fmin(limits->bytes, read_limit(folder, "memory.max", 0));
    /* Past this one the process is not killed, but slowed to a crawl. */
    limits->bytes = fmin(limits->bytes, read_limit(folder, "memory.high", 0));
    limits->bytes = fmin(limits->bytes, read_limit(folder, "memory.limit_in_bytes", 0));
}

static void apply_with_ancestors(const char *hierarchy, const char *group, CgroupLimits *limits)
{
    Path folder = path_join(hierarchy, group);
    for (char *end = strchr(folder.text, '\0'); end && end >= folder.text + strlen(hierarchy);) {
        *end = '\0';
        apply_group(folder.text, limits);
        end = strrchr(folder.text, '/');
    }
}

CgroupLimits cgroup_limits(const char *membership, const char *mount)
{
    CgroupLimits limits = {INFINITY, INFINITY};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        /* "ID:CONTROLLERS:PATH" */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        /* Version 2 names no controllers, and is mounted at the top. A hierarchy of version 1 is
         * named after its controllers, but not always in the kernel's order. */
        Path pattern;
        snprintf(pattern.text, sizeof pattern.text, *controllers ? "%s/*%.*s*" : "%s%.*s", mount,
                 (int)strcspn(controllers, ","), controllers);
        glob_t hierarchies = {0};
        glob(pattern.text, 0, NULL, &hierarchies);
        for (size_t i = 0; i < hierarchies.gl_pathc; i++)
            apply_with_ancestors(hierarchies.gl_pathv[i], group, &limits);
        globfree(&hierarchies);
    }
    fclose(file);
    return limits;
}

static CgroupLimits own_limits(void)
{
    return cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

size_t machine_cpus(void)
{
    /* Rounded down: a team that outruns its quota is paused as a whole. */
    return (size_t)fmax(1, fmin(uv_available_parallelism(), floor(own_limits().cpus)));
}

size_t machine_memory(void)
{
    return (size_t)fmin((double)uv_get_total_memory(), own_limits().bytes);
}
