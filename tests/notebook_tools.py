"""Small notebooks and plans for the tests of the runner."""

import nbformat
import yaml

from genesel._utils.resources import get_bundled_path


def write_notebook(path, parameters, *sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [
        nbformat.v4.new_markdown_cell(f"# About {path.stem}\n\nThe question."),
        nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}),
        *map(nbformat.v4.new_code_cell, sources),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


def write_plan(path, *entries):
    path.write_text(yaml.safe_dump({"version": 1, "reports": list(entries)}))
    return path


def replace_bundled_notebooks(directory, monkeypatch):
    """Replace the bundled notebooks by one notebook and a plan of one entry, and return their directory."""
    parameters = "dataset = 'leukemia38'\nrepeats = 5\nseed = 0\noutput_directory = ''"
    write_notebook(directory / "notebooks/paper.ipynb", parameters, "repeats")
    notebook = nbformat.read(directory / "notebooks/paper.ipynb", 4)
    notebook.metadata["genesel"] = {"paper": True}
    nbformat.write(notebook, directory / "notebooks/paper.ipynb")
    entry = {"notebook": "paper", "datasets": ["colon"], "parameters": {"repeats": 100}}
    write_plan(directory / "notebooks/plan.yml", entry)
    for module in ("plan", "notebook"):
        monkeypatch.setattr(f"genesel.runner.{module}.get_bundled_path", directory.joinpath)
    return directory / "notebooks"


def read_files(directory):
    """Return the content of every file under `directory` by its relative path, except for lock files."""
    paths = [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not path.name.startswith(".genesel")
    ]
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def run_cells(name, **parameters):
    """Execute a bundled notebook in this process, and return its variables."""
    variables = {}
    for cell in nbformat.read(get_bundled_path(f"notebooks/{name}.ipynb"), 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
            variables |= parameters if cell.metadata.get("tags") else {}
    return variables
