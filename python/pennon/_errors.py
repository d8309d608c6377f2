"""What can go wrong, sorted by what the caller can do about it."""


class Error(Exception):
    """The base of Pennon's exceptions."""


class InvalidError(Error, ValueError):
    """The statement, an argument or the data is wrong. Correct it."""


class NotFoundError(Error, FileNotFoundError):
    """A dataset, version or file does not exist."""


class UnsupportedError(Error, NotImplementedError):
    """The dataset or the request uses a feature that Pennon lacks."""


class DamagedError(Error):
    """A stored file is truncated or malformed. Restore it, or read an older version."""


class ConflictError(Error):
    """Other writers got in the way. Try again, with a new writer if you had one."""


class StorageError(Error, OSError):
    """The disk, the network or the memory limit gave out."""


class CancelledError(Error):
    """The result's statement was stopped, by Ctrl-C or `Result.cancel`."""


class ForkError(Error, RuntimeError):
    """What a parent process was in the middle of cannot go on in its forked child."""


class InternalError(Error):
    """A fault in Pennon. The session and its tables can still be used."""


class FreshRowsWarning(UserWarning):
    """Fresh rows are left out, as when one version is opened, or after a restore."""
