"""Runs commands at once, and prints their wall-clock seconds, their CPU seconds and the peak megabytes of the largest.

A child's peak memory starts from its parent's, so the parent has to be this small process and not the benchmark.
"""

import json
import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    started = time.monotonic()
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in json.loads(sys.argv[1])]
    codes = [process.wait() for process in processes]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
    sys.exit(any(codes))
