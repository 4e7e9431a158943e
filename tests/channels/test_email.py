"""The `email` channel's conformance and settings, against Dovecot and aiosmtpd."""

import pytest

from tests.support.platforms.base import check_conformance, gateway, without_violations
from tests.support.platforms.mail import Mail
from tests.support.waiting import eventually


@pytest.fixture
def mail():
    with without_violations(Mail()) as mail:
        yield mail


def test_it_passes_the_conformance_suite(mail):
    check_conformance(mail)


def test_mistakes_are_named(mail):
    wrong = mail.starttls() | {"smtp_starttls": False}
    for section, words in [
        ({"username": "other"}, "IMAP server refused the login"),
        ({"ca_file": str(mail.folder / "server.pem")}, "certificate is not trusted"),
        ({"mailbox": "Missing"}, "Check `mailbox`"),
        (mail.starttls(smtp=None), "does not offer STARTTLS"),
        (wrong, "`smtp_starttls`"),
    ]:
        with gateway(mail, **section) as home:
            eventually(lambda words=words: words in home.run("channel", "list"), home.log)
