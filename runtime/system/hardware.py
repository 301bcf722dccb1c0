"""What about a machine decides its speed."""

import os
import platform
import re
import subprocess
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
_MATRIX_INSTRUCTIONS = ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm")


def processor() -> str:
    """Name the CPU, with its generation and the instructions that speed up matrix products."""
    text = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    names = re.findall(r"^(?:model name|Model)\s*: (.+)", text, re.MULTILINE) or [platform.machine()]
    # A virtual machine may give several generations one name.
    generation = re.search(r"^cpu family\s*: (\d+)\nmodel\s*: (\d+)", text, re.MULTILINE)
    words = set(text.split())
    found = [f"family {generation[1]} model {generation[2]}"] if generation else []
    found += [name for name in _MATRIX_INSTRUCTIONS if name in words]
    return f"{names[0]} ({', '.join(found)})" if found else str(names[0])


def power_mode() -> str | None:
    """Give a Jetson's power mode, such as 15W or MAXN."""
    try:
        said = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"Power Mode: *(.+)", said)
    return found[1].strip() if found else None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
