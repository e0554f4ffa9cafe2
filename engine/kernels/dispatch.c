#include <pthread.h>
#include <strings.h>
#include <sys/auxv.h>

#include "engine/base/buffer.h"
#include "engine/kernels/kernels.h"

extern const Kernels kernels_avx512vnni, kernels_avx512, kernels_avxvnni, kernels_avx2;
extern const Kernels kernels_neoni8mm, kernels_neondot, kernels_neon, kernels_portable;

#if defined(__x86_64__)
#include <cpuid.h>

/* Clang 14 has no name for it in __builtin_cpu_supports. */
static bool has_avx_vnni(void)
{
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
}
#endif

static const Kernels *sets[5];
static size_t count;

static void find_sets(void)
{
#if defined(__x86_64__)
    /* Every CPU with AVX2 and FMA also has F16C. */
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512vnni"))
        sets[count++] = &kernels_avx512vnni;
    if (avx512)
        sets[count++] = &kernels_avx512;
    if (avx2 && has_avx_vnni())
        sets[count++] = &kernels_avxvnni;
    if (avx2)
        sets[count++] = &kernels_avx2;
#elif defined(__aarch64__)
    const bool dot = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
    if (dot && (getauxval(AT_HWCAP2) & HWCAP2_I8MM))
        sets[count++] = &kernels_neoni8mm;
    if (dot)
        sets[count++] = &kernels_neondot;
    sets[count++] = &kernels_neon;
#endif
    sets[count++] = &kernels_portable;
}

const Kernels *kernels_available(size_t index)
{
    /* A virtual machine takes many microseconds to answer CPUID. */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_sets);
    return index < count ? sets[index] : NULL;
}

const Kernels *kernels_select(const char *name, Error *err)
{
    if (!name || strcasecmp(name, "auto") == 0)
        return kernels_available(0);
    for (size_t i = 0; kernels_available(i); i++) {
        if (strcasecmp(name, kernels_available(i)->name) == 0)
            return kernels_available(i);
    }

    Buffer choices = {0};
    for (size_t i = 0; kernels_available(i); i++)
        buffer_printf(&choices, ", %s", kernels_available(i)->name);
    error_format(err, ERR_INVALID, "this CPU has no instruction set '%s'; choose from auto%s", name,
                 buffer_text(&choices));
    buffer_free(&choices);
    return NULL;
}
