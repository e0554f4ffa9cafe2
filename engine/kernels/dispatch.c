#include <strings.h>
#include <sys/auxv.h>

#include "engine/base/buffer.h"
#include "engine/kernels/kernels.h"

extern const Kernels kernels_avx512vnni, kernels_avx512, kernels_avx2;
extern const Kernels kernels_neondot, kernels_neon, kernels_portable;

const Kernels *kernels_available(size_t index)
{
    const Kernels *sets[4];
    size_t count = 0;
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
    if (avx2)
        sets[count++] = &kernels_avx2;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        sets[count++] = &kernels_neondot;
    sets[count++] = &kernels_neon;
#endif
    sets[count++] = &kernels_portable;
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
