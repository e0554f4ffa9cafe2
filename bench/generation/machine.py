"""The CPU that is measured. Each instruction set has a page of its own."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
INSTRUCTION_SETS = {
    "avx512_vnni": "AVX-512 and VNNI",
    "avx512f": "AVX-512",
    "avx_vnni": "AVX2 and VNNI",
    "avx2": "AVX2",
}
AVX2_ONLY = Path("build/bench/avx2_only.so").absolute()

_facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
_is_held = str(AVX2_ONLY) in os.environ.get("LD_PRELOAD", "")
_flags = ["avx2"] if _is_held else _facts.get("flags", "").split()

ISA = next((flag for flag in INSTRUCTION_SETS if flag in _flags), platform.machine())
MACHINE = (
    f"{THREADS} cores of {_facts.get('model name', 'an unnamed CPU')}, "
    f"family {_facts.get('cpu family', 'unknown')}, "
    f"{'held to' if _is_held else 'with'} {INSTRUCTION_SETS.get(ISA, ISA)}"
)


def hold_to_avx2() -> None:
    """Starts this program again, so that it and every engine see a CPU with no more."""
    if ISA == "avx2":
        return
    AVX2_ONLY.parent.mkdir(parents=True, exist_ok=True)
    source = Path(__file__).with_name("avx2_only.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", AVX2_ONLY, source], check=True)
    # The C library has chosen its own routines before anything is preloaded.
    held = {"LD_PRELOAD": str(AVX2_ONLY), "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL"}
    os.execve(sys.executable, sys.orig_argv, os.environ | held)
