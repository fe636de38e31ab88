import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from notebook_tools import read_files

from genesel._utils.errors import InputError
from genesel.reporting import store


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_publishing_replaces_only_its_own_unedited_files():
    store.publish(Path("o"), {"old.tsv": b"1", "edited.tsv": b"1", "kept.tsv": b"1"}, {})
    Path("o/edited.tsv").write_text("mine")
    Path("o/notes.txt").write_text("mine")
    before = read_files(Path("o"))
    for name in ("edited.tsv", "notes.txt"):
        with pytest.raises(InputError, match=name):
            store.publish(Path("o"), {"kept.tsv": b"2", name: b"2"}, {})
        assert read_files(Path("o")) == before
    store.publish(Path("o"), {"kept.tsv": b"2"}, {})
    after = read_files(Path("o"))
    assert json.loads(after.pop("report.json"))["files"].keys() == {"kept.tsv"}
    assert after == {"edited.tsv": b"mine", "kept.tsv": b"2", "notes.txt": b"mine"}


@pytest.mark.parametrize("write_count", range(4))
def test_publishing_that_was_interrupted_is_repaired(monkeypatch, write_count):
    store.publish(Path("o"), {"a.tsv": b"1"}, {})
    write, remaining_writes = Path.replace, iter(range(write_count))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(Path, "replace", lambda *arguments: (next(remaining_writes), write(*arguments)))
        store.publish(Path("o"), {"a.tsv": b"2", "b.tsv": b"2"}, {})
    store.publish(Path("o"), {"a.tsv": b"3"}, {})
    assert read_files(Path("o")).keys() == {"a.tsv", "report.json"}


def test_concurrent_writers_leave_one_complete_report(monkeypatch):
    write = store.write_atomically
    monkeypatch.setattr(store, "write_atomically", lambda *arguments: (time.sleep(0.002), write(*arguments)))

    def publish(run):
        files = dict.fromkeys([*"abcdef", f"only{run}"], str(run).encode())
        store.publish(Path("o"), files, {"finding": str(run)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(8)))
    files = read_files(Path("o"))
    last_run = json.loads(files.pop("report.json"))["finding"]
    assert files == dict.fromkeys([*"abcdef", f"only{last_run}"], last_run.encode())


@pytest.mark.parametrize(("name", "expected"), [("a.svg", True), ("a.png", False)])
def test_only_svg_files_may_be_absent_from_a_complete_report(name, expected):
    store.publish(Path("o"), {"a.svg": b"1", "a.png": b"1"}, {})
    Path("o", name).unlink()
    assert store.is_complete(Path("o")) == expected
