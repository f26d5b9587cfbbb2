import asyncio
from random import Random
from types import SimpleNamespace

import pytest

import tlog
from tests.adapters.outage import logged, now, outcome
from tests.support.lazy import Lazy

adapter = Lazy("tlog.adapters.openai_agents")
agents = Lazy("agents")
extensions = Lazy("agents.extensions.memory")
sessions = Lazy("agents.memory")
testing = Lazy("agents.testing")
tracing = Lazy("agents.tracing.scope")

SUMMARY = {"type": "compaction", "id": "c", "encrypted_content": "summary"}


def said(text):
    return {"role": "user", "content": text}


def items_in(log):
    return list(logged(log, "sessions/chat").values())


def talk(session, *texts):
    """Returns what the model was shown each time."""
    model = testing.ScriptedModel(
        [
            testing.ModelStep(output=[testing.assistant_message(f"re: {text}", item_id=text)], response_id=text)
            for text in texts
        ]
    )

    async def main():
        for text in texts:
            await agents.Runner.run(agents.Agent(name="agent", model=model), text, session=session)

    asyncio.run(main())
    return [call.input for call in model.calls]


def compacting(session):
    async def compact(**_):
        return SimpleNamespace(output=[SUMMARY], usage=None)

    return sessions.OpenAIResponsesCompactionSession(
        "chat",
        session,
        client=SimpleNamespace(responses=SimpleNamespace(compact=compact)),
        should_trigger_compaction=lambda context: len(context["session_items"]) >= 4,
    )


@pytest.mark.parametrize("settings", [None, {"limit": 2}])
def test_random_calls_give_the_same_results_and_errors(log, settings):
    plain, inner = (agents.SQLiteSession("chat", session_settings=settings) for _ in range(2))
    session, random, states = adapter.wrap(inner, log), Random(0), {}
    for _ in range(60):
        items = random.choices([said("a"), said("é"), said("\ud800"), said({1})], [5, 5, 1, 1], k=random.randrange(4))
        calls = [("add_items", items), ("pop_item",), ("get_items",), ("get_items", 1), ("clear_session",)]
        ((method, *args),) = random.choices(calls, [6, 4, 1, 1, 1])
        assert outcome(asyncio.run, getattr(session, method)(*args)) == outcome(
            asyncio.run, getattr(plain, method)(*args)
        )
        states[now(log)] = held = asyncio.run(plain.get_items(1_000))
        assert len(items_in(log)) == len(held)
    assert asyncio.run(session.reconcile()) == []
    for then in random.sample(sorted(states), 6):
        asyncio.run(session.rollback(then))
        assert asyncio.run(inner.get_items(1_000)) == states[then]


def test_the_runner_shows_the_model_the_same_history(log):
    plain, inner = (agents.SQLiteSession("chat", session_settings={"limit": 3}) for _ in range(2))
    assert talk(adapter.wrap(inner, log), "a", "b", "c") == talk(plain, "a", "b", "c")
    assert items_in(log) == asyncio.run(plain.get_items(100))
    assert log.get("sessions/chat/000005").versions[0].activity == "chat"


def test_a_limit_that_cuts_a_tool_call_from_its_output_is_handled_as_before(log):
    def session():
        call = {"type": "function_call", "call_id": "1", "name": "tool", "arguments": "{}"}
        output = {"type": "function_call_output", "call_id": "1", "output": "orphan"}
        asyncio.run((made := agents.SQLiteSession("chat", session_settings={"limit": 1})).add_items([call, output]))
        return made

    assert talk(adapter.wrap(session(), log), "a") == talk(session(), "a") == [[said("a")]]


@pytest.mark.parametrize("outside", [False, True])
def test_compaction_through_a_private_method_is_recorded(log, outside):
    inner, plain = agents.SQLiteSession("chat"), agents.SQLiteSession("chat")
    session = adapter.wrap(compacting(inner), log) if outside else compacting(adapter.wrap(inner, log))
    assert talk(session, "a", "b", "c") == talk(compacting(plain), "a", "b", "c")
    assert items_in(log) == asyncio.run(plain.get_items())
    assert [version.value for version in log.history("sessions/chat/000000")] == [said("a"), SUMMARY]


def test_beneath_encryption_the_log_holds_only_ciphertext(log):
    inner = agents.SQLiteSession("chat")
    session = extensions.EncryptedSession("chat", adapter.wrap(inner, log), encryption_key="a key for this test")
    talk(session, "private words")
    assert asyncio.run(session.pop_item())["role"] == "assistant"
    assert items_in(log) == asyncio.run(inner.get_items()) != []
    assert "private words" not in repr(items_in(log))


def test_a_sessions_own_methods_are_recorded(log):
    session = adapter.wrap(extensions.AdvancedSQLiteSession(session_id="chat", create_tables=True), log)
    talk(session, "a", "b")
    asyncio.run(session.create_branch_from_turn(2))
    assert items_in(log) == asyncio.run(session.get_items())
    assert len(items_in(log)) == 2
    assert isinstance(session, extensions.AdvancedSQLiteSession)


def test_a_session_that_asks_for_the_runs_context_gets_it(log):
    class InContext:
        session_id = "chat"

        async def get_items(self, limit=None, *, wrapper=None):
            return list(wrapper.context)

        async def add_items(self, items, *, wrapper=None):
            wrapper.context += items

        pop_item = clear_session = get_items

    context = agents.RunContextWrapper([said("old")])
    session = adapter.wrap(InContext(), log)
    assert asyncio.run(session.get_items(wrapper=context)) == [said("old")]
    asyncio.run(session.add_items([said("new")], wrapper=context))
    assert items_in(log) == context.context == [said("old"), said("new")]


def test_the_activity_is_the_trace_where_there_is_one_and_sessions_stay_apart(log):
    async def main():
        tracing.Scope.set_current_trace(SimpleNamespace(trace_id="trace_1"))
        await asyncio.gather(
            *(adapter.wrap(agents.SQLiteSession(id_), log).add_items([said(id_)]) for id_ in ("a", "a/000000"))
        )

    asyncio.run(main())
    assert [(m.key, m.versions[0].activity) for m in log.ls()] == [
        ("sessions/a%2F000000/000000", "trace_1"),
        ("sessions/a/000000", "trace_1"),
    ]


def test_a_rollback_that_would_leave_a_gap_changes_nothing(log):
    session = adapter.wrap(agents.SQLiteSession("chat"), log)
    asyncio.run(session.add_items([said("a"), said("b")]))
    log.retract(log.get("sessions/chat/000000"))
    with pytest.raises(tlog.BadInput, match="gap"):
        asyncio.run(session.rollback("now"))
    assert asyncio.run(session.get_items()) == [said("a"), said("b")]
