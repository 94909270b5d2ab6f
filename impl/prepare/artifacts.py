"""Fetch a task's artifact, check it, and put it where Nomad would."""

import contextlib
import hashlib
import posixpath
import re
import threading
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote, urlsplit

from ...formats.artifact_source import (
    ARCHIVES,
    COMPRESSIONS,
    ArtifactSource,
    Checksum,
    parse_checksum,
    parse_source,
)
from ...formats.job_parts import Artifact
from . import download as downloads
from .confined import Confined
from .download import Download, download
from .environment import Environment
from .errors import FAILED_ARTIFACT, PrepareError, StepFailed
from .unpack import Unpacker, damage_refused, decompressed

_MAX_CHECKSUM_LIST_BYTES = 1 << 20
_LISTED = re.compile(
    r"(?P<digest>[0-9a-fA-F]+)(?:\s+[*?]?(?P<name>.+))?|\w+ \((?P<bsd_name>.+)\) = (?P<bsd>\w+)"
)


def shown_source(source: str) -> str:
    """Without its login and its query, which may be secrets."""
    return re.sub(r"(?<=//)[^/]*@", "", source).partition("?")[0]


def fetch_artifact(
    artifact: Artifact, environment: Environment, files: Confined, cancelled: threading.Event
) -> None:
    fill = environment.fill
    try:
        options = {key: fill(value) for key, value in artifact.options.items()}
        source = parse_source(fill(artifact.source), options)
        destination = _destination(artifact, source, environment.fill_path(artifact.destination))
        parts = files.locate(destination)
    except (ValueError, StepFailed) as error:
        message = f'artifact "{shown_source(artifact.source)}": {error}'
        raise PrepareError(message, False, FAILED_ARTIFACT) from None
    headers = {key: fill(value) for key, value in artifact.headers.items()}
    checksum = source.checksum
    if source.checksum_url:
        checksum = _checksum_from_list(source, headers, files, cancelled)
    wanted = Download(source.url, headers, downloads.MAX_DOWNLOAD_BYTES)
    with download(wanted, files.alloc_dir, cancelled) as content:
        if checksum:
            _verify(content, checksum)
        if source.packing in ARCHIVES and artifact.mode != "file":
            Unpacker(files, cancelled).tree(content, source.packing, parts, source.subdirectory)
        else:
            Unpacker(files, cancelled).one_file(content, source.packing, parts)


def _destination(artifact: Artifact, source: ArtifactSource, stated: str) -> str:
    """A directory for an archive, otherwise the file itself."""
    if stated and artifact.mode == "file":
        return stated
    if source.packing in ARCHIVES and artifact.mode != "file":
        return stated or "local"
    if artifact.mode == "dir":
        raise ValueError('mode = "dir" needs an archive')
    name = source.filename.removesuffix(f".{source.packing}") if source.packing else source.filename
    if name in ("", ".", "..") or "/" in name:
        raise ValueError('the source names no file; give a destination and mode = "file"')
    return f"{stated or 'local'}/{name}"


def _checksum_from_list(
    source: ArtifactSource, headers: dict[str, str], files: Confined, cancelled: threading.Event
) -> Checksum:
    """From the output of `sha256sum` and its like, which may itself be compressed."""
    wanted = Download(source.checksum_url, headers, _MAX_CHECKSUM_LIST_BYTES)
    path, list_path = (unquote(urlsplit(url).path) for url in (source.url, source.checksum_url))
    packing = next((kind for kind in COMPRESSIONS if list_path.endswith(f".{kind}")), "")
    with download(wanted, files.alloc_dir, cancelled) as content, damage_refused(packing):
        listing = decompressed(content, packing).read(_MAX_CHECKSUM_LIST_BYTES)
    name = posixpath.basename(path)
    relative = posixpath.relpath(path or "/", posixpath.dirname(list_path) or "/")
    lines = list(_listed(listing.decode(errors="replace")))
    exact = (checksum for each, checksum in lines if each in ("", name, relative, path))
    elsewhere = (checksum for each, checksum in lines if posixpath.basename(each) == name)
    if found := next(exact, None) or next(elsewhere, None):
        return found
    raise StepFailed(f'the checksum file has no line for "{name}"')


def _listed(listing: str) -> Iterator[tuple[str, Checksum]]:
    for line in filter(None, map(_LISTED.fullmatch, map(str.strip, listing.splitlines()))):
        name = (line["name"] or line["bsd_name"] or "").removeprefix("./")
        with contextlib.suppress(ValueError):
            yield name, parse_checksum(line["digest"] or line["bsd"])


def _verify(content: IO[bytes], checksum: Checksum) -> None:
    digest = hashlib.new(checksum.algorithm)
    while chunk := content.read(1 << 20):
        digest.update(chunk)
    if digest.hexdigest() != checksum.digest:
        found = digest.hexdigest()
        raise StepFailed(f"checksums did not match: expected {checksum.digest}, got {found}")
    content.seek(0)
