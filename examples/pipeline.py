"""Reviews a contract: typed extraction, each clause by itself, a checker loop, a sign-off, and one report."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wakeline import Agent, Flow, ToolContext, tool, workflow
from wakeline.testing import FunctionModel

REPORTS = Path("reports")


@dataclass
class Contract:
    clauses: list[str]


@dataclass
class Rating:
    risk: Literal["low", "high"]


@dataclass
class Check:
    missing: list[str]


def play_extractor(request):
    return json.dumps({"clauses": request.messages[-1].text.splitlines()})


def play_rater(request):
    return json.dumps({"risk": "high" if "unlimited" in request.messages[-1].text else "low"})


def play_writer(request):
    task = json.loads(request.messages[-1].text)  # Its first draft has only the first risk.
    return " ".join(task["risks"] if task["missing"] else task["risks"][:1]) or "No risks."


def play_checker(request):
    task = json.loads(request.messages[-1].text)
    return json.dumps({"missing": [risk for risk in task["risks"] if risk not in task["summary"]]})


MODEL = os.environ.get("MODEL")

extractor = Agent(
    "extractor",
    model=MODEL or FunctionModel(play_extractor),
    instructions="List the clauses of this contract, word for word.",
    output=Contract,
)
rater = Agent(
    "rater",
    model=MODEL or FunctionModel(play_rater),
    instructions="Rate this clause's risk for the buyer.",
    output=Rating,
)
writer = Agent(
    "writer",
    model=MODEL or FunctionModel(play_writer),
    instructions="Sum up these risks. Add those that your last summary was missing.",
)
checker = Agent(
    "checker",
    model=MODEL or FunctionModel(play_checker),
    instructions="List the risks that the summary leaves out.",
    output=Check,
)


def find_report(ctx: ToolContext) -> Path | None:
    """After a crash inside `publish`, says whether the report is out."""
    report = REPORTS / f"{ctx.idempotency_key}.txt"
    return report if report.exists() else None


@tool(reconcile=find_report)
def publish(ctx: ToolContext, summary: str) -> Path:
    REPORTS.mkdir(exist_ok=True)
    draft = REPORTS / f"{ctx.idempotency_key}.part"
    draft.write_text(summary)
    return draft.rename(draft.with_suffix(".txt"))


@workflow
async def review(flow: Flow, text: str) -> str:
    contract = await flow.run(extractor, text)
    ratings = await flow.map(lambda clause: flow.run(rater, clause), contract.clauses, limit=10)
    risks = [clause for clause, each in zip(contract.clauses, ratings, strict=True) if each.risk == "high"]

    summary, missing = "", list[str]()
    for _ in range(3):
        summary = await flow.run(writer, {"risks": risks, "summary": summary, "missing": missing})
        missing = (await flow.run(checker, {"risks": risks, "summary": summary})).missing
        if not missing:
            break

    if not await flow.approval("Publish this review?", {"summary": summary, "missing": missing}):
        return "Not published."
    report = await flow.call(publish, summary=summary)
    return f"{len(risks)} of {len(ratings)} clauses are risky. See {report}."
