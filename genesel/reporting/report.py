"""What a notebook calls to display its results and to save them."""

import base64
import json
import os
import re
import shutil
import string
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from html import escape, unescape
from pathlib import Path
from urllib.parse import quote

import mistune
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from genesel._utils.errors import InputError, format_command_options, get_public_text
from genesel._utils.resources import PathLike, inputs_read
from genesel.reporting import background, store, tables, theme
from genesel.reporting.search import encode_search_data
from genesel.study import Study

MAX_LISTED_GENES = 30
MIN_BACKGROUND_CELLS = 10_000  # a smaller table is written faster than it is sent to another process
_render_markdown = mistune.create_markdown(escape=True, plugins=["table"])


class Report:
    """The text, tables, figures and gene lists of one notebook. Captions are plain text.

    Parameters
    ----------
    output_directory
        Where the files are saved. A file that genesel did not write is never replaced. Without it, results
        are only displayed. Under `genesel run` and the other commands, the command chooses the directory.
    name
        The experiment. A report is replaced only by a run of the same name.
    private_parameters
        The notebook's parameters that name samples. The page omits them.
    """

    def __init__(
        self,
        output_directory: PathLike | None = None,
        name: str = "",
        *,
        private_parameters: Iterable[str] = (),
    ) -> None:
        theme.set_theme()
        self._record: store.Record = {
            "finding": "",
            "cover": None,
            "private": [*private_parameters],
            "experiment": name,
        }
        self._folded_html: list[str] | None = None
        self._output_directory: Path | None = None
        self._link_prefix: str | None = None
        self._is_under_runner = bool(staging_directory := os.environ.get(store.STAGING_VARIABLE, ""))
        if self._is_under_runner:
            self._staging_directory, self._link_prefix = Path(staging_directory), ""
            background.start_worker(theme.load_backends)
            return
        self._staging_directory = Path(tempfile.mkdtemp(prefix="genesel-"))
        weakref.finalize(self, shutil.rmtree, self._staging_directory, ignore_errors=True)
        if output_directory not in (None, ""):
            path = Path(str(output_directory))  # papermill passes a name such as 2024 as a number
            self._output_directory = path.expanduser().absolute()
            self._link_prefix = f"{quote(path.as_posix())}/"
            store.check_directory(self._output_directory, name, [], inputs_read.values())

    def path(self, name: str) -> Path:
        """Return a path to write another file to. The next call that saves anything also saves that file."""
        if not re.fullmatch(r"\w[\w .+-]*", name) or name.lower() in (store.RECORD_FILE, store.PAGE_FILE):
            raise InputError(f"{name!r} is not a valid file name in a report.")
        if self._output_directory:
            store.check_replaceable(self._output_directory, [name])
        background.wait_for_files(self._staging_directory / name)
        return self._staging_directory / name

    def say(self, text: str, *values: object) -> None:
        """Display Markdown. Its `{}` fields are filled as by `str.format`; the values stay plain text."""
        self._display_html(_format_markdown(text, values))

    @staticmethod
    def format_message(message: str) -> str:
        """A note or a verdict for the page: without sample ids and, under a command, with its options."""
        text = get_public_text(message)
        return format_command_options(text) if os.environ.get(store.COMMAND_VARIABLE) else text

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        caption: str,
        *,
        rows: int = 30,
        links: Mapping[str, str] | None = None,
        columns: Iterable[str] | None = None,
        private: bool = False,
    ) -> None:
        """Save a whole table as `<name>.tsv` and display its first rows; with `rows=0`, only its caption.

        Parameters
        ----------
        links
            Maps a column to the column of its URLs: `{"symbol": "url"}` displays each symbol as a link.
        columns
            The columns to display; by default all.
        private
            The table names samples. It is saved, but is neither displayed nor part of the page.
        """
        if private:
            self._record["private"].append(f"{name}.tsv")
            self._save_file(f"{name}.tsv", tables.to_tsv(frame).encode())
            self.say("{} The file {}.tsv names samples, so it is not part of the page.", caption, name)
            return
        self._export(tables.export_tsv, frame, f"{name}.tsv", is_slow=frame.size > MIN_BACKGROUND_CELLS)
        row_note = f" The first {rows:,} of {len(frame):,} rows." if 0 < rows < len(frame) else ""
        row_note = row_note if len(frame) else " The table is empty."
        html = f'<p class="caption above">{escape(caption)}{row_note} {self._format_link(f"{name}.tsv")}</p>'
        if rows and len(frame):
            displayed = frame.head(rows) if columns is None else frame.head(rows)[list(columns)]
            html += f'<div class="scroll">{tables.to_html(displayed, links or {})}</div>'
        self._display_html(html)

    def figure(
        self, name: str, figure: Figure, caption: str, *, cover: bool = False, private: bool = False
    ) -> None:
        """Save a figure as `<name>.png` and `<name>.svg`, and display it.

        The `cover`, or else the first figure outside `details`, heads the page and appears in the index.
        The names of samples are removed, unless the figure is `private`: it is then not part of the page.
        """
        if private:
            self._record["private"] += [f"{name}.png", f"{name}.svg"]
        elif cover or (self._record["cover"] is None and self._folded_html is None):
            self._record["cover"] = f"{name}.png"
        for label in [] if private else figure.findobj(lambda artist: artist.get_gid() == theme.SAMPLE_NAME):
            label.set_visible(False)
        token = self._export(theme.to_png_and_svg, figure, f"{name}.png", f"{name}.svg")
        caption_html = f'<p class="caption">{escape(caption)} {self._format_link(f"{name}.svg")}</p>'
        # A browser draws SVG text with its own fonts, so it can show characters that matplotlib cannot.
        is_png, width = not theme.has_missing_glyphs(figure), theme.get_display_width(figure)
        media_type, file_name = ("image/png", f"{name}.png") if is_png else ("image/svg+xml", f"{name}.svg")
        encoded = token if token and is_png else base64.b64encode(self.path(file_name).read_bytes()).decode()
        image_html = f'<img src="data:{media_type};base64,{encoded}" width="{width}" alt="{escape(caption)}">'
        metadata = {"genesel": {"figure": f"{name}.png"}}
        if self._folded_html is not None and not (cover or private):
            self._folded_html += [image_html, caption_html]
            return
        if is_png:
            size = {media_type: {"width": width, "alt": caption}}
            display({media_type: encoded}, metadata=metadata | size, raw=True)
        else:
            caption_html = image_html + caption_html
        display({"text/html": _disable_mathjax(caption_html)}, metadata=metadata, raw=True)

    def genes(self, name: str, genes: Iterable[str], title: str = "") -> None:
        """Save a list as `<name>.genes.txt`, without empty names. With a `title`, it also heads the page."""
        names = [str(gene) for gene in genes if not pd.isna(gene) and gene != ""]
        self._save_file(
            f"{name}.genes.txt", "".join(f"{tables.escape_formula(gene)}\n" for gene in names).encode()
        )
        if title:
            chips = " ".join(f'<span class="chip">{escape(gene)}</span>' for gene in names[:MAX_LISTED_GENES])
            rest = f" and {len(names) - MAX_LISTED_GENES} more" if names[MAX_LISTED_GENES:] else ""
            html = _disable_mathjax(f'<p class="chips"><strong>{escape(title)}</strong> {chips}{rest}</p>')
            display({"text/html": html}, metadata={"genesel": {"figure": f"{name}.genes.txt"}}, raw=True)

    def add_search(self, study: Study, genes: pd.DataFrame) -> None:
        """Give the page a search box for `genes`, which are the first rows of `Analysis.gene_table`."""
        self._save_file(store.SEARCH_FILE, encode_search_data(study, genes))

    @contextmanager
    def details(self, title: str) -> Iterator[None]:
        """Collapse the text, tables and figures of a `with` block under `title`."""
        outer_html, self._folded_html = self._folded_html, []
        try:
            yield
        finally:
            content, self._folded_html = "".join(self._folded_html or []), outer_html
            if content:
                self._display_html(f"<details><summary>{escape(title)}</summary>{content}</details>")

    def finish(self, finding: str, *values: object, details: str = "") -> None:
        """End the notebook with its finding, which also heads its page. Fields work as in `say`.

        The page has the plain text `details` below its cover.
        """
        html, details = _format_markdown(finding, values), self.format_message(details)
        self._display_html(f'<div class="finding">{html}{details and f"<p>{escape(details)}</p>"}</div>')
        self._record["finding"] = " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())
        self._record |= {"details": details} if details else {}
        background.wait_for_files()
        self._publish(is_finished=True)

    def _export(
        self, function: background.Exporter, value: object, *names: str, is_slow: bool = True
    ) -> str | None:
        """Save the contents `function(value)`. Returns a token if that happens in the background."""
        paths = [self.path(name) for name in names]
        token = (
            background.submit_export(function, value, paths) if self._is_under_runner and is_slow else None
        )
        if not token:
            for path, content in zip(paths, function(value), strict=True):
                path.write_bytes(content)
        self._publish()
        return token

    def _save_file(self, name: str, content: bytes) -> None:
        self.path(name).write_bytes(content)
        self._publish()

    def _format_link(self, name: str) -> str:
        """A download link, if the file is kept."""
        return "" if self._link_prefix is None else f'<a href="{self._link_prefix}{name}" download>{name}</a>'

    def _publish(self, *, is_finished: bool = False) -> None:
        if self._output_directory is None:
            (self._staging_directory / store.RECORD_FILE).write_text(json.dumps(self._record), "utf-8")
            return
        # All files each time, so that two concurrent notebooks never leave a mixture.
        files = {path.name: path.read_bytes() for path in self._staging_directory.iterdir() if path.is_file()}
        name = self._record["experiment"]
        store.check_directory(self._output_directory, name, files, inputs_read.values())
        store.publish(self._output_directory, files, self._record, keep_others=not (is_finished and name))

    def _display_html(self, html: str) -> None:
        if self._folded_html is None:
            display({"text/html": _disable_mathjax(html)}, raw=True)
        else:
            self._folded_html.append(html)


class _PlaceholderFormatter(string.Formatter):
    """Fills each field with a numbered placeholder, and collects the formatted values."""

    def __init__(self) -> None:
        self.values: list[str] = []

    def format_field(self, value: object, format_spec: str) -> str:
        self.values.append(
            Report.format_message(value)
            if isinstance(value, str) and not format_spec
            else format(value, format_spec)
        )
        return f"GENESELFIELD{len(self.values) - 1}X"


def _format_markdown(markdown: str, values: tuple[object, ...]) -> str:
    """Convert Markdown to HTML. The values are inserted afterwards, so they are never parsed as markup."""
    formatter = _PlaceholderFormatter()
    html = str(_render_markdown(formatter.format(markdown, *values))).strip()
    return re.sub(r"GENESELFIELD(\d+)X", lambda match: escape(formatter.values[int(match[1])]), html)


def _disable_mathjax(html: str) -> str:
    """Stop JupyterLab from parsing `$` as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
