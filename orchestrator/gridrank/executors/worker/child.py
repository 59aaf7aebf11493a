"""A worker process. It reads step numbers on one pipe, and answers each on another."""

import faulthandler
import logging
import os
import queue
import signal
import sys
import threading

import msgspec

from gridrank import pulse
from gridrank.errors import log
from gridrank.executors.worker.messages import Request
from gridrank.process import collect_rarely


def _listen(descriptor: int, requests: "queue.SimpleQueue[bytes]") -> None:
    with os.fdopen(descriptor, "rb") as pipe:
        for line in pipe:
            requests.put(line)
    # The supervisor is gone, perhaps killed. Leave no orphan, nor any process of ours.
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    request_pipe, answer_pipe, gpus = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])

    def answer(message: msgspec.Struct) -> None:
        os.write(answer_pipe, msgspec.json.encode(message) + b"\n")

    # SLURM warns every process of a job with this signal. It is for the supervisor to act on.
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.register(pulse.STACK_SIGNAL, answer_pipe)
    pulse.listeners.append(answer)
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
        steps = steps or StepRunner(request.run, gpus)
        answer(steps.run(request.step))


if __name__ == "__main__":
    main()
