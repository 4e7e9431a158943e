"""What becomes of turns and messages when `serve` is told to stop."""

import signal
from concurrent.futures import ThreadPoolExecutor

from tests.operations.gateway import ask, begin_slow_turn, health, running, wait_for_health
from tests.support.config import HOLD_REPLIES
from tests.support.waiting import eventually


def test_turns_end_before_the_exit():
    with running("shutdown_seconds = 600") as (home, model, telegram), ThreadPoolExecutor() as pool:
        assert health(home) == (200, "ok")
        calls = []
        in_chat = begin_slow_turn(model, telegram.say)
        in_api = begin_slow_turn(model, lambda text: calls.append(pool.submit(ask, home, text)))
        home.process.terminate()
        wait_for_health(home, 503, "stopping")
        assert ask(home, "Too late")[0] == 503

        in_chat.set()
        assert telegram.wait_for(1) == ["At last."]
        in_api.set()
        status, text = calls[0].result()
        assert status == 200 and "At last." in text, text
        home.exited()

        telegram.say("Sent meanwhile")
        home.start()
        assert telegram.wait_for(2) == ["At last.", "Heard: Sent meanwhile"]
        assert len(model.requests) == 3, model.requests


def test_a_queued_message_waits_for_the_next_start():
    with running("shutdown_seconds = 600") as (home, model, telegram):
        release = begin_slow_turn(model, telegram.say)
        telegram.say("And then")
        eventually(lambda: not telegram.updates, lambda: telegram.updates)
        home.process.terminate()
        wait_for_health(home, 503, "stopping")
        release.set()
        home.exited()
        assert telegram.seen() == ["At last."] and len(model.requests) == 1, model.requests
        home.start()
        assert telegram.wait_for(2) == ["At last.", "Heard: And then"], telegram.seen()


def assert_resumed(home, model, telegram):
    home.exited()
    assert not telegram.seen(), telegram.seen()
    home.start()
    telegram.say("And then")
    assert telegram.wait_for(2) == ["Heard: Take your time", "Heard: And then"], telegram.seen()
    assert model.heard() == ["Take your time", "And then"], model.heard()


def test_a_turn_past_the_limit_is_resumed():
    with running("shutdown_seconds = 1") as (home, model, telegram):
        begin_slow_turn(model, telegram.say)
        home.process.terminate()
        assert_resumed(home, model, telegram)


def test_a_second_signal_stops_at_once():
    with running("shutdown_seconds = 600") as (home, model, telegram):
        begin_slow_turn(model, telegram.say)
        home.process.send_signal(signal.SIGINT)
        wait_for_health(home, 503, "stopping")
        home.process.terminate()
        assert_resumed(home, model, telegram)


def test_an_approval_is_not_waited_for():
    with running("shutdown_seconds = 600" + HOLD_REPLIES) as (home, model, telegram):
        model.will += ["Noted.", "Noted."]
        telegram.say("Hello")
        assert "/approve" in telegram.wait_for(1)[0]
        home.stop()
        assert "Noted." not in telegram.seen()
