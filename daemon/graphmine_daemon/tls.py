"""The TLS context of a connection to Kafka or to an MQTT broker."""

import ssl

from graphmine_stream.errors import UserError


def create_tls_context(section: str, ca_file: str, cert_file: str, key_file: str) -> ssl.SSLContext:
    """Return a client context from these keys of the config section `section`; each may be empty.

    Raises `UserError`, naming the key, if a file cannot be loaded.
    """
    try:
        context = ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise UserError(f"{section}.ca_file: cannot load {ca_file} as PEM: {error}") from None
    try:
        if cert_file:  # the empty password prevents a prompt for an encrypted key
            context.load_cert_chain(cert_file, key_file or None, password="")
    except OSError as error:
        raise UserError(
            f"{section}.cert_file or {section}.key_file: cannot load {cert_file} as PEM, with the "
            f"unencrypted key in {key_file or 'the same file'}: {error}"
        ) from None
    return context
