"""Outputs that appear whole or not at all."""

import errno
import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from warpcli.errors import WarpError

TEMPORARY_PREFIX = ".warpcli-"
TEMPORARY_SUFFIX = ".part"


def check_output(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that is an input, a folder, or there already."""
    if not os.path.lexists(path):
        return
    for source in inputs:
        with suppress(OSError, ValueError):
            if path.samefile(source):
                break
    else:
        if path.is_dir():
            raise WarpError(f"{path}: is a folder. Name a file to write.")
        if path.exists() and not path.is_file():
            raise WarpError(f"{path}: is a device or a pipe. Name a file to write.")
        if not overwrite:
            raise WarpError(f"{path}: already exists. Pass --overwrite to replace it.")
        return
    raise WarpError(f"{path}: is also an input, which is never overwritten. Name another output.")


def temporary_name(folder: Path) -> Path:
    return folder / f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}{TEMPORARY_SUFFIX}"


def is_temporary(name: str) -> bool:
    return name.startswith(TEMPORARY_PREFIX) and name.endswith(TEMPORARY_SUFFIX)


@contextmanager
def atomic_write(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yields a seekable file, which takes the name `path` if the block ends well.

    The temporary file is locked while it is open, which tells it from a dead run's.
    """
    check_output(path, overwrite=overwrite)
    temporary = temporary_name(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(temporary, "x+b") as file:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            check_output(path, overwrite=overwrite)
            os.replace(temporary, path)
    except OSError as error:
        raise write_error(path, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_error(path: Path, error: OSError) -> WarpError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        cause, way_out = error.strerror, "Free some space, or write elsewhere."
    elif error.errno in (errno.EEXIST, errno.ENOTDIR):
        cause, way_out = "a part of its path is a file", "Name another output."
    else:
        cause, way_out = error.strerror or str(error), "Name an output that you can write."
    return WarpError(f"{path}: cannot be written: {cause}. {way_out}")
