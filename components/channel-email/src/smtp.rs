//! Submits mail.

use smtp_proto::Response;
use smtp_proto::response::parser::ResponseReceiver;
use triggerfish_sdk::{Failure, FailureKind};

use crate::account::{Account, login_refused};
use crate::address::Address;
use crate::wire::Wire;

type Reply = Response<String>;

/// A session that is under TLS and logged in.
pub struct Smtp(Wire);

impl Smtp {
    pub fn open(account: &Account) -> Result<Smtp, Failure> {
        let mut smtp = Smtp(Wire::open("smtp")?);
        let hello = format!("EHLO {}", account.address.domain());
        if account.smtp_uses_starttls() {
            smtp.0.expect_greeting()?;
            require(smtp.reply()?, 2, "the connection")?;
            if extension(&smtp.run(&hello, 2, "the greeting")?, "STARTTLS").is_none() {
                return Err(smtp.0.lacks_starttls());
            }
            smtp.run("STARTTLS", 2, "STARTTLS")?;
            smtp.0.start_tls()?;
        } else {
            smtp.0.start_tls()?;
            require(smtp.reply()?, 2, "the connection")?;
        }
        let offer = smtp.run(&hello, 2, "the greeting")?;
        // A relay that knows its clients by their address offers no login.
        if let Some(mechanisms) = extension(&offer, "AUTH") {
            smtp.log_in(account, &mechanisms)?;
        }
        Ok(smtp)
    }

    pub fn submit(&mut self, from: &Address, to: &Address, mail: &[u8]) -> Result<(), Failure> {
        self.run(&format!("MAIL FROM:<{from}>"), 2, "the sender")?;
        self.run(&format!("RCPT TO:<{to}>"), 2, "the recipient")?;
        self.run("DATA", 3, "the mail")?;
        self.0.write(&as_data(mail))?;
        require(self.reply()?, 2, "the mail").map(drop)
    }

    /// The mail has been accepted, so a failure here must not cause a resend.
    pub fn quit(mut self) {
        self.0.write_line("QUIT").ok();
    }

    fn log_in(&mut self, account: &Account, mechanisms: &[String]) -> Result<(), Failure> {
        let offers = |name: &str| mechanisms.iter().any(|mechanism| mechanism == name);
        let (mechanism, responses) = if offers("PLAIN") {
            ("PLAIN", vec![account.plain_response()?])
        } else if offers("LOGIN") {
            ("LOGIN", account.login_responses()?.to_vec())
        } else {
            let advice = "the SMTP server has no password login: it offers neither PLAIN nor LOGIN";
            return Err(Failure::new(FailureKind::Misconfigured, advice));
        };
        let mut reply = self.ask(&format!("AUTH {mechanism}"))?;
        for response in responses {
            if reply.code == 334 {
                reply = self.ask(&response)?;
            }
        }
        match reply.code {
            235 => Ok(()),
            400..500 => Err(self.0.fault("login is temporarily unavailable")),
            _ => Err(login_refused("SMTP")),
        }
    }

    fn run(&mut self, command: &str, class: u16, what: &str) -> Result<Reply, Failure> {
        require(self.ask(command)?, class, what)
    }

    fn ask(&mut self, line: &str) -> Result<Reply, Failure> {
        self.0.write_line(line)?;
        self.reply()
    }

    fn reply(&mut self) -> Result<Reply, Failure> {
        let mut receiver = ResponseReceiver::default();
        loop {
            match receiver.parse(&mut self.0.read_line()?.iter()) {
                Ok(reply) => return Ok(reply),
                Err(smtp_proto::Error::NeedsMoreData { .. }) => {}
                Err(_) => return Err(self.0.fault("its answer is not SMTP; check `smtp`")),
            }
        }
    }
}

/// `class` is the first digit of the success code.
fn require(reply: Reply, class: u16, what: &str) -> Result<Reply, Failure> {
    let (kind, verb) = match reply.code / 100 {
        found if found == class => return Ok(reply),
        4 => (FailureKind::Unavailable, "put off"),
        _ => (FailureKind::Other, "refused"),
    };
    let Reply { code, message, .. } = reply;
    Err(Failure::new(kind, format!("the SMTP server {verb} {what}: {code} {message}")))
}

/// The parameters of an extension, in upper case, if the answer to EHLO lists it.
fn extension(offer: &Reply, name: &str) -> Option<Vec<String>> {
    offer.message.lines().skip(1).find_map(|line| {
        let mut words = line.split_whitespace().map(str::to_uppercase);
        (words.next()? == name).then(|| words.collect())
    })
}

/// Ends every line with CRLF and doubles a leading dot, so that nothing in a mail can end it.
fn as_data(mail: &[u8]) -> Vec<u8> {
    let mut data = Vec::with_capacity(mail.len());
    for line in mail.strip_suffix(b"\n").unwrap_or(mail).split(|byte| *byte == b'\n') {
        let mut bytes = line.iter().filter(|byte| **byte != b'\r').peekable();
        if bytes.peek() == Some(&&b'.') {
            data.push(b'.');
        }
        data.extend(bytes);
        data.extend(b"\r\n");
    }
    data.extend(b".\r\n");
    data
}
