//! Guessing how many tokens a model will make of something. The host has no tokenizer, so it
//! errs on the high side.

use triggerfish_gate::{Message, Part};
use triggerfish_sandbox::Prompt;

/// What a chat template puts around each message, call and tool.
const FRAME: usize = 6;
const LETTERS_A_TOKEN: usize = 5;

pub(super) fn of_text(text: &str) -> usize {
    // How many letters, or spaces, the token in hand has taken.
    let (mut tokens, mut run, mut previous) = (0, 0, '\n');
    for character in text.chars() {
        let joins = match character {
            'a'..='z' => previous.is_ascii_alphabetic() && run < LETTERS_A_TOKEN,
            ' ' => run < 2 * LETTERS_A_TOKEN,
            _ => false,
        };
        if joins {
            run += 1;
        } else {
            (tokens, run) = (tokens + (character.len_utf8() / 2).max(1), 1);
        }
        previous = character;
    }
    tokens
}

pub(super) fn of_message(message: &Message) -> usize {
    let parts = message.parts.iter().map(|part| match part {
        Part::Text(text) => of_text(text),
        Part::ToolCall(call) => FRAME + of_text(&call.name) + of_text(&call.arguments),
        Part::ToolResult(result) => FRAME + of_text(&result.name) + of_text(&result.content),
    });
    // Much of it is signatures and ciphertext, which are not read as they stand.
    let reasoning = message.provider_data.as_ref().map_or(0, |kept| kept.data.len() / 6);
    FRAME + parts.sum::<usize>() + reasoning
}

/// As it will be once it is shaped.
pub(super) fn of_prompt(prompt: &Prompt) -> usize {
    let tools = (prompt.tools.iter()).map(|tool| {
        FRAME
            + of_text(&tool.name)
            + of_text(&tool.description)
            + of_text(&tool.parameters.to_string())
    });
    let messages = prompt.messages.iter().map(|message| {
        if prompt.shaping == Default::default() {
            return of_message(message);
        }
        let mut shaped = message.clone();
        prompt.shaping.apply(&mut shaped);
        of_message(&shaped)
    });
    FRAME
        + of_text(prompt.system)
        + of_text(&prompt.briefing)
        + tools.chain(messages).sum::<usize>()
}

/// The longest start of `text` that takes about `limit` tokens at most.
pub(super) fn start_of(mut text: &str, limit: usize) -> &str {
    while of_text(text) > limit {
        text = text.split_at(text.floor_char_boundary(text.len() * 7 / 8)).0;
    }
    text
}
