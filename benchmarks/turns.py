"""Jobs that prepare side by side in processes of their own, and are then timed one at a time."""

import multiprocessing
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def _work(pipe: Any, job: Callable[..., Iterator[Any]], arguments: Sequence[Any]) -> None:
    warnings.simplefilter("ignore")
    stages = job(*arguments)
    pipe.send(next(stages))
    pipe.recv()
    pipe.send(next(stages, None))
    next(stages, None)


def take_turns(job: Callable[..., Iterator[Any]], calls: Sequence[Sequence[Any]]) -> list[Any]:
    """`job` is a generator that yields a dict when it is ready, and again after its turn.

    Returns the last dict of each call, once all have ended.
    """
    context, pipes, processes = multiprocessing.get_context("spawn"), [], []
    for arguments in calls:
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=_work, args=(theirs, job, arguments), daemon=True))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)
    found = [pipe.recv() for pipe in pipes]
    for number, pipe in enumerate(pipes):
        pipe.send(None)
        found[number] = pipe.recv() or found[number]
    for process in processes:
        process.join()
    return found
