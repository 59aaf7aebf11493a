"""A worker process. It reads step numbers on one pipe, and answers each on another."""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading
from pathlib import Path

import msgspec

from gridrank.errors import log
from gridrank.executors.worker.supervisor import Request
from gridrank.process import collect_rarely
from gridrank.store.layout import RunLayout


def _listen(descriptor: int, requests: "queue.SimpleQueue[bytes]") -> None:
    with os.fdopen(descriptor, "rb") as pipe:
        for line in pipe:
            requests.put(line)
    # The supervisor is gone, perhaps killed. Leave no orphan, nor any process of ours.
    os.killpg(0, signal.SIGKILL)


def _main(request_pipe: int, answer_pipe: int) -> None:
    # SLURM warns every process of a job with this signal. It is for the supervisor to act on.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    faulthandler.enable()
    log.setLevel(logging.INFO)
    log.propagate = False
    for descriptor in (request_pipe, answer_pipe):
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(2, answer_pipe))
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(request_pipe, requests), daemon=True).start()
    collect_rarely()
    from gridrank.executors.worker.steps import StepRunner

    steps = None
    while True:
        request = msgspec.json.decode(requests.get(), type=Request)
        with open(request.log, "ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        steps = steps or StepRunner(RunLayout(Path(request.run)))
        os.write(answer_pipe, msgspec.json.encode(steps.run(request.step)) + b"\n")


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
