/* Preloaded, this makes a process and its children see a CPU that has no more than AVX2. ONNX
 * Runtime has no setting for that. Linux turns each CPUID instruction into a signal, where the CPU
 * has the cpuid_fault flag, and the handler answers it with the later extensions left out. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <err.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    EXTENDED_FEATURES = 7
};

static const unsigned char CPUID[] = {0x0F, 0xA2};

static long allow_cpuid(int allowed)
{
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed);
}

static void answer(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const void *instruction;
    memcpy(&instruction, &registers[REG_RIP], sizeof instruction);
    if (info->si_code != SI_KERNEL || memcmp(instruction, CPUID, sizeof CPUID) != 0) {
        signal(number, SIG_DFL); /* a real fault, which will now repeat */
        return;
    }
    const unsigned leaf = (unsigned)registers[REG_RAX];
    const unsigned part = (unsigned)registers[REG_RCX];
    unsigned a, b, c, d;
    allow_cpuid(1);
    __cpuid_count(leaf, part, a, b, c, d);
    allow_cpuid(0);
    if (leaf == EXTENDED_FEATURES) {
        b &= part == 0 ? bit_BMI | bit_AVX2 | bit_BMI2 | bit_ADX | 1U << 9 /* fast strings */ : 0;
        a = c = d = 0;
    }
    registers[REG_RAX] = a;
    registers[REG_RBX] = b;
    registers[REG_RCX] = c;
    registers[REG_RDX] = d;
    registers[REG_RIP] += sizeof CPUID;
}

__attribute__((constructor)) static void hide_extensions(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0) != 0)
        err(1, "this machine cannot be held to AVX2");
}
