"""Asks beamd's profiler how fast this machine can compute and read."""

import re
import subprocess

from tests.conformance.serving import BINARY


def measure_peaks(*arguments: str) -> dict[str, float]:
    """At this moment: operations a second in "fp32" and "int8", and "bytes" a second from as much
    memory as the model takes. The arguments are those of `beamd run`."""
    command = [BINARY, "run", *arguments, "--profile"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    rates = re.findall(r"([\d.]+) G", report.splitlines()[-1])
    return {name: float(rates[i]) * 1e9 for i, name in enumerate(["fp32", "int8", "bytes"])}
