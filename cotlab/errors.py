"""Expected failures. Each message is one line that names the cause and says what to do."""


class CotlabError(Exception):
    """The base of every failure that cotlab expects."""


class InputError(CotlabError, ValueError):
    """An argument or parameter that cannot be used."""


class DataError(CotlabError):
    """A data set that cannot be found, downloaded or trusted."""


class ModelError(CotlabError):
    """A model that cannot be loaded or run."""


class RunFolderError(CotlabError):
    """A run folder that cannot be read or written."""


class NotApplicable(CotlabError):
    """This problem cannot take this perturbation. The message is the reason, by which skips are counted."""


class CotlabWarning(UserWarning):
    """Something that does not stop the work but bears on how far its numbers can be trusted."""
