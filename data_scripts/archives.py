"""Downloading an archive, verifying it, and unpacking it. Unlike pooch's, a download resumes."""

import hashlib
import http.client
import tarfile
import urllib.error
import urllib.request
import zipfile
import zlib
from pathlib import Path

from tqdm import tqdm

from dpmbias import InputError

ATTEMPTS = 3
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 2**16


def download(url: str, target: Path, *, md5: str | None) -> None:
    """Fetch `url` to `target`, going on from the .part file of an earlier attempt or run."""
    part = target.with_name(target.name + ".part")
    target.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _fetch_rest(url, part)
            break
        except (OSError, http.client.HTTPException) as error:
            refused = isinstance(error, urllib.error.HTTPError) and error.code < 500
            if refused or attempt == ATTEMPTS:
                raise InputError(
                    f"{url}: {error}. Run again to resume, or get {target.name} yourself "
                    "and give it with --archive"
                ) from error
    try:
        verify(part, md5)
    except InputError:
        part.unlink()
        raise
    part.replace(target)


def _fetch_rest(url: str, part: Path) -> None:
    have = part.stat().st_size if part.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Everything had arrived.
        raise
    with response:
        if not response.headers.get("Content-Range", "").startswith(f"bytes {have}-"):
            have = 0
        total = None if response.length is None else have + response.length
        bar = tqdm(
            desc=part.stem, initial=have, total=total, unit="B", unit_scale=True, disable=None
        )
        with bar, open(part, "ab" if have else "wb") as file:
            while chunk := response.read(CHUNK_BYTES):
                file.write(chunk)
                bar.update(len(chunk))
    if total is not None and part.stat().st_size < total:
        raise ConnectionError("the connection closed early")


def verify(path: Path, md5: str | None) -> None:
    """Refuse a file whose checksum is not `md5`, or, with none to go by, that is no archive."""
    if md5 is None:
        if not (zipfile.is_zipfile(path) or tarfile.is_tarfile(path)):
            raise InputError(f"{path}: is not a zip or tar archive")
        return
    with open(path, "rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != md5:
        raise InputError(f"{path}: its MD5 is {found}, not {md5}; the file is damaged or another")


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into `folder`. Both libraries keep every path and link inside it."""
    if not hasattr(tarfile, "data_filter"):
        raise InputError("unpacking archives safely needs Python 3.11.4 or later")
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{archive}: can't be unpacked: {error}") from error
