"""A worker's Prometheus metrics. Their names are public, and `make docs` lists them with their help texts."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge

from wakeline.workers.metrics.histogram import Histogram
from wakeline.workers.metrics.pool_gauges import PoolGauges

_CALL_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_WAIT_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 5, 15, 60, 300, 900, 3600)
_COMMIT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"wakeline_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"wakeline_{name}", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            registry.register(durations := Histogram(f"wakeline_{name}_seconds", meaning, labels, buckets))
            return durations

        self.runs = counter(
            "runs",
            "Runs that ended, as `succeeded`, `failed` or `cancelled`.",
            "agent",
            "status",
            "failure_kind",
        )
        self.version_runs = counter(
            "version_runs",
            "Runs that ended, by the version that each ended on. A run that got no version is left out.",
            "agent",
            "version",
            "status",
        )
        self.wait_seconds = seconds(
            "prompt_wait",
            "Time from a prompt's acceptance until its run starts, or it joins one. It includes the wait "
            "behind the session's earlier runs, but not the time unread in the prompts stream.",
            _WAIT_BUCKETS,
            "agent",
        )
        self.first_token_seconds = seconds(
            "first_token",
            "Time from a model call's start to its first text or thinking, if it streams any.",
            _CALL_BUCKETS,
            "agent",
        )
        self.model_seconds = seconds(
            "model", "Time of one attempt at a model call, in a branch too.", _CALL_BUCKETS, "agent"
        )
        self.model_calls = counter(
            "model_calls",
            "Model calls that ended as `reply` or `failure`, by the model that was asked.",
            "agent",
            "model",
            "outcome",
        )
        self.model_failures = counter("model_failures", "Model calls with no reply.", "agent", "failure_kind")
        self.deferrals = counter("deferrals", "Model calls queued by a rate limit.", "agent", "reason")
        self.tokens = counter(
            "tokens",
            "Tokens, as `input`, `output`, `cached` or `cache_write`. `input` includes the last two.",
            "agent",
            "kind",
        )
        self.cost = counter("cost_usd", "Cost of the model calls whose price is known.", "agent")
        self.compactions = counter(
            "compactions",
            "Summaries made at the `threshold`, or because the `provider` refused a request.",
            "agent",
            "cause",
        )
        self.tool_seconds = seconds("tool", "Time of a tool call.", _CALL_BUCKETS, "agent", "tool")
        self.tool_calls = counter(
            "tool_calls",
            "Tool calls that ended, as `ok`, `error`, `unknown` or `blocked`.",
            "agent",
            "tool",
            "outcome",
        )
        self.branches = counter("branches", "Branches that ended.", "agent", "optimization", "status")
        self.branch_tokens = counter(
            "branch_tokens", "Tokens of branches that ended.", "agent", "optimization", "status"
        )
        self.saved_seconds = counter("speculation_saved_seconds", "Waiting that speculation spared.", "agent")
        self.wasted_tokens = counter(
            "speculation_wasted_tokens", "Tokens of losers that serial routing would not have run.", "agent"
        )
        self.commit_seconds = seconds("commit", "Time to store one step.", _COMMIT_BUCKETS).labels()
        self.slots_given_up = counter(
            "slots_given_up", "Times that a session with queued prompts gave its slot to another."
        )
        self.takeovers = counter("takeovers", "Sessions taken over after a lease ran out.")
        self.leases_lost = counter("leases_lost", "Sessions dropped because another worker had the lease.")
        self.fenced_writes = counter("fenced_writes", "Commits refused because the lease was lost.")
        self.dead_entries = counter("dead_entries", "Entries moved to the dead stream.")
        self.sessions_expired = counter(
            "sessions_expired", "Sessions deleted by retention, not counting their children.", "agent"
        )
        self.sessions_archived = counter(
            "sessions_archived", "Sessions that workers moved to the archive, with their children."
        )
        self.archive_away = gauge("archive_away", "1 while this worker cannot use the archive.")
        self.timer_lateness_seconds = seconds(
            "timer_lateness",
            "How late a timer fired: a delayed `prompt`, a `sleep`, the time-out of a wait for a `signal`, "
            "or a schedule's `tick`.",
            _WAIT_BUCKETS,
            "kind",
        )
        for kind in ("prompt", "sleep", "signal", "tick"):
            self.timer_lateness_seconds.labels(kind)
        self.ticks = counter(
            "schedule_ticks",
            "Ticks of schedules: `fired`, `missed`, `skipped` or `refused`. Schedules that were added at "
            "run time share the name `(run-time)`.",
            "schedule",
            "outcome",
        )
        self.webhook_posts = counter(
            "webhook_posts",
            "Attempts to post a result: `delivered`, `failed`, or `dead` for a result's last.",
            "webhook",
            "outcome",
        )
        self.sessions_held = gauge("sessions_held", "Sessions that this worker is advancing.")
        self.slots = gauge("slots", "Sessions that this worker can advance at once.")
        self.stuck_threads = gauge(
            "stuck_threads", "Plain tools that still run after their time-out or cancel."
        )
        self.pool = PoolGauges()
        registry.register(self.pool)
