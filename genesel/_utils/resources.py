"""Where files and replies come from: the bundled directories, a mirror, the cache or the network."""

import csv
import hashlib
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import platformdirs

from genesel._utils.errors import DownloadError, InputError

type PathLike = str | os.PathLike[str]

# Every registered or user file that this process has read, by name. Reports record their checksums.
inputs_read: dict[str, Path] = {}
if TYPE_CHECKING:
    import httpx
TIMEOUT = 30.0
DELAY = 1.0  # seconds; it doubles with each retry
MAX_RETRIES = 3
MAX_DELAY = 60.0


def get_bundled_path(path: str) -> Path:
    """A path under `data/` or `notebooks/`, in a checkout or inside the installed package."""
    package = Path(__file__).parents[1]
    installed = package / "bundled"
    return (installed if installed.is_dir() else package.parent) / path


def get_cache_directory() -> Path:
    """The directory for downloads and look-ups: `GENESEL_CACHE`, or the user's cache directory."""
    return Path(os.environ.get("GENESEL_CACHE") or platformdirs.user_cache_dir("genesel"))


def compute_checksum(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    temporary_path = path.with_name(f".genesel-partial-{os.getpid()}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def register_input_file(path: PathLike) -> Path:
    """Check that a file that the user named exists, and record it as an input."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"{file}: {'is a directory, not a file' if file.is_dir() else 'file not found'}.")
    if file not in inputs_read.values():  # a registered file is recorded under its own name
        inputs_read[str(path)] = file.resolve()
    return file


@cache
def load_registry() -> dict[str, dict[str, str]]:
    """The registered files, each with its URL, checksum, licence and source."""
    with get_bundled_path("data/registry.tsv").open(encoding="utf-8") as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}


def fetch(name: str) -> Path:
    """The checked local copy of a registered file, downloaded if need be."""
    url, expected = load_registry()[name]["url"], load_registry()[name]["sha256"]
    cached = get_cache_directory() / name
    mirror = os.environ.get("GENESEL_MIRROR")
    present = [path for path in ([Path(mirror) / name] if mirror else []) + [cached] if path.is_file()]
    path = next((path for path in present if compute_checksum(path) == expected), None)
    if path is None:
        advice = f"Download {url} by hand and save it as {cached}, or as {name} under GENESEL_MIRROR."
        if not is_url_allowed(url):
            state = f"{present[0]} has the wrong checksum" if present else "it is not on this machine"
            raise DownloadError(f"Cannot get {name}: {state}, and GENESEL_OFFLINE is set. {advice}")
        try:
            path = _download_file(url, expected, cached)
        except OSError as error:
            raise DownloadError(f"Cannot get {name}: {error}\n{advice}") from error
    inputs_read[name] = path
    return path


def _download_file(url: str, sha256: str, target: Path) -> Path:
    content = send_with_retries(lambda client: client.get(url).raise_for_status().content)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DownloadError("the download does not match its SHA256 checksum")
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, content)
    return target


def is_offline() -> bool:
    """Whether `GENESEL_OFFLINE` forbids downloads and look-ups."""
    return os.environ.get("GENESEL_OFFLINE", "").lower() not in ("", "0", "false", "no")


def is_url_allowed(url: str) -> bool:
    """Whether the offline switch allows this URL. Loopback is always allowed."""
    return not is_offline() or urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def send_with_retries[Result](send: Callable[[httpx.Client], Result]) -> Result:
    """Call `send` with a client, and retry a timeout, a truncated body, 429 and 5xx."""
    import httpx

    try:
        client = httpx.Client(timeout=httpx.Timeout(TIMEOUT, connect=min(TIMEOUT, 5)), follow_redirects=True)
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        raise DownloadError(f"a proxy setting, NO_PROXY or SSL_CERT_FILE is unusable: {error}") from error
    with client:
        for attempt in range(MAX_RETRIES + 1):
            delay = DELAY * 2**attempt
            try:
                return send(client)
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                retry_after = error.response.headers.get("Retry-After", "")
                failure = f"the service replied with status {status}"
                if status != 429 and status < 500:
                    break
                delay = min(float(retry_after), MAX_DELAY) if retry_after.isdecimal() else delay
            except httpx.ReadTimeout, httpx.ReadError, httpx.RemoteProtocolError:
                failure = "the service timed out or closed the connection"
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                failure = f"the service is unreachable ({error})"
                break
            time.sleep(delay if attempt < MAX_RETRIES else 0)
    raise DownloadError(failure)
