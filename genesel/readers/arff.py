"""Weka's ARFF. The libraries for it reject repeated attribute names, which expression data has."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from genesel._utils.errors import InputError
from genesel.readers.grid import read_grid
from genesel.readers.matrix import Matrix
from genesel.readers.source import Lines

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))\s*(\{|\w+)""", re.IGNORECASE)
# While cells are split, an escaped character is replaced by one in Unicode's private use area.
_ESCAPED = re.compile(r"""\\(['"\\%])""")
_PRIVATE_USE = 0xE000
_RESTORED = {_PRIVATE_USE + ord(character): character for character in "'\"\\%"}


def read_arff(file_name: str, lines: Lines, fields: Collection[str]) -> Matrix:
    """Read numeric attributes as features, and the others and those in `fields` as sample annotations."""
    names: list[str] = []
    text_columns = []
    requested = {"class", *fields}
    for line in lines:
        if attribute := _ATTRIBUTE.match(_mask_escapes(line)):
            name = "".join(attribute.groups("")[:3]).translate(_RESTORED)
            if attribute[4].lower() not in ("numeric", "real", "integer") or name.lower() in requested:
                text_columns.append(len(names))
            names.append(name)
        elif line.strip().lower().startswith("@data"):
            break
    if len(text_columns) == len(names):
        raise InputError(f"{file_name}: this ARFF file declares no numeric attributes.")
    grid = read_grid(file_name, _iter_instances(file_name, lines), names, ",", text_columns, quotes="'\"")
    is_numeric = ~np.isin(np.arange(len(names)), text_columns)
    values = grid.pop_values(np.ones(sum(map(len, grid.blocks)), bool), is_numeric, transposed=False)
    annotations = [
        (names[n], ["" if cell == "?" else cell.translate(_RESTORED) for cell in grid.text_columns[n]])
        for n in text_columns
    ]
    ids = next(
        (cells for name, cells in annotations if re.fullmatch(r"(?i)id|sample.?(id|name)?", name)), None
    )
    return Matrix.from_parts(values, ids, [names[n] for n in np.flatnonzero(is_numeric)], annotations)


def _mask_escapes(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(_PRIVATE_USE + ord(match[1])), text) if "\\" in text else text


def _iter_instances(file_name: str, lines: Lines) -> Iterator[str]:
    for block in lines.iter_blocks():
        if "{" in block and re.search(r"(?m)^\s*\{", block):
            raise InputError(f"{file_name}: sparse ARFF is not supported. Save it in the dense form.")
        yield _mask_escapes(re.sub(r"(?m)^ *%.*\n", "", block) if "%" in block else block)
