"""Runs a profile's credential_process with no terminal and no input, so that it cannot prompt."""

import subprocess
import sys

_DEADLINE = 60

if __name__ == "__main__":
    try:
        finished = subprocess.run(
            sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True, timeout=_DEADLINE
        )
    except subprocess.TimeoutExpired:
        sys.exit(f"credential_process gave no answer in {_DEADLINE} s")
    except OSError as error:
        sys.exit(f"credential_process did not start: {error}")
    sys.exit(finished.returncode)
