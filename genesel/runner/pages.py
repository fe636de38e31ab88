"""One self-contained page for each report, and the indexes of a directory of reports."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Iterator
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import mistune

from genesel._utils.resources import write_atomically
from genesel._utils.text import TEMPLATE_DIRECTORY, get_environment
from genesel.reporting import store

MAX_PAGE_BYTES = 4_900_000  # a download that would exceed it is compressed, or else linked


def write_page(directory: Path, *, in_index: bool) -> None:
    """Build the page of the report in `directory`, unless it is up to date."""
    with store.lock_directory(directory):
        record, page_path = store.read_record(directory), directory / store.PAGE_FILE
        names = [name for name in record["files"] if (directory / name).is_file()]
        sources = [directory / store.RECORD_FILE, Path(__file__), *sorted(TEMPLATE_DIRECTORY.iterdir())]
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + repr(names).encode()).hexdigest()[
            :16
        ]
        if digest in store.read_header(page_path):
            return
        store.check_replaceable(directory, [store.PAGE_FILE])
        downloads = [name for name in names if not name.endswith((".ipynb", ".png", store.SEARCH_FILE))]
        downloads = [name for name in downloads if name not in record.get("private", ())]
        page = _render_page(
            directory, record, downloads, digest=digest, name=directory.name if in_index else ""
        )
        for name in record["files"].keys() - names:  # the SVG files of a fresh clone
            page = page.replace(_format_link(name), "")
        write_atomically(page_path, _embed_files(page, [directory / name for name in downloads]).encode())


def _render_page(directory: Path, record: store.Record, downloads: list[str], **values: object) -> str:
    parts = {True: "", False: ""}  # the cover, and the rest
    for html, name in _render_cells(json.loads((directory / record["notebook"]).read_bytes())):
        if name not in record.get("private", ()):
            parts[name == record["cover"] or name.endswith(".genes.txt")] += html
    search_path = directory / store.SEARCH_FILE
    has_search = search_path.name in record["files"] and search_path.is_file()
    introduction, *body = re.split(r"<h2>(.*?)</h2>", re.sub(r"<h1>.*?</h1>", "", parts[False], count=1))
    parameters = {
        key: value for key, value in record["parameters"].items() if key not in record.get("private", ())
    }
    if parameters.get("expression") and parameters.get("panel", True):
        parameters.pop("dataset", None)  # the notebook's default, which was not read
    return _render_template(
        "report.html.j2",
        record=record | {"parameters": parameters},
        cover=parts[True],
        search_data=base64.b64encode(search_path.read_bytes()).decode() if has_search else "",
        introduction=introduction,
        sections=[pair for pair in zip(body[::2], body[1::2], strict=True) if _has_content(pair[1])],
        unlinked_files=[name for name in downloads if _format_link(name) not in parts[True] + parts[False]],
        **values,
    )


def write_index(directory: Path, planned_keys: list[str]) -> Path:
    """Build the pages and both indexes of all reports under `directory`, starting with `planned_keys`."""
    with store.lock_directory(directory):
        paths = directory.glob(f"*/*/{store.RECORD_FILE}")
        existing_keys = sorted(path.parent.relative_to(directory).as_posix() for path in paths)
        experiments: dict[str, list[dict[str, object]]] = {}
        for key in dict.fromkeys(planned_keys + existing_keys):
            record = store.read_record(directory / key)
            if "notebook" in record and (directory / key / record["notebook"]).is_file():
                write_page(directory / key, in_index=True)
                experiment, name = key.split("/")
                experiments.setdefault(experiment, []).append({**record, "name": name, "url": quote(key)})
        for name in (store.PAGE_FILE, "README.md"):
            text = _render_template(f"{name}.j2", experiments=experiments, digest="")
            write_atomically(directory / name, text.encode())
    return directory / store.PAGE_FILE


def _render_cells(notebook: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the HTML of each Markdown cell and output, with the name of the figure or list that it shows."""
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown" and 'class="notice"' not in cell["source"]:
            html = str(mistune.html(cell["source"]))
            for name, images in cell.get("attachments", {}).items():
                for media_type, content in images.items():
                    html = html.replace(f"attachment:{quote(name)}", f"data:{media_type};base64,{content}")
            yield html, ""
        for output in cell.get("outputs", []):
            if '<div class="finding">' in output.get("data", {}).get("text/html", ""):
                continue  # the template shows the finding at the top
            metadata = output.get("metadata", {})
            data = output.get("data") or {"text/plain": output.get("text", "")}
            yield _render_output(data, metadata), metadata.get("genesel", {}).get("figure", "")


def _render_output(data: dict[str, str], metadata: dict[str, dict[str, object]]) -> str:
    """Render the richest static representation of an output."""
    if markup := data.get("text/html") or data.get("image/svg+xml"):
        return f'<div class="output">{markup}</div>\n'
    if "text/markdown" in data:
        return str(mistune.html(data["text/markdown"]))
    for media_type in sorted(data.keys() & {"image/png", "image/jpeg"}):
        attributes = "".join(
            f' {key}="{escape(str(value))}"' for key, value in metadata.get(media_type, {}).items()
        )
        return f'<img src="data:{media_type};base64,{data[media_type]}"{attributes}>\n'
    text = re.sub(r"\x1b\[[\d;]*m", "", data.get("text/plain") or data.get("text/latex", ""))  # ANSI colours
    return f"<pre>{escape(text)}</pre>\n" if text else ""


def _has_content(html: str) -> bool:
    """Return False for a section that contained only the cover figure."""
    return "<img" in html or bool(re.sub(r"<[^>]*>|\s", "", html))


def _format_link(name: str) -> str:
    return f'<a href="{name}" download>{name}</a>'


def _embed_files(page: str, paths: list[Path]) -> str:
    """Turn the links to `paths` into data URLs, smallest first, while the page stays under its size limit."""
    free_bytes = MAX_PAGE_BYTES - len(page.encode())
    links = {}
    for path in sorted(paths, key=lambda path: path.stat().st_size):
        name, content = path.name, path.read_bytes()
        if len(content) * 4 // 3 > free_bytes:
            name, content = f"{name}.gz", gzip.compress(content, compresslevel=3, mtime=0)
        url = f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"
        link = f'<a href="{url}" download="{escape(name)}">{escape(name)}</a>'
        if len(link) <= free_bytes:
            free_bytes -= len(link)
        else:
            link = f"{_format_link(escape(path.name))} (a separate file in the report's directory)"
        links[path.name] = link
    return re.sub(r'<a href="([^"]+)" download>\1</a>', lambda match: links.get(match[1], match[0]), page)


def _render_template(template_name: str, /, **values: object) -> str:
    environment = get_environment().overlay(trim_blocks=True, lstrip_blocks=True)
    environment.filters["escape_markdown"] = partial(re.sub, r"([\\`*_\[\]<>&$|~@]|:(?=/))", r"\\\1")
    return environment.get_template(template_name).render(values, generator_mark=store.GENERATOR_MARK)
