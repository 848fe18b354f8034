"""Runs a command, and writes its seconds and peak memory to a file.

A process inherits its parent's peak memory, so the parent has to be this small one.
"""

import json
import resource
import subprocess
import sys
import time

report, *command = sys.argv[1:]
started = time.monotonic()
status = subprocess.call(command)
seconds = time.monotonic() - started
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
with open(report, "w") as stream:
    json.dump({"seconds": seconds, "megabytes": megabytes}, stream)
sys.exit(status)
