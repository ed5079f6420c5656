"""A tool keeps its options however it is wrapped, bound or copied."""

import asyncio
import copy
import functools
import inspect
import logging
import types

import pytest
import tenacity
import wrapt

from tests.support.models import calling
from tests.support.waiting import logged, outcome
from wakeline import Agent, SetupError, Skill, State, Tool, ToolContext, ask_user, tool
from wakeline.testing import ScriptedModel, call

CTX = ToolContext(session="s", run="r", call="c")
OPTIONS = {"approval": True, "sequential": True, "timeout": 7, "name": "pay", "description": "Pays."}


def look_up(cents, currency):
    return "found", cents, currency


@tool(reconcile=look_up, **OPTIONS)
def refund(cents: int, currency: str = "EUR"):
    return cents, currency


def offered(*tools):
    (only,) = Agent("a", model=ScriptedModel([]), tools=tools)._tools.values()
    return only


def run(declared, **arguments):
    return declared._bind(CTX, declared._parse(arguments))()


def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return "traced", function(*args, **kwargs)

    return wrapper


@wrapt.decorator
def proxied(function, instance, args, kwargs):
    return "traced", function(*args, **kwargs)


class Traced:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, *args, **kwargs):
        return "traced", self.__wrapped__(*args, **kwargs)


@pytest.mark.parametrize(
    "wrap",
    [
        traced,
        proxied,
        Traced,
        lambda each: tool(traced(each)),
        lambda each: functools.partial(traced(each)),
        lambda each: traced(functools.partial(each)),
        lambda each: functools.cache(traced(each)),
        lambda each: tenacity.retry(traced(tool(each))),
        lambda each: staticmethod(traced(copy.copy(each))),
        lambda each: copy.deepcopy([tool(traced(each))])[0],
    ],
)
def test_the_options_hold_and_the_wrapper_runs(wrap):
    wrapped = offered(wrap(refund))

    assert wrapped._spec == refund._spec
    assert run(wrapped, cents=5) == ("traced", (5, "EUR"))
    assert wrapped._reconcile.bind(CTX, {"cents": 5})() == ("found", 5, "EUR")


def test_states_and_skills_keep_them_too():
    state = State("s", tools=[traced(refund)])
    skill = Skill("k", description="d", instructions="i", tools=[functools.partial(refund)])
    assert state._spec.tools == skill._spec.tools == (refund._spec,)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_retried_tool_waits_for_approval_and_is_then_retried(serve, client, is_async):
    tries = []

    def pay(cents: int):
        tries.append(cents)
        if len(tries) < 3:
            raise ConnectionError
        return "paid"

    async def pay_later(cents: int):
        return pay(cents)

    declared = tool(pay_later if is_async else pay, name="pay", approval=True)
    retried = tenacity.retry(stop=tenacity.stop_after_attempt(3))(declared)
    assert inspect.iscoroutinefunction(declared) == asyncio.iscoroutinefunction(retried) == is_async
    await serve(Agent("a", model=calling(call("pay", cents=5)), tools=[retried]))

    sent = await client.send("a", "go", session="s")
    (wait,) = (await sent.result(30)).waiting_for
    assert tries == []
    await client.approve("s", wait.call)

    assert ((await sent.result(30)).text, tries) == ("paid", [5, 5, 5])


@pytest.mark.parametrize(
    ("fixed", "sent"),
    [
        (functools.partial(refund, currency="NOK"), {"cents": 5}),
        (functools.update_wrapper(functools.partial(refund, currency="NOK"), refund), {"cents": 5}),
        (functools.partial(refund, 5), {"currency": "NOK"}),
        (functools.partial(traced(functools.partial(refund, 5)), "NOK"), {}),
        (types.MethodType(refund, 5), {"currency": "NOK"}),
    ],
)
def test_what_is_fixed_is_hidden_from_the_model_and_known_to_reconcile(fixed, sent):
    declared = offered(fixed)

    assert declared._spec.replace(parameters={}) == refund._spec.replace(parameters={})
    assert list(declared._spec.parameters["properties"]) == list(sent)
    assert run(declared, **sent) in [(5, "NOK"), ("traced", (5, "NOK"))]
    assert declared._reconcile.bind(CTX, sent)() == ("found", 5, "NOK")


class Shop:
    shared = refund

    def look_up(self, cents):
        return self, cents

    @tool(approval=True, reconcile=look_up)
    def pay(self, ctx: ToolContext, cents: int):
        return self, ctx, cents

    @traced
    @tool(approval=True)
    def wrapped(self, cents: int): ...

    @classmethod
    @tool(approval=True)
    def of_class(cls, cents: int): ...

    @staticmethod
    @tool(approval=True)
    def of_nothing(cents: int): ...

    def shortcut(self, cents: int):
        return self.pay(CTX, cents)


def test_a_tool_on_a_method_binds_like_the_method():
    shop = Shop()
    assert run(offered(shop.pay), cents=5) == shop.pay(CTX, 5) == (shop, CTX, 5)
    assert offered(shop.pay)._reconcile.bind(CTX, {"cents": 5})() == (shop, 5)
    assert shop.shared is refund
    for method in (shop.pay, shop.wrapped, Shop.of_class, shop.of_nothing):
        spec = offered(method)._spec
        assert spec.approval and list(spec.parameters["properties"]) == ["cents"]
    with pytest.raises(SetupError, match=r"instance\.method"):
        offered(Shop.pay)


def test_only_the_options_that_are_given_change():
    assert tool(refund, name="other")._spec == refund._spec.replace(name="other")
    assert tool(traced(refund), approval=False)._spec == refund._spec.replace(approval=False)
    read = tool(refund, effect="read")
    assert read._spec == refund._spec.replace(effect="read", reconciles=False)
    assert offered(traced(read))._spec.effect == "read"
    spec = tool(read, effect="write", timeout=120, sequential=False)._spec
    assert (spec.effect, spec.timeout_ms, spec.sequential, spec.approval) == ("write", 120_000, False, True)


def test_a_given_schema_is_kept_too():
    schema = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {}}, "required": ["a", "b"]}
    declared = Tool.from_schema(lambda **given: given, name="t", parameters=schema, approval=True)

    fixed = offered(functools.partial(traced(declared), b=2))

    assert fixed._spec.approval and fixed._spec.parameters["required"] == ["a"]
    assert run(fixed, a=1) == ("traced", {"a": 1, "b": 2})


def without_wraps(function):
    def wrapper(cents: int):
        return function(cents)

    return wrapper


def with_any_arguments(function):
    return lambda *args, **kwargs: function(*args, **kwargs)


class Holder:
    def __init__(self, function):
        self.function = function

    def __call__(self, cents: int):
        return self.function(cents)


def by_name(cents: int):
    return [refund(each) for each in (cents,)]


def by_default(cents: int, function=refund):
    return function(cents)


@functools.wraps(refund.function)
def as_its_function(*args, **kwargs):
    return refund(*args, **kwargs)


class Overriding(Shop):
    def pay(self, ctx: ToolContext, cents: int):
        return super().pay(ctx, cents)


class Redeclaring(Shop):
    @tool
    def pay(self, ctx: ToolContext, cents: int):
        return super().pay(ctx, cents)


@functools.wraps(tool(lambda cents: None, name="look", effect="read"))
def as_another_tool(cents):
    return refund(cents)


SHOP, TOOLS = Shop(), {"pay": refund}


@pytest.mark.parametrize(
    "declare",
    [
        lambda: without_wraps(refund),
        lambda: without_wraps(traced(refund)),
        lambda: tool(without_wraps(refund), name="pay"),
        lambda: tool(with_any_arguments(refund), name="t"),
        lambda: tool(lambda cents: refund(cents), name="t"),
        lambda: tool(lambda cents: SHOP.pay(CTX, cents), name="t"),
        lambda: Holder(refund),
        lambda: by_name,
        lambda: by_default,
        lambda: functools.partial(by_default, function=SHOP.pay),
        lambda: as_its_function,
        lambda: SHOP.shortcut,
        lambda: Overriding().pay,
        lambda: Redeclaring().pay,
        lambda: as_another_tool,
        lambda: tool(lambda cents: TOOLS["pay"](cents), name="t"),
    ],
)
def test_a_stand_in_that_would_lose_the_approval_is_refused(declare):
    with pytest.raises(SetupError, match=r"functools\.wraps"):
        offered(declare())


def test_a_new_tool_may_call_one_directly_and_is_warned_unless_it_says_so(caplog):
    assert run(offered(tool(by_name, approval=False)), cents=5) == [(5, "EUR")]
    assert not caplog.records

    assert not offered(tool(by_name))._spec.approval
    assert [(each.levelno, "`pay` directly" in each.message) for each in caplog.records] == [
        (logging.WARNING, True)
    ]


def test_another_librarys_tool_that_calls_one_directly_is_refused():
    from langchain_core.tools import StructuredTool

    with pytest.raises(SetupError, match="`pay` directly"):
        offered(StructuredTool.from_function(by_name, description="Pays."))


def test_other_things_of_a_tools_name_are_left_alone():
    class Remote:
        def __getattr__(self, name):
            raise AssertionError(f"asked for {name}")

    bank = Remote()

    def cancel(cents: int):
        return bank.refund(cents)

    assert offered(cancel)._spec.name == "cancel"


async def test_ask_user_can_be_renamed_but_not_wrapped(serve, client):
    with pytest.raises(SetupError, match="answered by a person"):
        offered(traced(ask_user))
    await serve(Agent("a", model=calling(call("ask", question="Why?")), tools=[tool(ask_user, name="ask")]))

    (wait,) = (await outcome(client, "a", "go", session="s")).waiting_for

    assert wait.kind == "question" and not await logged(client, "s", "tool_started")
