#!/usr/bin/env python3
"""Removes the host's checks one at a time, and expects the tests of that invariant to fail.

Usage: tests/mutations.py [--check | MODULE...]. `--check` only sees that each still applies.
Otherwise the source is changed in place and put back, so run nothing else meanwhile.
"""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The tests that must notice, the file under host/, the check, and what replaces it.
MUTATIONS = [
    ("one_gate", "policy/src/fixed.rs", "=> may_send(taint, sink),", "=> may_send(Level::Public, sink),"),
    ("one_gate", "policy/src/policy.rs", "rule.turns_on_content(session, &input)", "false && rule.turns_on_content(session, &input)"),
    ("fail_closed", "gate/src/permit.rs", "self.live.commit().await?;", "self.live.commit().await.ok();"),
    ("fail_closed", "policy/src/rule.rs", "Err(error) => outcome = Err(error),", "Err(_) => outcome = Ok(false),"),
    ("fail_closed", "sandbox/src/plugin/imports.rs", "emitted.unlabelled |= level.is_err();", ""),
    ("fail_closed", "gateway/src/users.rs", "channel.access.owners.contains(&link.1)", "channel.access.owners.iter().all(|id| id == sender)"),
    ("host_labels", "sandbox/src/net/exit.rs", "level: *yields,", "level: (*yields).min(Label::CLEAN.level),"),
    ("host_labels", "policy/src/fixed.rs", "if claimed > tool.level {", "if false {"),
    ("recipients", "policy/src/fixed.rs", "within_ceiling(service.yields, scope)?;", ""),
    ("recipients", "policy/src/recipient.rs", "recipient = recipient.min(levels.groups);", ""),
    ("laundering", "gate/src/gate.rs", '{ "direct" } else { "group" }', '{ "direct" } else { "direct" }'),
    ("laundering", "gate/src/gate.rs", ".rev().map(Write::delete)", ".take(0).map(Write::delete)"),
    ("two_labels", "policy/src/policy.rs", "risk.filter(|_| undecided)", "risk.filter(|_| undecided && false)"),
    ("two_labels", "gateway/src/turn.rs", "delivery.quotes_others || ", ""),
    ("secrets", "sandbox/src/net/scrub.rs", "build(&spellings)", 'build(["\\0"])'),
    ("secrets", "sandbox/src/net/exit.rs", "self.check_handles(&request, grant)?;", ""),
    ("secrets", "gate/src/guard.rs", "allowed(state, &subject, &verdict)?;\n            Ok(Cleared", "Ok(Cleared"),
    ("rust::it_carries", "gate/src/plugin_state.rs", "level.flows_to(taint)", "level.flows_to(taint) || true"),
    ("rust::a_call_has_only", "gate/src/plugin_state.rs", "self.user.as_str(), ", ""),
    ("rust::a_call_has_only", "gateway/src/connections.rs", "connection:{user}:", "connection:{user:.0}:"),
    ("written_by_the_agent", "gateway/src/wiring/tools.rs", "code: component.label(),", "code: Label::CLEAN,"),
    ("network", "sandbox/src/net/grant.rs", "url.origin() == self.base.url.origin()", "true"),
    ("network", "sandbox/src/net/grant.rs", " || climbs(url.path())", ""),
    ("network", "sandbox/src/net/address.rs", "Policy::none()", "Policy::limited(5)"),
    ("network", "sandbox/src/net/address.rs", "endpoint.named_by_owner || is_public(address)", "true"),
    ("address::", "sandbox/src/net/address.rs", "if !endpoint.named_by_owner {", "if false {"),
    ("untrusted_storage", "gate/src/key.rs", "aad: name.as_bytes()", "aad: &[]"),
    ("untrusted_storage", "gate/src/live.rs", 'state.raise(entry.label, "loaded", "its stored conversation");', ""),
    ("audit::", "gate/src/chain.rs", "if record.previous != from.hash {", "if false {"),
    ("durable", "gate/src/permit.rs", "self.live.commit().await?;", ""),
    ("durable", "gate/src/guard.rs", "self.live.commit().await\n", "Ok(())\n"),
    ("durable", "gateway/src/channel/inbox.rs", "gate.commit(None, writes).await?;", "gate.commit(None, writes).await.ok();"),
    ("routing::", "gateway/src/providers.rs", "level.flows_to(provider.sink.accepts)", "level.flows_to(provider.sink.accepts) || true"),
    ("reload::", "gateway/src/reload.rs", "gateway.gate.set_policy(self.policy_of(&wiring));", ""),
    ("reload::", "gateway/src/reload.rs", "revokes || wiring.relabels(&earlier)", "revokes && wiring.relabels(&earlier)"),
    ("storage::", "gate/src/copy.rs", "return Err(StoreError::Unfaithful);", ""),
    ("storage::", "sandbox/src/storage.rs", "worker.grants.scrubbed(why)", "why"),
    ("channels::", "gateway/src/channel/notifying.rs", 'guard.read("a notification", label).await?;', ""),
    ("channels::", "gateway/src/turn/approval.rs", "self.outlet.store_question(None).await?;", ""),
    ("channels::", "gateway/src/standing.rs", "call.level.flows_to(level)", "true"),
    ("channels::", "gateway/src/pairing.rs", "pairing.attempts += 1;", "pairing.attempts += 0;"),
    ("channels::", "sandbox/src/route.rs", "secret.is_borne_in(headers)", "secret.is_borne_in(headers) || true"),
    ("channels::", "cli/src/web.rs", "if !is_own_page(", "if false && !is_own_page("),
    ("abilities::", "gate/src/plugin_state.rs", "drop(indexes);\n        self.read(label).await?;", "drop((indexes, label));"),
    ("abilities::", "gate/src/guard.rs", "state.vouched.extend(vouched);", ""),
    ("abilities::", "gateway/src/channel/delivery.rs", "job.label.outside_content", "false"),
    ("abilities::", "gateway/src/channel/job.rs", "incoming: job.label.level", "incoming: Level::Public"),
    ("abilities::", "gateway/src/skills.rs", ", heading.label).await?;", ", Label::CLEAN).await?;"),
    ("defaults::", "policy/src/vouch.rs", " && level.max(self.code.level) == Level::Public", ""),
    ("defaults::", "gateway/src/notes.rs", "from.flows_to(readers)", "from.flows_to(Level::Restricted)"),
    ("defaults::", "gateway/src/connections/sharing.rs", "> Some(*own)", "> Some(*own) && false"),
    ("defaults::", "gateway/src/import.rs", "self.mark_inbox_restored().await?;", ""),
    ("bounded", "sandbox/src/instance.rs", "store.limiter(|state| &mut state.limiter);", ""),
    ("bounded", "sandbox/src/instance.rs", "busy > self.limits.busy", "false"),
]  # fmt: skip


def cargo_test(*arguments):
    command = ["cargo", "test", "--tests", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def is_noticed(tests, file, check, replacement):
    path = ROOT / "host" / file
    original = path.read_text()
    try:
        path.write_text(original.replace(check, replacement))
        build = cargo_test("--no-run")
        assert build.returncode == 0, f"{file} does not compile without {check!r}:\n{build.stderr}"
        return "test result: FAILED" in cargo_test(tests).stdout
    finally:
        path.write_text(original)


for _, file, check, _ in MUTATIONS:
    assert check in (ROOT / "host" / file).read_text(), f"{file} no longer has {check!r}"

wanted = sys.argv[1:]
if wanted == ["--check"]:
    sys.exit()
chosen = [mutation for mutation in MUTATIONS if not wanted or mutation[0] in wanted]
assert chosen, f"no mutation is for {wanted}"
assert cargo_test("--", *{tests for tests, *_ in chosen}).returncode == 0, "tests fail as they are"

missed = 0
try:
    for tests, file, check, replacement in chosen:
        noticed = is_noticed(tests, file, check, replacement)
        outcome = "noticed" if noticed else "MISSED "
        print(f"{outcome} by {tests}: {file}: {check.strip()}", flush=True)
        missed += not noticed
finally:
    # Otherwise the debug binary would be left without the last check.
    cargo_test("--no-run").check_returncode()
sys.exit(1 if missed else 0)
