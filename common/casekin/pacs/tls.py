"""DICOM over TLS, with a certificate on both sides."""

import ssl

from casekin.errors import InputError
from casekin.settings import Settings


def dicom_tls(settings: Settings, purpose: ssl.Purpose) -> ssl.SSLContext | None:
    files = settings.dicom_tls_certificate, settings.dicom_tls_key, settings.dicom_tls_authority
    if not any(files):
        return None
    if not all(files):
        raise InputError(
            "DICOM TLS needs all of CASEKIN_DICOM_TLS_CERTIFICATE, _KEY and _AUTHORITY."
        )
    context = ssl.create_default_context(purpose, cafile=settings.dicom_tls_authority)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(str(settings.dicom_tls_certificate), settings.dicom_tls_key)
    return context
