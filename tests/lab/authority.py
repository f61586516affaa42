"""Certificate authorities for the lab's origins."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from . import seal

_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False, content_commitment=False, key_encipherment=False,
    data_encipherment=False, key_agreement=False, key_cert_sign=True, crl_sign=True,
    encipher_only=False, decipher_only=False)


def _subject(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """`path` is its certificate, readable by everyone."""

    def __init__(self, name):
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.path = seal.directory("ca") / "ca.pem"
        self.path.write_bytes(self._sign(name, self._key, 30, [
            (x509.BasicConstraints(ca=True, path_length=None), True), (_SIGNS_CERTIFICATES, True)]))

    def _sign(self, name, key, days, extensions):
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            _subject(self._name), _subject(name), key.public_key(), x509.random_serial_number(),
            now - datetime.timedelta(days=10), now + datetime.timedelta(days=days))
        identifiers = [x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
                       x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())]
        for extension, critical in extensions + [(each, False) for each in identifiers]:
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def issue(self, *names, days=20):
        """Returns the paths of a certificate and its key. With negative `days` it has expired."""
        key = ec.generate_private_key(ec.SECP256R1())
        folder = seal.directory("leaf")
        (folder / "cert.pem").write_bytes(self._sign("lab origin", key, days, [
            (x509.SubjectAlternativeName(map(_alternative_name, names)), False),
            (x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH]), False)]))
        (folder / "key.pem").write_bytes(key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption()))
        return folder / "cert.pem", folder / "key.pem"

    def context(self, *names, **options):
        """A server's TLS context for those names and addresses."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*self.issue(*names, **options))
        return context
