"""What Linux counts for a process, so that no figure rests on dtf's word."""

import os
import re
from pathlib import Path

from .bench import run_to_end


def cpu_seconds(pids: list[int]) -> float:
    """User and system time, of all threads."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


def with_children(pid: int) -> list[int]:
    listing = run_to_end(["ps", "-o", "pid=", "--pid", pid, "--ppid", pid])[0]
    return [int(word) for word in listing.split()]


def proportional_bytes(pid: int) -> int:
    """The proportional set size of a process and its descendants."""
    found = re.search(r"^Pss:\s*(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    own = int(found[1]) * 1024 if found else 0
    return own + sum(proportional_bytes(child) for child in with_children(pid) if child != pid)


def memory_bytes(pid: int, key: str) -> int:
    """A line of /proc/PID/status, such as VmHWM. A process that has ended holds nothing."""
    try:
        found = re.search(rf"^{key}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) * 1024 if found else 0


class SentBytes:
    """Counts the TCP payload that some processes have sent, on all their sockets, without what the kernel repeated."""

    def __init__(self, pids: list[int]) -> None:
        self.pids = pids
        self.sockets: dict[tuple[int, str], int] = {}  # closed ones keep their last count

    def __call__(self) -> float:
        for line in run_to_end(["ss", "-HOtinpe"])[0].decode().splitlines():
            found = re.search(r"pid=(\d+),.* ino:(\d+) .* bytes_sent:(\d+)(?: bytes_retrans:(\d+))?", line)
            if found and int(found[1]) in self.pids:
                self.sockets[int(found[1]), found[2]] = int(found[3]) - int(found[4] or 0)
        return sum(self.sockets.values())

    def busiest_share(self) -> float:
        """The part of the total that the busiest process sent."""
        own = [sum(count for (owner, _), count in self.sockets.items() if owner == pid) for pid in self.pids]
        return max(own) / max(sum(own), 1)
