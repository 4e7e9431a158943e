"""From the templates, through a real registry, to a turn on an unchanged binary."""

import pytest

from tests.support.authoring import check_a_turn
from tests.support.model import recording_model

pytestmark = pytest.mark.peer


CALLER = """export async function execute(sdk) {
  const { status } = await fetch(`@URL@/${sdk.arguments.name}`);
  sdk.emitData({ classification: "PUBLIC", payload: status, source: sdk.tool });
  return { success: true };
}"""


def test_each_template_passes_its_suite(bench):
    with bench.toy_chat() as chat:
        options = {"channel": chat.suite_options()}
        least = {"storage": 7, "provider": 3, "channel": 15, "policy": 4, "plugin": 2}
        for kind, count in least.items():
            passed = bench.author.passes_suite(bench.projects[kind], *options.get(kind, []))
            assert len(passed) >= count, (kind, passed)


def test_a_turn_runs_on_three_components_from_a_registry(bench):
    home = bench.home(bench.trusting)
    for kind in ("storage", "provider", "channel"):
        bench.ship(kind, home)
        home.run("component", "classify", f"my-{kind}", "RESTRICTED")
    assert "acme" in home.run("component", "inspect", "my-storage").replace("/acme/", "")
    with bench.toy_chat() as chat:
        check_a_turn(home, chat, bench.trusting)

    with recording_model() as model:
        storage = '[storage]\ncomponent = "my-storage"\n'
        home.configure(f'{storage}[providers.my-provider]\nbase_url = "{model.url}"\n')
        assert "Heard: a real server" in home.run("chat", "-m", "a real server")


def test_plugins_in_each_language_run_from_a_registry(bench):
    home = bench.home(bench.trusting)
    for kind in ("plugin", "ts", "python"):
        bench.ship(kind, home)
        home.run("tool", "run", f"my-{kind}", succeeds=False)
        home.run("component", "classify", f"my-{kind}", "PUBLIC")
        assert home.call(f"my-{kind}", name="Ann") == {"greeting": "Hello, Ann!", "count": 1}


def test_the_policy_template_keeps_its_word_from_a_service(bench):
    project, home = bench.folder / "caller", bench.home()
    home.run("component", "new", project, "--lang", "ts")
    bench.ship("policy", home)
    with recording_model() as server:
        (project / "plugin.ts").write_text(CALLER.replace("@URL@", server.url))
        with (project / "component.toml").open("a") as manifest:
            manifest.write(f'[services.any]\nurl = "{server.url}"\n')
        home.run("component", "add", project)
        for name in ("caller", "my-policy"):
            home.run("component", "classify", name, "RESTRICTED")
        home.configure(f'private_origins = ["{server.url}"]\n[policies.my-policy]\n')
        assert home.call("caller", name="Herring") == 200
        home.fails("caller", "my-policy", name="Swordfish")
