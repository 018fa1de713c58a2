"""Writing a file by way of a draft, so that a failure leaves the old file whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

MAX_LINKS = 40  # the longest chain of symbolic links that a system follows


@contextlib.contextmanager
def _draft_for(path: str) -> Iterator[str]:
    """Yield an unused path that ends in the same name, on the same disk if that is possible."""
    beside = os.path.dirname(os.path.realpath(path))
    is_usable = os.access(beside, os.W_OK) and (os.path.isfile(path) or not os.path.exists(path))
    folder = tempfile.mkdtemp(prefix=".saving-", dir=beside if is_usable else None)
    try:
        yield os.path.join(folder, os.path.basename(path))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _copied_from_draft(path: str) -> Iterator[str]:
    with _draft_for(path) as draft:
        yield draft
        with open(draft, "rb") as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target)


@contextlib.contextmanager
def rewriting(path: str) -> Iterator[str]:
    """Yield the path at which to write a file, which gets the contents if the block succeeds.

    It stays the same file, as its owner, its other links and those who have it open expect.
    """
    if os.path.exists(path):
        with _copied_from_draft(path) as draft:
            yield draft
        return
    try:
        yield path
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(os.path.realpath(path))
        raise


def _names_a_descriptor(path: str) -> bool:
    """Return whether a path stands for a file that is already open, as /dev/stdout does."""
    for _ in range(MAX_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        if folder == "/dev/fd" or (folder.startswith("/proc/") and folder.endswith("/fd")):
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return False


def _is_replaceable(path: str) -> bool:
    """Return whether another file may take the place of the one at a path, if there is one."""
    if os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        return False
    folder = os.path.dirname(os.path.realpath(path))
    return os.access(folder, os.W_OK) and not _names_a_descriptor(path)


def _sync(path: str, flags: int) -> None:
    """Wait until a file or a folder has reached the disk."""
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def atomic_write(path: FilePath) -> Iterator[str]:
    """Yield the path of a draft file, which replaces `path` in one step if the block succeeds.

    What cannot be replaced, such as a pipe, is given a copy of the finished draft instead.
    """
    path = os.fspath(path)
    target = os.path.realpath(path)  # a link stays a link
    if not os.path.exists(path) and not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"cannot save {path!r}: its folder does not exist")
    if not _is_replaceable(path):
        with _copied_from_draft(path) as draft:
            yield draft
        return
    with _draft_for(target) as draft:
        yield draft
        _sync(draft, os.O_RDWR)
        if os.path.exists(target):
            old = os.stat(target)
            with contextlib.suppress(AttributeError, OSError):  # not everyone may give a file away
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            os.chmod(draft, old.st_mode & 0o777)
        os.replace(draft, target)
    with contextlib.suppress(OSError):  # not every system can sync a folder
        _sync(os.path.dirname(target), os.O_RDONLY)
