"""Certificates for servers on loopback."""

from tests.support.processes import run


def certificate(stem, signed_by=None, is_server=False):
    """Makes STEM.pem and STEM.key: an authority's, unless it is signed by one or `is_server`."""
    pem, key = stem.with_suffix(".pem"), stem.with_suffix(".key")
    command = ["openssl", "req", "-x509", "-nodes", "-subj", f"/CN={stem.name}", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", pem, "-keyout", key]
    if signed_by:
        command += ["-CA", signed_by, "-CAkey", signed_by.with_suffix(".key"), "-sha384"]
    if signed_by or is_server:
        command += ["-addext", "subjectAltName=IP:127.0.0.1"]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    run(*command)
    return pem
