/* Preloaded, this makes a process see a CPU with AVX2 and nothing later. ONNX Runtime has no
 * setting for that. Linux traps the CPUID instruction, and the handler edits its answer. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    EXTENDED_FEATURES = 7 /* the leaf */
};

static const unsigned char cpuid_code[] = {0x0F, 0xA2};
static const unsigned later_in_b =
    bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL;
static const unsigned later_in_c = bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI |
                                   bit_AVX512BITALG | bit_AVX512VPOPCNTDQ | bit_GFNI;
static const unsigned later_in_d =
    bit_AVX512VP2INTERSECT | bit_AVX512FP16 | bit_AMX_BF16 | bit_AMX_TILE | bit_AMX_INT8;

static long allow_cpuid(int is_allowed)
{
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, is_allowed);
}

static void answer_cpuid(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL ||
        memcmp((const void *)registers[REG_RIP], cpuid_code, sizeof cpuid_code) != 0) {
        signal(number, SIG_DFL); /* a true fault, which now happens again */
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX];
    const unsigned subleaf = (unsigned)registers[REG_RCX];
    unsigned a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == EXTENDED_FEATURES && subleaf == 0) {
        b &= ~later_in_b;
        c &= ~later_in_c;
        d &= ~later_in_d;
    } else if (leaf == EXTENDED_FEATURES) {
        a = b = c = d = 0; /* AVX-VNNI, bf16 and AVX10 */
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += sizeof cpuid_code;
}

__attribute__((constructor)) static void trap_cpuid(void)
{
    const struct sigaction action = {.sa_sigaction = answer_cpuid, .sa_flags = SA_SIGINFO};
    if (sigaction(SIGSEGV, &action, NULL) != 0 || allow_cpuid(0) != 0) {
        perror("This machine cannot be held to AVX2, which needs cpuid_fault");
        _exit(1);
    }
}
