import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import nbformat
import psutil
import pytest
from notebook_tools import read_files, replace_bundled_notebooks, write_notebook, write_plan

from genesel._utils import resources
from genesel._utils.errors import InputError
from genesel.reporting import store
from genesel.runner import NotebookError, batch, kernel
from genesel.runner.notebook import Checksums
from genesel.runner.plan import read_plan

PARAMETERS = "dataset = 'leukemia38'\nseed = 7\nfile = None\ncode = ''"
# Writes a file as `Report` would, without importing pandas and matplotlib.
WRITE_RESULT = """import os, pathlib, sys, time
from genesel._utils import errors, resources
directory = pathlib.Path(os.environ["GENESEL_STAGING_DIRECTORY"])
(directory / "result.tsv").write_text(f"{dataset} {seed}")
print("at", time.time(), file=sys.stderr)"""
# Records the process ids of its kernel and its worker, and waits until the file "release" appears.
WAIT_FOR_RELEASE = """pathlib.Path(f"{os.getpid()}-{os.getppid()}.pid").touch()
while not pathlib.Path("release").exists(): time.sleep(0.05)"""


@pytest.fixture(autouse=True)
def notebooks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notebook(tmp_path / "own.ipynb", PARAMETERS, WRITE_RESULT, "exec(code)")
    return replace_bundled_notebooks(tmp_path / "bundled", monkeypatch)


@pytest.fixture
def executed_keys(monkeypatch):
    """The keys of the jobs that were executed."""
    keys, execute = [], kernel.execute_job
    monkeypatch.setattr(kernel, "execute_job", lambda job, *rest: keys.append(job.key) or execute(job, *rest))
    return keys


def write_own_plan(**entries):
    reports = [{"notebook": "own", "id": name, "parameters": given} for name, given in entries.items()]
    return write_plan(Path("mine.yml"), *reports)


def wait_until(condition):
    for _ in range(2400):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("Timeout: the condition was not met.")


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def list_waiting_pids():
    return [tuple(map(int, path.stem.split("-"))) for path in Path().glob("*.pid")]


@pytest.mark.slow
def test_two_runs_give_the_same_bytes_and_no_machine_paths(tmp_path):
    (tmp_path / "private é").mkdir()
    (data := tmp_path / "private é/expr.csv").write_text("1")
    code = "print(resources.register_input_file(file), directory / 'x', resources.__file__, 'https://a.org/tmp/b')"
    path = write_own_plan(a={"file": str(data), "code": code})
    assert batch.run_plan(path) == Path("out/mine/index.html")
    batch.run_plan(path, out="{again}")
    files = read_files(Path("out/mine"))
    assert files == read_files(Path("{again}"))
    assert not [name for name, text in files.items() if b"private" in text or bytes(tmp_path) in text]
    notebook = nbformat.read("out/mine/own/a/own.ipynb", 4)
    nbformat.validate(notebook)
    assert (
        notebook.cells[-1].outputs[0].text == "expr.csv x genesel/_utils/resources.py https://a.org/tmp/b\n"
    )
    record = json.loads(files["own/a/report.json"])
    assert (record["seed"], record["inputs"]) == (7, {"expr.csv": resources.compute_checksum(data)})
    assert record["versions"]["python"] == sys.version.split()[0]
    assert not Path("reports").exists()


@pytest.mark.slow
def test_only_what_changed_runs_again(executed_keys):
    def rerun(**options):
        executed_keys.clear()
        batch.run_plan("mine.yml", out="o", **options)
        return sorted(executed_keys)

    Path("read.csv").write_text("1")
    write_own_plan(a={"code": "resources.register_input_file('read.csv')"}, b={})
    assert rerun() == ["own/a", "own/b"]
    original_files = read_files(Path("o"))
    for page in Path("o").rglob("*.html"):  # as in a fresh clone
        page.unlink()
    assert rerun() == []
    assert read_files(Path("o")) == original_files
    Path("read.csv").write_text("2")
    assert rerun() == ["own/a"]
    assert rerun(force=True, only="b") == ["own/b"]
    assert "own/a/own.ipynb" in Path("o/README.md").read_text()
    with pytest.raises(InputError, match="No report matches 'c'"):
        rerun(only="c")


def test_each_kind_of_change_makes_a_report_stale(tmp_path, monkeypatch):
    for file in ("package/__init__.py", "data/table.tsv", "named.csv"):
        Path(file).parent.mkdir(exist_ok=True)
        Path(file).write_text("1")
    monkeypatch.setattr("genesel.__file__", str(tmp_path / "package/__init__.py"))
    monkeypatch.setattr("genesel.runner.notebook.get_bundled_path", tmp_path.joinpath)
    name, row = next(iter(resources.load_registry().items()))  # an input that is not on this machine
    (job,) = read_plan(write_own_plan(a={"file": "named.csv"}))
    record = {"inputs": {name: row["sha256"]}}
    store.publish(
        Path("o"), {"t.tsv": b"1"}, record | {"fingerprint": Checksums(tmp_path).compute_fingerprint(job)}
    )

    def is_current():
        return Checksums(tmp_path).is_current(*read_plan(Path("mine.yml")), Path("o"))

    for file in map(Path, ("package/__init__.py", "data/table.tsv", "named.csv", "own.ipynb", "o/t.tsv")):
        assert is_current()
        before = file.read_bytes()
        file.write_bytes(before + b" ")
        assert not is_current(), file
        file.write_bytes(before)
    write_own_plan(a={"file": "named.csv", "seed": 8})
    assert not is_current()


@pytest.mark.slow
def test_failures_stop_no_other_notebook_and_keep_the_earlier_report():
    batch.run_plan(write_own_plan(a={}), out="o")
    original_files = read_files(Path("o/own/a"))
    limits = "print(os.environ['LOKY_MAX_CPU_COUNT'], os.environ['OPENBLAS_NUM_THREADS'])"
    path = write_own_plan(
        a={"code": "1 / 0"}, b={"code": "sys.exit(0)"}, c={"code": "os._exit(1)"}, d={"code": limits}
    )
    with pytest.raises(NotebookError) as caught:
        batch.run_plan(path, out="o", jobs=4)
    message = str(caught.value)
    assert "own/a failed: cell 4: ZeroDivisionError: division by zero\n  | exec(code)" in message
    assert "own/b failed: cell 4: SystemExit" in message
    assert "own/c failed: cell 4: the kernel died" in message
    assert read_files(Path("o/own/a")) == original_files
    assert sorted(path.name for path in Path("o/own").iterdir()) == ["a", "d"]
    core_count = max(1, joblib.cpu_count() // 4)
    assert f"<pre>{core_count} {core_count}\n" in Path("o/own/d/index.html").read_text()


def test_the_bundled_plan_fills_reports_and_other_parameters_are_flagged_at_the_top():
    batch.run_plan()
    committed = read_files(Path("reports"))
    assert not [name for name, text in committed.items() if b"Not the paper" in text]
    batch.run_plan(write_plan(Path("mine.yml"), {"notebook": "paper", "datasets": ["colon"]}))
    assert read_files(Path("reports")) == committed
    page = Path("out/mine/paper/colon/index.html").read_text()
    assert page.index("repeats = 5 instead of 100") < page.index("<h1")
    assert "instead of 100" in nbformat.read("out/mine/paper/colon/paper.ipynb", 4).cells[0].source


@pytest.mark.parametrize("name", ["README.md", "index.html", "own/a/report.json", "own/a/own.ipynb"])
def test_a_conflicting_user_file_is_refused_before_any_work(name, executed_keys):
    Path("o", name).parent.mkdir(parents=True)
    Path("o", name).write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        batch.run_plan(write_own_plan(a={}), out="o")
    assert not executed_keys
    assert read_files(Path("o")) == {name: b"mine"}


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_ctrl_c_leaves_no_kernel_and_the_next_run_does_the_rest(notebooks, executed_keys, jobs):
    write_own_plan(
        a={}, b={"code": WAIT_FOR_RELEASE}, c={"code": WAIT_FOR_RELEASE}, d={"code": WAIT_FOR_RELEASE}
    )
    script = f"""import signal, sys, pathlib
from genesel.runner import batch, notebook, plan
signal.signal(signal.SIGINT, signal.default_int_handler)
plan.get_bundled_path = notebook.get_bundled_path = pathlib.Path({str(notebooks.parent)!r}).joinpath
try:
    batch.run_plan("mine.yml", out="o", jobs={jobs})
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()"""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        try:
            wait_until(lambda: len(list_waiting_pids()) == jobs and Path("o/own/a/report.json").exists())
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        assert all(has_exited(pid) for pid, _ in list_waiting_pids())
        assert not psutil.Process(process.pid).children()
    Path("release").touch()
    batch.run_plan("mine.yml", out="o")
    assert sorted(executed_keys) == ["own/b", "own/c", "own/d"]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_reports():
    distributed = pytest.importorskip("distributed")
    path = write_own_plan(a={"code": WAIT_FOR_RELEASE}, b={"code": WAIT_FOR_RELEASE, "seed": 1})
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**options) as cluster, ThreadPoolExecutor() as pool:
        workers = {nanny.pid for nanny in cluster.workers.values()}
        running = pool.submit(batch.run_plan, path, out="cluster", scheduler=cluster.scheduler_address)
        try:
            orphan, worker = wait_until(lambda: list_waiting_pids() or (running.done() and running.result()))[
                0
            ]
            assert worker in workers
            os.kill(worker, signal.SIGKILL)
            wait_until(lambda: has_exited(orphan))
        finally:
            Path("release").touch()
        running.result()
        assert len(list_waiting_pids()) == 3
        cluster.scale(1)
        wait_until(lambda: len(cluster.scheduler.workers) == 1)
        batch.run_plan(path, out="cluster", only="a", force=True, scheduler=cluster.scheduler_address)
    assert os.getpid() not in {parent for _, parent in list_waiting_pids()}
    batch.run_plan(path, out="local")
    assert read_files(Path("cluster")) == read_files(Path("local"))


def test_one_notebook_into_a_users_directory(notebooks, tmp_path, capsys):
    shutil.copy("own.ipynb", notebooks / "analyze.ipynb")
    Path("expr.csv").write_text("1")
    Path("yaml.py").write_text("1 / 0")
    parameters = {
        "file": Path("expr.csv"),
        "code": "import yaml; print(resources.register_input_file(file).resolve()); "
        "print('Pass `group=`.'); print('Pass `batch=`.', file=sys.stderr)",
    }
    assert batch.run_notebook("analyze", parameters, "o") == (Path("o/index.html"), "")
    assert capsys.readouterr().err.endswith("\nPass --batch.\n")
    original_files = read_files(Path("o"))
    assert b"<pre>expr.csv\n" in original_files["index.html"]
    assert bytes(tmp_path) not in original_files["index.html"]
    with pytest.raises(InputError, match=r"^[^\n]*missing\.csv[^\n]*$"):
        batch.run_notebook("analyze", parameters | {"file": "missing.csv"}, "o")
    assert read_files(Path("o")) == original_files


def test_one_notebook_refuses_before_any_work(notebooks, executed_keys):
    write_notebook(notebooks / "analyze.ipynb", "seed = 0")
    Path("genes.tsv").write_text("mine")
    for parameters, out, message in [
        ({}, ".", "genes.tsv"),
        ({}, "genes.tsv/o", "not a writable directory"),
        ({"sed": 1}, "o", "'seed'"),
    ]:
        with pytest.raises(InputError, match=message):
            batch.run_notebook("analyze", parameters, out, expected_files=["genes.tsv"])
    assert not executed_keys


def test_a_user_file_that_only_the_notebook_names_is_kept():
    Path("o/own/a").mkdir(parents=True)
    Path("o/own/a/result.tsv").write_text("mine")
    with pytest.raises(NotebookError, match=r"result\.tsv, which genesel did not write"):
        batch.run_plan(write_own_plan(a={}), out="o")
    assert read_files(Path("o/own/a")) == {"result.tsv": b"mine"}


@pytest.mark.parametrize("code", ["import numpy; numpy.empty(2**60, 'u1')", "os.kill(os.getpid(), 9)"])
def test_a_failed_allocation_and_a_killed_kernel_raise_memory_error(notebooks, code):
    shutil.copy("own.ipynb", notebooks / "analyze.ipynb")
    with pytest.raises(MemoryError):
        batch.run_notebook("analyze", {"code": code}, "o")
    assert not Path("o").exists()


@pytest.mark.parametrize("changed", ["cohort/liver.yml", "cohort/data/expr.csv", "elsewhere/samples.csv"])
def test_a_change_in_a_dataset_file_or_its_files_makes_a_report_stale(tmp_path, changed):
    for name in ("cohort/data/expr.csv", "elsewhere/samples.csv"):
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(name)
    sheet = tmp_path / "elsewhere/samples.csv"
    Path("cohort/liver.yml").write_text(f"version: 1\nexpression: data/expr.csv\nlabels: {sheet}\n")
    (job,) = read_plan(write_plan(tmp_path / "p.yml", {"notebook": "own", "datasets": ["cohort/liver.yml"]}))
    checker = Checksums(tmp_path)
    inputs = {"samples.csv": resources.compute_checksum(sheet)}  # its directory is redacted
    store.publish(Path("o"), {}, {"inputs": inputs, "fingerprint": checker.compute_fingerprint(job)})
    assert checker.is_current(job, Path("o"))
    Path(changed).write_text(Path(changed).read_text() + "\n")
    assert not checker.is_current(job, Path("o"))


@pytest.mark.parametrize("commit", ["9c07d4b", "bee0b03"])
def test_a_released_report_directory_is_rerun_in_place(commit):
    shutil.copytree(Path(__file__).parents[1] / f"stored/report-{commit}", "old")
    directory = Path("old/reports/survey/leukemia38")
    (directory / "notes.txt").write_text("mine")
    write_plan(Path("old/plan.yml"), {"notebook": "survey", "parameters": {"score": 2}})
    batch.run_plan("old/plan.yml", out="old/reports")
    files = read_files(directory)
    assert files.keys() == {
        "index.html",
        "notes.txt",
        "report.json",
        "scores.tsv",
        "survey.ipynb",
        "top2.genes.txt",
    }
    assert files["scores.tsv"] == b"gene\tscore\nTP53\t2\n"
    assert b"TP53 scores 2." in files["index.html"]
    assert "TP53 scores 2." in Path("old/reports/README.md").read_text()
