"""Run long conversations on two processes, beside DBOS and LangGraph, and through HTTP to a mock provider.

Each turn is a run of workload W in a session that goes on, so the model is given the whole history. It
checks the history's length and one message at each call, and every message at a session's last call. 64
sessions go at once. `python -m ops.benchmarks --help` describes W, the servers and their fsync at every
step.

Every contender has two serving processes and a new server. A third process plays the load balancer: it
hands each turn to the less busy of the two, over a socket. No process is tied to a core.

- wakeline: each process has a Client and a Worker, as in W. A turn goes through Redis to either worker,
  and the worker that has the session's state cached gets a head start.
- dbos-sync: each turn is a workflow that is called directly, on one of 32 threads a process. The history
  is a table of the application's, as in DBOS's chatbot example. In DBOS's favour, it is read once a turn
  without being recorded as a step's output, and one plain step appends the turn.
- langgraph: each session is a thread of W's graph and checkpointer. Its DeltaChannel has the default
  snapshot frequency, which costs less than more frequent snapshots or the plain channel.
- wakeline-chat, wakeline-messages and wakeline-responses: Wakeline with its real adapter for Chat
  Completions, Messages or Responses. The tests' mock provider, in a further process on loopback, checks
  each request and streams its reply a word at a time, with no pause and no TLS. Its CPU is given apart.
  It shares the cores, so compare these columns by their CPU. The other contenders build no request.

A trial warms up with five turns of other sessions. Then it takes all sessions through the first fifth of
their turns, the middle, and the last fifth, and waits for Wakeline's projector after each stage. Turns a
second counts the time of the stages, plus the Python CPU of those waits. CPU is user plus system time, of
the three Python processes and the server, with their children. Stored bytes are those of W. Wakeline's
checkpoints expire, so a second row includes them.

A trial fails unless every turn gave its answer, and every step ran once and can be read back from the
server.

`--turns 1 --sessions 3000` gives workload W itself, on two processes and through HTTP.
"""

import argparse

from ops.benchmarks import part, report, rounds
from ops.benchmarks.contenders import CONVERSATION_CONTENDERS
from ops.benchmarks.conversations import trial
from ops.benchmarks.disk import folder_on_disk
from ops.benchmarks.servers.process import Running
from ops.benchmarks.workload import AT_ONCE, PROCESSES

_USUAL = ("wakeline", "wakeline-chat", "dbos-sync", "langgraph")
_SPARE_SECONDS, _MOST_SECONDS_A_TURN = 120, 0.5
_COMPARED = {"runs_per_second": "Turns a second", "cpu_ms": "CPU ms a turn", "stored_kb": "kB stored a turn"}


def main() -> None:
    options = _options()
    sessions, turns = options.sessions, options.turns
    contenders = {name: CONVERSATION_CONTENDERS[name] for name in options.contenders}
    limit_seconds = _SPARE_SECONDS + _MOST_SECONDS_A_TURN * sessions * turns

    def measure(name: str, server: Running) -> trial.Figures:
        plan = trial.Plan(name, server, sessions, turns)
        return rounds.in_new_process(trial.__name__, plan, trial.Figures, limit_seconds)

    results, setting = rounds.turn_about(contenders, options.rounds, folder_on_disk(options.folder), measure)
    at_once = f"{min(sessions, AT_ONCE)} at once on {PROCESSES} processes"
    print(f"\n{sessions:,} sessions, {at_once}; turns: {turns:,}; rounds: {options.rounds}")
    ratios = report.ratios(results, _COMPARED, CONVERSATION_CONTENDERS)
    print(*setting, "", report.table(results, _measures(turns)), "", *ratios, sep="\n")


def _measures(turns: int) -> dict[str, str]:
    window = trial.window_of(turns)
    by_turn = {
        "early_cpu_ms": f"CPU ms a turn, in the first {window}",
        "late_cpu_ms": f"CPU ms a turn, in the last {window}",
        "late_over_early": "Late over early",
        "moved_percent": "% of turns that changed process",
    }
    return {
        "runs_per_second": "Turns a second",
        "cpu_ms": "CPU ms a turn",
        "python_cpu_ms": "- in Python",
        "server_cpu_ms": "- in the server",
        "provider_cpu_ms": "The mock provider's, apart",
        **(by_turn if turns > 1 else {}),
        "stored_kb": "kB stored a turn",
        "with_expiring_kb": "- with the keys that expire",
    }


def _options() -> argparse.Namespace:
    parser = part.parser("conversations", __doc__)
    parser.add_argument(
        "--contenders",
        nargs="+",
        choices=CONVERSATION_CONTENDERS,
        default=_USUAL,
        help=f"({' '.join(_USUAL)})",
    )
    parser.add_argument("--rounds", type=part.count, default=3, help="trials of each contender (%(default)s)")
    parser.add_argument("--sessions", type=part.count, default=AT_ONCE, help="in a trial (%(default)s)")
    parser.add_argument("--turns", type=part.count, default=50, help="of each session (%(default)s)")
    return parser.parse_args()


if __name__ == "__main__":
    part.run(main)
