"""A user's file as bytes and as lines of text."""

import bz2
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import charset_normalizer
import pandas as pd
from isal import igzip, isal_zlib

from genesel._utils.errors import InputError, format_items
from genesel._utils.resources import PathLike, register_input_file

MAX_VALUES = 500_000_000
MAX_BYTES = 4_000_000_000  # after decompression
CHUNK_SIZE = 1 << 20  # bytes that are decompressed at a time
BLOCK_SIZE = 600_000  # characters that are parsed at a time
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SHEET_REFERENCE = re.compile(r"(.+\.(?:xls[xmb]?|ods)(?:\.\w+)?)#(.+)", re.IGNORECASE)


class Lines:
    """Text that is read line by line for a header, and then in blocks of whole lines."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._text, self._position = "", 0

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> str:
        while self._position == len(self._text):
            self._text, self._position = next(self._blocks), 0
        start, self._position = self._position, self._text.index("\n", self._position) + 1
        return self._text[start : self._position]

    def prepend(self, text: str) -> Lines:
        """Return whole lines of `text`, followed by the remaining lines."""
        return Lines(chain([text, self._text[self._position :]], self._blocks))

    def iter_blocks(self) -> Iterator[str]:
        """Yield the remaining text. The first block is small, since it may be parsed cell by cell."""
        cut = self._text.find("\n", self._position + 5_000) + 1 or len(self._text)
        return chain([self._text[self._position : cut], self._text[cut:]], self._blocks)


class Source:
    """A file, compressed or not, or one sheet of a workbook (`book.xlsx#Sheet2`)."""

    def __init__(self, path: PathLike) -> None:
        reference = _SHEET_REFERENCE.fullmatch(os.fspath(path))
        self.path = register_input_file(reference[1] if reference else path)
        self.sheet = reference[2] if reference else None
        self.name = self.path.name
        self.opener = _OPENERS.get(self.path.suffix.lower())
        self.suffix = Path(self.path.stem if self.opener else self.name).suffix.lower()

    def read_bytes(self) -> bytes:
        """Read the decompressed content, unless the separators in its head predict too many values."""
        try:
            with self.path.open("rb") as file:
                stream = file if self.opener is None else self.opener(file)
                chunk = stream.read(CHUNK_SIZE)
                separator = max((b",", b"\t", b";"), key=chunk.count)
                rate, size = chunk.count(separator) / max(len(chunk), 1), self.path.stat().st_size
                if self.opener is None:
                    check_value_count(self.name, rate * size)
                    return self.path.read_bytes()
                buffer = io.BytesIO()
                while buffer.write(chunk):  # the position includes read-ahead, so the estimate rises
                    check_value_count(self.name, rate * buffer.tell() * size / max(file.tell(), 1))
                    if buffer.tell() > MAX_BYTES:
                        raise InputError(f"{self.name}: it exceeds the limit of {MAX_BYTES:,} bytes.")
                    chunk = stream.read(CHUNK_SIZE)
                return buffer.getvalue()
        except _DECOMPRESSION_ERRORS as error:
            raise InputError(
                f"{self.name}: the file is corrupt, truncated or unreadable ({error})."
            ) from error

    def read_parquet(self) -> pd.DataFrame:
        """Read a Parquet table."""
        try:
            return pd.read_parquet(io.BytesIO(self.read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name}: this is not a readable Parquet file ({error}).") from error

    def read_lines(self) -> Lines:
        """Read the text. That of a workbook's sheet is tab-separated."""
        data = self.read_bytes()
        if data.startswith(_WORKBOOK_SIGNATURES):
            from genesel.readers.workbook import read_sheet_blocks

            return Lines(read_sheet_blocks(data, self.name, self.sheet))
        # Tables do not resemble prose, so the order of ENCODINGS replaces the library's plausibility score.
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
        )
        encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="latin_1")
        return Lines(split_blocks(io.TextIOWrapper(io.BytesIO(data), encoding)))


def split_blocks(file: IO[str]) -> Iterator[str]:
    """Yield a text stream in blocks of whole lines, without byte-order marks, and close it."""
    with file:
        size = 1_000  # enough to detect the format
        while block := file.read(size) + file.readline():
            yield block.removeprefix("\ufeff") + ("" if block.endswith("\n") else "\n")
            size = BLOCK_SIZE


def check_value_count(file_name: str, count: float) -> None:
    """Raise `InputError` if `count` exceeds `MAX_VALUES`."""
    if count > MAX_VALUES:
        raise InputError(f"{file_name}: it exceeds the limit of {MAX_VALUES:,} values.")


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        # macOS adds hidden files to an archive.
        names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
        if len(names) != 1:
            raise InputError(f"{Path(file.name).name} must hold one file. It holds: {format_items(names)}.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[IO[bytes]], IO[bytes] | io.BufferedIOBase]] = {
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip_member,
}
# zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
_DECOMPRESSION_ERRORS: tuple = (
    *(OSError, EOFError, RuntimeError),
    *(isal_zlib.error, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)
