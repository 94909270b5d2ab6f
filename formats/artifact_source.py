"""What an artifact's `source` and `options` ask for, in the notation of Nomad's getter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus, urlencode, urlsplit, urlunsplit

# Longest first, so that `.tar.gz` is not taken for `.gz`.
ARCHIVES = ("tar.bz2", "tar.zst", "tar.gz", "tar.xz", "tbz2", "tzst", "tgz", "txz", "tar", "zip")
COMPRESSIONS = ("bz2", "zst", "gz", "xz")

_DIGEST_LENGTHS = {"md5": 32, "sha1": 40, "sha256": 64, "sha512": 128}
_GIT = ("github.com/", "gitlab.com/", "bitbucket.org/")  # Nomad clones these, given no scheme.
_OUR_OPTIONS = ("archive", "checksum", "filename")


@dataclass(frozen=True, slots=True)
class Checksum:
    algorithm: str
    digest: str


@dataclass(frozen=True, slots=True)
class ArtifactSource:
    url: str
    filename: str
    packing: str  # one of ARCHIVES or COMPRESSIONS, or empty
    subdirectory: str  # of the archive, written after `//`
    checksum: Checksum | None
    checksum_url: str  # of a file that lists checksums


def parse_source(source: str, options: Mapping[str, str]) -> ArtifactSource:
    """Raises ValueError. Options that are not the getter's own become part of the query."""
    url = urlsplit(_over_http(source))
    if not url.hostname:
        raise ValueError("the source has no host")
    pairs = [(word.partition("="), word) for word in url.query.split("&") if word]
    ours = {key: unquote_plus(value) for (key, _, value), _ in pairs if key in _OUR_OPTIONS}
    ours |= {key: value for key, value in options.items() if key in _OUR_OPTIONS}
    # The rest stays as it was written: a signed address breaks if it is encoded anew.
    query = [word for (key, _, _), word in pairs if key not in _OUR_OPTIONS]
    query += [urlencode([pair]) for pair in options.items() if pair[0] not in _OUR_OPTIONS]
    path, _, subdirectory = url.path.partition("//")
    if _packing(path, ours.get("archive", "")) not in ARCHIVES:
        path, subdirectory = url.path, ""  # only a doubled slash
    checksum = ours.get("checksum", "").strip()
    listed = checksum.startswith("file:")
    return ArtifactSource(
        urlunsplit((url.scheme, url.netloc, _ascii(path), _ascii("&".join(query)), "")),
        ours.get("filename") or unquote(path).rpartition("/")[2],
        _packing(path, ours.get("archive", "")),
        subdirectory.strip("/"),
        parse_checksum(checksum) if checksum and not listed else None,
        _over_http(checksum.removeprefix("file:")) if listed else "",
    )


def parse_checksum(text: str) -> Checksum:
    """`sha256:HEX`, or bare hex whose length tells the algorithm."""
    algorithm, _, digest = text.lower().rpartition(":")
    by_length = {length: name for name, length in _DIGEST_LENGTHS.items()}
    if not re.fullmatch("[0-9a-f]+", digest) or len(digest) not in by_length:
        raise ValueError("the checksum is not an md5, sha1, sha256 or sha512 in hexadecimal")
    if algorithm not in ("", by_length[len(digest)]):
        raise ValueError(f'the checksum does not have the length of "{algorithm}"')
    return Checksum(by_length[len(digest)], digest)


def _over_http(source: str) -> str:
    source = re.sub(r"^https?::", "", source.strip())
    if re.match(r"https?://", source, re.IGNORECASE):
        return source
    other = re.match(r"(\w+)(?:::|://|@)", source)
    kind = "git" if source.startswith(_GIT) else other and other[1]
    named = f'"{kind}" sources are not supported; ' if kind else ""
    raise ValueError(f"{named}the source must start with http:// or https://")


def _ascii(part: str) -> str:
    return quote(part, safe="!$%&'()*+,/:;=?@[]~")


def _packing(path: str, option: str) -> str:
    kinds = (*ARCHIVES, *COMPRESSIONS)
    if option.lower() in ("false", "f", "0"):
        return ""
    if option.lower() in ("", "true"):
        return next((kind for kind in kinds if path.endswith(f".{kind}")), "")
    if option not in kinds:
        raise ValueError(f'the archive kind "{option}" is not supported')
    return option
