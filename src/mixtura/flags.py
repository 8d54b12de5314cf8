"""How an option is spelled on the command line. The service shows some options so too."""

import shlex
from contextvars import ContextVar

from mixtura.findings import Option, Voice

_IRREGULAR = {
    "column_weights": "--column-weight",
    "families": "--family",
    "n_clusters": "-k",
    "n_jobs": "--jobs",
    "random_state": "--seed",
    "sample_weight": "--weights",
}


def flag(option: Option) -> str:
    """The option as it is typed in a shell.

    >>> flag(Option("families", "categorical", "blood group")), flag(Option("header", False))
    ("--family 'blood group'=categorical", '--no-header')
    """
    word = option.name.replace("_", "-")
    if option.value is False:
        return f"--no-{word}"
    name = _IRREGULAR.get(option.name, f"--{word}")
    if option.value is None or option.value is True:
        return name
    column = "" if option.column is None else f"{shlex.quote(option.column)}="
    return f"{name} {column}{shlex.quote(str(option.value))}"


#: How the notes in a command's report name options. The service's jobs set it to their own voice.
report_voice: ContextVar[Voice] = ContextVar("report_voice", default=flag)
