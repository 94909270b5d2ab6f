"""Certificates from a CA that is not a root, as Vault's PKI engine usually issues them."""

import subprocess

from allocward.properties.lab.certificates import Certificates
from support.needs import need_program

_AUTHORITY = "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign"
_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


class IntermediateCa(Certificates):
    """`ca` holds the intermediate alone."""

    def create(self):
        self.folder.mkdir(parents=True)
        root = ("-subj", "/CN=root", "-keyout", "root.key", "-out", "root.pem")
        self._openssl("req", "-x509", *_NEW_KEY, *root)
        self._sign("intermediate", self.ca, "ca.key", ("root.pem", "root.key"), _AUTHORITY)
        self.issue("server")
        self.issue("client")
        return self

    def issue(self, role, expired=False):
        name = f"{role}.global.nomad"
        uses = f"subjectAltName=DNS:{name}\nextendedKeyUsage=serverAuth,clientAuth"
        days = "0" if expired else "1"
        self._sign(name, self.cert(role), self.key(role), (self.ca, "ca.key"), uses, days)

    def _sign(self, name, certificate, key, issuer, extensions, days="1"):
        (self.folder / "extensions").write_text(extensions)
        self._openssl("req", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", key, "-out", "request")
        signer = ("-CA", issuer[0], "-CAkey", issuer[1], "-CAcreateserial", "-days", days)
        self._openssl(
            "x509", "-req", "-in", "request", *signer, "-extfile", "extensions", "-out", certificate
        )

    def _openssl(self, *words):
        command = [need_program("openssl"), *words]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
