"""A process that runs cases, and is replaced when it dies or hangs."""

import multiprocessing

import wgarray as wg

from .names import Unspecified
from .running import describe, run

UNSPECIFIED = "unspecified"


def _serve(connection):
    while request := connection.recv():
        before = wg.stats()["compiles"]
        try:
            failure = None if run(*request) else UNSPECIFIED
        except Unspecified:
            failure = UNSPECIFIED
        except Exception as error:
            failure = describe(error)
        connection.send((failure, wg.stats()["compiles"] - before))


class Worker:
    def __init__(self, patience):
        self.patience = patience
        self.compiles = 0
        self._process = None

    def run(self, case, keep_plans=False):
        """Return None, UNSPECIFIED if nothing was compared, or what went wrong."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._connection.send((case, keep_plans))
            if not self._connection.poll(self.patience):
                self.stop()
                return f"Hang: no answer in {self.patience} s"
            failure, compiles = self._connection.recv()
        except (EOFError, ConnectionError):
            return f"Crash: the worker ended with status {self.stop()}"
        self.compiles += compiles
        return failure

    def stop(self):
        process, self._process = self._process, None
        if process is None:
            return None
        process.join(0.5)
        process.kill()
        process.join()
        return process.exitcode
