"""Running a campaign's trials on this machine, with no Ray: `concurrency` processes, which share any GPU."""

import io
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from contextlib import ExitStack, redirect_stderr, suppress
from multiprocessing.connection import Connection, wait
from typing import cast

from handspan.env.console import say
from handspan.tuning.dispatch import Dispatcher
from handspan.tuning.trial_job import Result, TrialJob

_DIED = "its process died"


def run_trials(dispatcher: Dispatcher) -> None:
    """A process takes one trial after another, so the libraries are imported once. One that dies is replaced."""
    idle: list[Connection] = []
    busy: dict[Connection, int] = {}
    with ExitStack() as processes:
        while True:
            while len(busy) < dispatcher.campaign.spec.concurrency and (job := dispatcher.next_job()):
                pipe = idle.pop() if idle else _started(processes)
                _send(pipe, job)
                busy[pipe] = job.number
            if not busy:
                return
            for pipe in cast(list[Connection], wait(list(busy))):
                try:
                    message = pipe.recv()
                except (EOFError, ConnectionError):
                    message = _DIED
                if isinstance(message, dict):
                    dispatcher.take(busy[pipe], message)
                    _send(pipe, None)
                else:
                    dispatcher.finish(busy.pop(pipe), message)
                    idle += [] if message else [pipe]


def _send(pipe: Connection, message: TrialJob | None) -> None:
    with suppress(ConnectionError):  # the next read shows that the process has died
        pipe.send(message)


def _started(processes: ExitStack) -> Connection:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    ours, theirs = context.Pipe()
    process = context.Process(target=_work, args=[theirs])
    process.start()
    theirs.close()
    processes.callback(process.join)
    processes.callback(process.kill)
    return ours


def _work(pipe: Connection) -> None:
    """Answers each job with its results, and then with None or, as its last word, a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver stops it
    threading.Thread(target=_die_with_the_driver, daemon=True).start()

    def send(result: Result) -> None:
        pipe.send(result)
        pipe.recv()

    try:
        while True:
            job: TrialJob = pipe.recv()
            with redirect_stderr(sys.stderr if job.at_once == 1 else io.StringIO()):  # bars would overwrite each other
                job.run(send)
            pipe.send(None)
    except Exception:
        say(traceback.format_exc())
        pipe.send(traceback.format_exc())


def _die_with_the_driver() -> None:
    """Or the trial would go on writing checkpoints beside the command that resumes it."""
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
