"""Our errors. Each message names the cause and the remedy."""


class OmnimemError(Exception):
    """The base of every error that omnimem raises."""


class InputError(OmnimemError, ValueError):
    """An argument or a source file is not valid."""


class ConfigError(OmnimemError):
    """A configuration is not valid, or does not fit the store."""


class ConflictError(OmnimemError):
    """An id is already taken by other content."""


class NotFoundError(OmnimemError, LookupError):
    """No record of this namespace has the id."""


class MediaError(OmnimemError):
    """A media file cannot be read."""


class MissingMediaError(MediaError):
    """A media file is not where it was said to be."""


class ModelError(OmnimemError):
    """A model or an endpoint failed."""


class ModelUnavailableError(ModelError):
    """A model's weights or package cannot be had."""


class StoreError(OmnimemError):
    """A store cannot be opened, read or written."""
