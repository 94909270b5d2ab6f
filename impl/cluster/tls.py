"""The node's side of mutual TLS, from its three files."""

import ssl
from pathlib import Path
from typing import NamedTuple, NoReturn

from ...formats.errors import InputError


class TlsFile(NamedTuple):
    setting: str  # the flag or the line that names it
    path: Path

    def __str__(self) -> str:
        return f"{self.setting} {self.path}"


def load_tls(ca: TlsFile, certificate: TlsFile, key: TlsFile, checks_name: bool) -> ssl.SSLContext:
    def refuse_passphrase() -> NoReturn:
        raise InputError(f"{key} is encrypted, and the agent cannot ask for a passphrase")

    for file in (ca, certificate, key):
        try:
            file.path.open("rb").close()
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = checks_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Nomad needs no root above its CA.
    try:
        context.load_verify_locations(ca.path)
    except OSError:
        raise InputError(f"{ca} holds no PEM certificate") from None
    try:
        context.load_cert_chain(certificate.path, key.path, refuse_passphrase)
    except OSError:
        raise InputError(f"{certificate} and {key} are not a PEM certificate and its key") from None
    return context
