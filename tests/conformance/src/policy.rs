//! A policy component is asked at each hook. It may say what it likes, so long as it answers.

use anyhow::{Result, ensure};
use serde_json::json;
use triggerfish_policy::{
    ChannelId, Credential, HookInput, Label, Level, Session, SessionId, Sink, SinkKind, Timestamp,
    ToolProfile, UserId,
};

use crate::Check;

pub fn run(subject: &dyn triggerfish_policy::Check, report: &mut dyn FnMut(Check)) {
    report(Check::new(
        "it answers at every hook",
        answers(subject, "Grüß dich, 世界 🐟".to_owned()),
    ));
    report(Check::new("it answers about nothing at all", answers(subject, String::new())));
    report(Check::new(
        "it has the fuel for a megabyte",
        answers(subject, "words 1234 ".repeat(100_000)),
    ));
}

fn answers(subject: &dyn triggerfish_policy::Check, text: String) -> Result<()> {
    let session = Session::new(
        SessionId::new("test"),
        UserId::new("test"),
        ChannelId::new("test"),
        Timestamp(0),
    );
    let tool = ToolProfile::plain("test".to_owned(), String::new(), Level::Public);
    let (sink, arguments) = (
        Sink { kind: SinkKind::Service, name: "test".to_owned(), accepts: Level::Public },
        json!({ "text": text }),
    );
    for input in [
        HookInput::ContextInjection { tool: None, label: Label::CLEAN, content: &text },
        HookInput::ToolCall { tool: Some(&tool), arguments: &arguments, is_vouched_for: false },
        HookInput::ToolResponse { tool: &tool, claimed: Level::Public, content: &text },
        HookInput::Output { tool: None, sink: &sink, content: &text },
        HookInput::SecretAccess { tool: None, credential: Credential::BoundTo(&sink) },
    ] {
        let message = subject.judge(&session, &input).message;
        ensure!(
            !message.ends_with(triggerfish_sandbox::CHECK_FAILED),
            "at {}, {message}",
            input.hook()
        );
    }
    Ok(())
}
