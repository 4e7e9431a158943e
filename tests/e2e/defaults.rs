//! With no setting changed, nothing leaks, nothing is lost, and no result is wrong.

mod backups;
mod leaks;
mod losses;
mod results;

use serde_json::json;

use crate::support::{Office, Reply, Server, Text, calls};

impl Office {
    /// Adds `letters`, a PUBLIC plugin whose `inbox` reads outside content and whose `send` may be
    /// vouched for. `search` only looks something up.
    fn with_letters(config: &str) -> Office {
        let office = Office::with(config);
        let parameters = "parameters = { type = 'object', properties = { to.type = 'string', text.type = 'string' } }";
        let manifest = format!(
            "services.post = {{ url = '{}', methods = ['GET', 'POST'] }}
             tools.inbox = {{ description = 'Reads', effect = false }}
             tools.search = {{ description = 'Looks up', effect = false, {parameters} }}
             tools.send = {{ description = 'Sends', destination = ['to'], free = ['text'], {parameters} }}
             tools.shout = {{ description = 'Sends', outside_content = false, {parameters} }}",
            Server::start(|_| Reply::text("")).url
        );
        office.home.install("letters", "probe", "PUBLIC", &manifest);
        office
    }

    /// Whether the model's call needs approval, which is then given for good.
    fn asks_about(&self, tool: &str, to: &str, text: &str) -> bool {
        self.model.will([calls(tool, json!({ "to": to, "text": text }))]);
        let chat = self.home.pipe(&["chat"], "go on\n/always\n").all();
        chat.lacks("Stopped the call");
        chat.contains("Approval is needed")
    }
}
