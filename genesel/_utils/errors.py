"""Errors that users can act on. The command line prints them without a traceback."""

import difflib
import re
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """An invalid file, argument or value. The message names the cause."""


class DownloadError(OSError):
    """A registered file or a service is unavailable."""


def format_items(items: Iterable[object], limit: int = 8) -> str:
    """List the first `limit` items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


class SampleNote(str):
    """A message that names samples or subjects. `public` only counts them, for a page that is mailed."""

    public: str


def make_sample_note(
    statement: str, items: Iterable[object], limit: int = 40, advice: str = ""
) -> SampleNote:
    """The statement, followed by the samples that it is about.

    >>> note = make_sample_note("Samples left out", ["S1", "S2"])
    >>> note, note.public
    ('Samples left out: S1, S2.', 'Samples left out: 2.')
    """
    items = list(items)
    note = SampleNote(f"{statement}: {format_items(items, limit)}. {advice}".rstrip())
    note.public = f"{statement}: {len(items)}. {advice}".rstrip()
    return note


def get_public_text(message: str) -> str:
    """The message without sample ids."""
    return getattr(message, "public", message)


def format_command_options(message: str) -> str:
    """Rewrite the Python arguments that a message names in backticks as command-line options.

    >>> format_command_options("Pass `positive=` or `id_column='Name'`.")
    "Pass --positive or --id-column 'Name'."
    """

    def format_option(match: re.Match[str]) -> str:
        name = {"covariates": "covariate"}.get(match[1], match[1]).replace("_", "-")
        return f"--{name} {match[2].removeprefix('True')}".rstrip()

    return re.sub(r"`([a-z_]+)=([^`]*)`", format_option, message)


def check_integer(name: str, value: object, minimum: int) -> None:
    """Raise `InputError` unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is a finite number above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{name} must be a number above 0, not {value!r}.")


def parse_flag(name: str, value: object) -> bool:
    """Only `True` switches an option on. papermill passes `false` as text, which Python takes for true."""
    if value is not True and str(value).lower() not in ("false", "none", "no", "0", ""):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return value is True


def format_unknown_name(kind: str, name: object, known_names: Collection[str]) -> str:
    """Format the message for an unknown name, with the closest known one."""
    matches = difflib.get_close_matches(str(name), list(known_names), n=1)
    hint = (
        f"Did you mean {matches[0]!r}?" if matches else f"Known: {format_items(known_names, 30) or 'none'}."
    )
    return f"Unknown {kind} {name!r}. {hint}"


def format_validation_error(error: Any, known_keys: Collection[str] = ()) -> str:
    """One line for pydantic's `ValidationError`. A misspelt key also makes a key missing, so it is first."""
    unknown_types = ("extra_forbidden", "invalid_key", "unexpected_keyword_argument")
    first = min(error.errors(), key=lambda details: details["type"] not in unknown_types)
    key = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    if first["type"] in unknown_types:
        return format_unknown_name("key", first["loc"][-1], known_keys)
    if first["type"] == "missing":
        return f"The key {key!r} is missing."
    if first["type"] == "value_error":
        return f"{key!r}: {first['ctx']['error']}." if key else f"{first['ctx']['error']}."
    problem = (
        "Input should be a mapping" if first["type"].endswith(("model_type", "class_type")) else first["msg"]
    )
    return f"Invalid value {str(first['input'])[:40]!r} for {key!r}: {problem}."
