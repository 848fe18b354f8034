"""Runs a profile's credential_process with no terminal and no input, so that it cannot prompt."""

import os
import signal
import subprocess
import sys


def run(command: list[str], deadline: float = 60) -> int | str:
    """Run a command, and give its exit status or what went wrong."""
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        return f"credential_process did not start: {error}"
    try:
        return process.wait(deadline)
    except subprocess.TimeoutExpired:
        return f"credential_process gave no answer in {deadline} s"
    finally:
        if process.poll() is None:
            # Kill its children too, since botocore waits while any of them holds the pipe.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
