import os
import signal
import sys
import traceback
import warnings

import pytest

_WRITES = {"os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir"}


@pytest.fixture
def killed_at():
    """Call a function in a process that gets SIGKILL before its nth change to a folder.

    The result is False if the function ended first. A fork costs a hundredth of a fresh process.
    """

    def call(nth, function):
        def count_down(event, _arguments):
            nonlocal nth
            if event in _WRITES and (nth := nth - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            try:
                sys.addaudithook(count_down)
                function()
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0

    return call
