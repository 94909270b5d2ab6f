"""The machine's own usage, for `nomad node status`."""

import asyncio
import os
import time
from pathlib import Path

from .wire import Message

SAMPLE_SECONDS = 0.2


async def host_stats(data_dir: Path, mhz_per_core: float) -> Message:
    before = _cpu_times()
    await asyncio.sleep(SAMPLE_SECONDS)
    cores = [
        _core(name, before[name], times, mhz_per_core)
        for name, times in _cpu_times().items()
        if name in before
    ]
    disk = disk_stats(data_dir)
    return {
        "Memory": _memory(),
        "CPU": cores,
        "CPUTicksConsumed": sum(core["TotalTicks"] for core in cores),
        "DiskStats": [disk],
        "AllocDirStats": disk,
        "Uptime": int(time.clock_gettime(time.CLOCK_BOOTTIME)),
        "Timestamp": time.time_ns(),
    }


def _cpu_times() -> dict[str, list[int]]:
    rows = map(str.split, Path("/proc/stat").read_text().splitlines())
    return {
        name: [int(ticks) for ticks in times[:8]]
        for name, *times in rows
        if name.startswith("cpu") and name != "cpu"
    }


def _core(name: str, before: list[int], after: list[int], mhz: float) -> Message:
    spent = [max(later - earlier, 0) for earlier, later in zip(before, after, strict=True)]
    user, nice, system, idle, waiting, *others = (100 * s / (sum(spent) or 1) for s in spent)
    busy = user + nice + system + sum(others)
    return {
        "CPU": name,
        "User": user + nice,
        "System": system,
        "Idle": idle + waiting,
        "TotalPercent": busy,
        "TotalTicks": busy / 100 * mhz,
    }


def _memory() -> Message:
    rows = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    kib = {name: int(amount) for name, amount, *_ in rows}
    total, available, free = (kib[f"Mem{key}:"] * 1024 for key in ("Total", "Available", "Free"))
    return {"Total": total, "Available": available, "Free": free, "Used": total - available}


def disk_stats(folder: Path) -> Message:
    mount = next(path for path in (folder, *folder.parents) if path.is_mount())
    rows = map(str.split, Path("/proc/self/mounts").read_text(errors="replace").splitlines())
    devices = {point: device for device, point, *_ in rows}
    usage = os.statvfs(folder)
    used, available = usage.f_blocks - usage.f_bfree, usage.f_bavail
    return {
        "Device": devices.get(str(mount), ""),
        "Mountpoint": str(mount),
        "Size": usage.f_blocks * usage.f_frsize,
        "Used": used * usage.f_frsize,
        "Available": available * usage.f_frsize,
        "UsedPercent": 100 * used / (used + available or 1),
        "InodesUsedPercent": 100 * (usage.f_files - usage.f_ffree) / (usage.f_files or 1),
    }
