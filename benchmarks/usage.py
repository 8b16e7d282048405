"""What a command uses, over all of its processes."""

import subprocess
import time

import psutil


def watched(command, every_s, environment=None):
    """Its seconds on the processors, and its largest sum of resident memory in MB, sampled this often."""
    child = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cpu_s, peak = {}, 0
    while child.poll() is None:
        try:
            processes = [child, *child.children(recursive=True)]
            cpu_s |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        except psutil.Error:
            continue
        time.sleep(every_s)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return sum(cpu_s.values()), peak / 2**20
