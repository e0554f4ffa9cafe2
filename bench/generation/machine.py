"""The CPU that is measured. Each instruction set has a page of its own."""

import os
import platform
import re
from pathlib import Path

THREADS = len(os.sched_getaffinity(0))
INSTRUCTION_SETS = {
    "avx512_vnni": "AVX-512 and VNNI",
    "avx512f": "AVX-512",
    "avx_vnni": "AVX2 and VNNI",
    "avx2": "AVX2",
}

_facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
_flags = _facts.get("flags", "").split()

ISA = next((flag for flag in INSTRUCTION_SETS if flag in _flags), platform.machine())
MACHINE = (
    f"{THREADS} cores of {_facts.get('model name', 'an unnamed CPU')}, "
    f"family {_facts.get('cpu family', 'unknown')}, with {INSTRUCTION_SETS.get(ISA, ISA)}"
)
