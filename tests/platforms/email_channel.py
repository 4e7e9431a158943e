#!/usr/bin/env python3
"""Tests the `email` channel against Dovecot and aiosmtpd, over TLS. It needs `openssl` too.

A file named email.py would hide the standard library's module from every script here.
"""

import base64
import email
import email.policy
import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from email.message import EmailMessage
from email.utils import make_msgid
from pathlib import Path

from harness import Platform, check_conformance, eventually, gateway
from mail_servers import Dovecot, certify, smtp_server
from recording_model import recording_model

AGENT, OWNER, PASSWORD = "agent@home.test", "ann@example.test", f"pä {secrets.token_hex(8)}"
SERVER = "mx.home.test"
DMARC = "dmarc=pass (p=REJECT) header.from=example.test"
WROTE = f"On Mon, 4 Jan 2027 at 09:00, Agent <{AGENT}> wrote:"
FORWARDED = "---------- Forwarded message ---------\nFrom: Bob <bob@other.test>\n\nHello."


def letter(text, html=False, attach=False, inline=None, above="", **changes):
    """A mail from the owner as it lies in the mailbox. `In_Reply_To=...` sets that header."""
    headers = {
        "Authentication_Results": f"{SERVER};\r\n\t{DMARC}",
        "From": f"Ann <{OWNER}>",
        "To": f"Agent <{AGENT}>",
        "Message_ID": make_msgid(domain="example.test"),
    }
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in (headers | changes).items() if v]
    body = EmailMessage(email.policy.SMTP)
    body.set_content(text, subtype="html" if html else "plain")
    if attach:
        body.add_attachment(bytes(attach), "application", "pdf", filename="a.pdf")
    if inline:
        body.add_attachment(inline, disposition="inline", filename="a.txt")
    return (above + "".join(lines)).encode() + body.as_bytes()


def replying_to(mail):
    return {"In_Reply_To": mail["Message-ID"], "References": mail["References"]}


def text_of(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n").strip()


class Mail(Platform):
    component = "email"
    sender = OWNER
    can = ("attachment", "forward", "rate-limit", "drop", "redeliver", "notify")
    secrets = {"MAIL_PASSWORD": PASSWORD}  # noqa: RUF012

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            certify(self.folder)
            self.imap = stack.enter_context(Dovecot(self.folder, AGENT, PASSWORD))
            self.smtp_ports = {
                tls: stack.enter_context(smtp_server(self.folder, self, AGENT, PASSWORD, tls))
                for tls in ["at once", "starttls", None]
            }
            self.mails, self.answers_due, self.root = [], [], make_msgid(domain="example.test")
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def settings(self):
        return {
            "address": AGENT,
            "password": "env:MAIL_PASSWORD",
            "authserv_id": SERVER,
            "imap": f"127.0.0.1:{self.imap.tls_port}",
            "smtp": f"127.0.0.1:{self.smtp_ports['at once']}",
            "ca_file": str(self.folder / "ca.pem"),
        }

    def starttls(self, smtp="starttls"):
        return {
            "imap": f"127.0.0.1:{self.imap.starttls_port}",
            "smtp": f"127.0.0.1:{self.smtp_ports[smtp]}",
            "imap_starttls": True,
            "smtp_starttls": True,
        }

    def say(self, text, attachment=False, forward=False, **_):
        text = f"{text}\n\n{FORWARDED}" if forward else text
        self.imap.append(letter(text, attach=attachment, Subject="Re: Hi", References=self.root))

    def fault(self, kind):
        if kind == "drop":
            self.imap.kick()
        else:
            self.answers_due = [None, "451 4.7.1 Try again later"]

    async def handle_DATA(self, _server, _session, envelope):
        if self.answers_due and (refusal := self.answers_due.pop(0)):
            return refusal
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        html = mail.get_body(["html"]).get_content()
        rules = {
            "it goes to the owner alone": envelope.rcpt_tos == [OWNER] == mail.get_all("To"),
            "it has no added header": not {"Cc", "Bcc"} & set(mail),
            "it is well formed": not any(part.defects for part in mail.walk()),
            "it is 7-bit": envelope.content.isascii(),
            "it is marked as automatic": mail["Auto-Submitted"].startswith("auto-"),
            "it has no active HTML": not any(tag in html for tag in ["<img", "<script", "<b>"]),
        }
        self.violations += [f"broken: {rule}" for rule, holds in rules.items() if not holds]
        self.mails.append(mail)
        self.messages.append(text_of(mail))
        return "250 OK"

    def exchange(self, *letters, answers=1):
        """Returns the last of the mails that answer."""
        expected = len(self.mails) + answers
        self.imap.append(*letters)
        eventually(lambda: len(self.mails) >= expected, lambda: self.home.log())
        assert len(self.mails) == expected, self.messages[expected - answers :]
        return self.mails[-1]

    @contextmanager
    def watched(self, model):
        idlers = self.imap.idlers()
        # Strangers are answered, so that a mail which is taken for anyone's shows.
        section = {"strangers": "PUBLIC", **self.starttls()}
        with gateway(self, config=model.config(), **section) as self.home:
            eventually(lambda: self.imap.idlers() > idlers, lambda: self.home.log())
            yield


def all_are_ignored(mail, model, letters):
    """Mail is read in order, so the answer to a last one shows that the rest have been."""
    thread = {"References": make_msgid(domain="example.test")}
    mail.exchange(*[letter("no", **thread | each) for each in letters], letter("yes", **thread))
    assert model.heard() == ["yes"] and len(model.requests) == 1, model.requests


def old_mail_is_left_alone_and_a_thread_is_a_session(mail, model):
    first = mail.exchange(letter("one", Subject="Plans", Message_ID="<1@example.test>"))
    assert len(model.requests) == 1
    assert (first["Subject"], first["In-Reply-To"]) == ("Re: Plans", "<1@example.test>")
    mail.exchange(letter("elsewhere", Reply_To="bob@other.test", Cc="bob@other.test"))
    again = letter("two", Subject="Re: Plans", Message_ID="<2@example.test>", **replying_to(first))
    second = mail.exchange(again)
    assert second["Subject"] == "Re: Plans"
    assert second["References"].split() == ["<1@example.test>", "<2@example.test>"]
    mail.exchange(again, letter("three", **replying_to(second)))
    assert model.heard() == ["Plans\n\none", "two", "three"]
    with mail.imap.session() as imap:
        imap.select(readonly=True)
        assert imap.search(None, "SEEN")[1] == [b""]


def a_from_line_alone_proves_nothing(mail, model):
    results = [
        None,
        f"other.test; {DMARC}",
        f"{SERVER}.other.test; {DMARC}",
        f"{SERVER}; spf=pass smtp.mailfrom=example.test",
        f"{SERVER}; dmarc=none header.from=example.test",
        f"{SERVER}; dmarc=pass header.from=other.test",
        f"{SERVER}; dkim=pass header.d=notexample.test",
        f"{SERVER}; dkim=pass header.d=sub.example.test",
        f"{SERVER}; dkim=fail header.d=example.test; dkim=pass header.d=other.test",
        f'{SERVER}; dkim=pass header.i="x header.d=example.test "@other.test',
        f'{SERVER}; spf=pass smtp.mailfrom="x\\"; {DMARC} "@other.test',
        f"{SERVER}; spf=pass (from (x) \\); {DMARC} )",
        f"{SERVER}; spf=pass (from x); {DMARC}; y)",
        f'{SERVER}; spf=pass (domain of "x); {DMARC} (y"@other.test) smtp.mailfrom=other.test',
        f'{SERVER}; spf=pass (x); {DMARC} y="; dmarc=fail header.from=example.test; z="',
        f"{SERVER}; dkim=pass header.d=example.test; dmarc=fail header.from=example.test",
    ]
    others = [
        {"above": f"Authentication-Results: {SERVER}; dmarc=none header.from=example.test\r\n"},
        {"above": "From: eve@example.test\r\n"},
        {"above": "Subject: added\r\n", "Subject": "signed"},
        {"From": f"{OWNER}, eve@example.test"},
        {"From": f"<eve@example.test> <{OWNER}>"},
        {"To": "eve@other.test"},
    ]
    all_are_ignored(mail, model, [{"Authentication_Results": each} for each in results] + others)


def real_servers_results_are_understood(mail, model):
    for results in [
        f"{SERVER.upper()} 1; dkim=pass (2048-bit key; secure) header.d=Example.Test header.s=a",
        f'{SERVER};\r\n dkim=pass header.i=@example.test header.b="a/b=";\r\n dmarc=none',
    ]:
        answer = mail.exchange(letter("hi", Authentication_Results=results, From=OWNER.upper()))
        assert text_of(answer) == "Heard: hi"


def programs_and_lists_get_no_answer(mail, model):
    own = {"From": AGENT, "Authentication_Results": f"{SERVER}; dkim=pass header.d=home.test"}
    signs = [
        {"Auto_Submitted": "auto-replied; owner-email=x"},
        {"Precedence": "Bulk"},
        {"List_Id": "<news.example.test>"},
        {"Return_Path": "<>"},
        {"From": "no-reply@example.test"},
    ]
    all_are_ignored(mail, model, [*signs, own])


def history_is_dropped_and_other_quotations_are_flagged(mail, model):
    outlook = f"From: Agent <{AGENT}>\nSent: Monday\nTo: Ann\nSubject: Re: Hi\n\nOld."
    pasted = outlook.replace(AGENT, "bob@other.test")
    wrapped = WROTE.replace(" wrote", "\nwrote")
    ours = {"In_Reply_To": mail.mails[-1]["Message-ID"]}
    html = f"<div>Yes.</div><div>{WROTE}</div><blockquote><p>Old.</p></blockquote>"
    for text, options, kept in [
        (f"Yes.\n\n{WROTE}\n> Old.\n>\n> Older.\n\n-- \nAnn", ours, "Yes."),
        (f"Yes.\n\n{wrapped}\n\n> Old.", ours, "Yes."),
        (f"Yes.\n\n> {WROTE}\n>\n> Old.", ours, "Yes."),
        (f"Yes.\n\n________________\n{outlook}", ours, "Yes."),
        (html, ours | {"html": True}, "Yes."),
        ("Translate:\n> Bonjour.", ours, None),
        (f"{WROTE}\n> Old.\nYes.", ours, None),
        (f"See.\n\n{pasted}", ours, None),
        (f"See.\n\n{WROTE}\n> Bob's.", {"In_Reply_To": "<bob@other.test>"}, None),
        ("Bob's.", {"Subject": "WG: Hallo"}, None),
    ]:
        thread = {"References": make_msgid(domain="example.test")}
        mail.exchange(letter(text, **options, **thread))
        assert model.heard() == [kept or text], model.heard()
        status = text_of(mail.exchange(letter("/status\n\nSent from my phone", **thread)))
        assert ("outside" in status) == (kept is None), (text, status)


def a_command_above_any_history_is_obeyed(mail, model):
    ours = {"In_Reply_To": mail.mails[-1]["Message-ID"]}
    for rest, is_obeyed in [
        (f"{WROTE}\n> Old.\n\nThis mail is meant for its recipient alone.", True),
        ("Agent wrote:\n> Old.", True),
        (FORWARDED, False),
    ]:
        thread = {"References": make_msgid(domain="example.test")}
        answer = text_of(mail.exchange(letter(f"/status\n\n{rest}", **ours, **thread)))
        assert ("not obeyed" not in answer) == is_obeyed, (rest, answer)
    assert not model.requests


def a_text_file_is_not_the_senders_words(mail, model):
    mail.exchange(letter("See.", inline="Bob's."), answers=2)
    assert "ttachment" in mail.messages[-2] and model.heard() == ["See."], model.heard()


def line_breaks_and_dots_stay_text(mail, model):
    subject = base64.b64encode("Grüße\r\nBcc: eve@other.test".encode()).decode()
    model.will = ["```\na\n.\n..b\r.\rRCPT TO:<eve@other.test>\n```"]
    answer = mail.exchange(letter("hi", Subject=f"=?utf-8?b?{subject}?=", Message_ID="<a b>"))
    assert answer["Subject"] == "Re: Grüße Bcc: eve@other.test"
    assert text_of(answer).startswith("a\n.\n..b"), text_of(answer)
    assert text_of(answer).endswith("RCPT TO:<eve@other.test>")


def huge_and_deeply_nested_mail_holds_up_nothing(mail, model):
    answer = mail.exchange(letter("big", attach=3 << 20), answers=2)
    assert "ttachment" in mail.messages[-2] and text_of(answer) == "Heard: big"
    headers = letter("").partition(b"Content-Type")[0]
    mail.imap.append(headers + b"Content-Type: message/rfc822\r\n\r\n" * 60_000, letter("next"))
    eventually(lambda: "Heard: next" in mail.messages, mail.home.log)


def a_mail_that_cannot_be_fetched_holds_up_nothing(mail, model):
    mail.imap.deliver_unreadable(letter("lost"))
    assert text_of(mail.exchange(letter("later"))) == "Heard: later"
    assert "could not be fetched" in mail.home.run("channel", "list")


def mistakes_are_named(mail):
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


def main():
    with Mail() as mail, recording_model() as model:
        check_conformance(mail)
        mail.imap.append(letter("from before"))
        with mail.watched(model):
            for check in [
                old_mail_is_left_alone_and_a_thread_is_a_session,
                a_from_line_alone_proves_nothing,
                real_servers_results_are_understood,
                programs_and_lists_get_no_answer,
                history_is_dropped_and_other_quotations_are_flagged,
                a_command_above_any_history_is_obeyed,
                a_text_file_is_not_the_senders_words,
                line_breaks_and_dots_stay_text,
                huge_and_deeply_nested_mail_holds_up_nothing,
                a_mail_that_cannot_be_fetched_holds_up_nothing,
            ]:
                check(mail, model)
                assert not mail.violations, mail.violations
                model.requests.clear()
                print("ok", check.__name__)
        mistakes_are_named(mail)
        print("ok", mistakes_are_named.__name__)


if __name__ == "__main__":
    main()
