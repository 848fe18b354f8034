"""Salt's CloudClient in a child process, so that one start-up serves many commands."""

import contextlib
import os
import pickle
import subprocess
import sys


@contextlib.contextmanager
def started(salt_sandbox, env):
    """Gives a function that calls a method of the client. A failure is raised as RuntimeError."""
    command = [sys.executable, __file__, str(salt_sandbox.config_dir / "cloud")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=salt_sandbox.environment() | env, **pipes) as child:

        def call(method, /, *args, **kwargs):
            pickle.dump((method, args, kwargs), child.stdin)
            child.stdin.flush()
            failure, result = pickle.load(child.stdout)
            if failure:
                raise RuntimeError(failure)
            return result

        try:
            yield call
        finally:
            child.kill()


def _serve(config):
    import traceback

    import salt.cloud

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What Salt prints must not fall among the answers.
    while sys.stdin.buffer.peek():
        method, args, kwargs = pickle.load(sys.stdin.buffer)
        try:
            answer = None, getattr(salt.cloud.CloudClient(config), method)(*args, **kwargs)
        except Exception:
            answer = traceback.format_exc(), None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve(sys.argv[1])
