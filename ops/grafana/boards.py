"""What the dashboards show."""

from ops.grafana.model import Board, Chart, Stat
from ops.grafana.queries import in_range, of_agent, pooled, quantile, rate, spread, total, worst

_FAILED, _COMMITTED = 'status="failed"', 'status="committed"'
_BY_VERSION = "agent, version"
_SPECULATIVE = 'optimization!~"serial|shadow|requested"'

_NOW = [
    Stat("Backlog", "short", "Sessions that wait for a worker.", pooled(of_agent("backlog_sessions"))),
    Stat("Oldest wait", "s", "In the backlog.", worst(of_agent("backlog_age_seconds")), red_from=60),
    Stat(
        "Slots in use",
        "percentunit",
        "Of all workers, whatever their agents.",
        f"{total('sessions_held')} / {total('slots')}",
        red_from=0.9,
    ),
    Stat("Approvals", "short", "Sessions that wait for a person.", pooled("approvals_waiting")),
    Stat(
        "Stranded",
        "short",
        "Sessions that need a version that no worker serves. `wakeline agents` names them.",
        pooled(of_agent("stranded_sessions")),
        red_from=1,
    ),
    Stat("Dead entries", "short", "`wakeline dead` shows why.", pooled("dead_entries_waiting"), red_from=1),
]
_WAITING = [
    Chart(
        "Backlog",
        "short",
        "Sessions that wait for a worker, and entries of the prompts stream that none has read.",
        {"{{agent}}": pooled(of_agent("backlog_sessions"), "agent"), "unread": pooled("prompts_unread")},
    ),
    Chart(
        "Oldest wait",
        "s",
        "In the backlog, and in the prompts stream.",
        {
            "{{agent}}": worst(of_agent("backlog_age_seconds"), "agent"),
            "unread": worst("prompts_unread_age_seconds"),
        },
    ),
    Chart(
        "From acceptance to start",
        "s",
        "It includes the wait behind the session's earlier runs.",
        spread(of_agent("prompt_wait_seconds_bucket"), "agent"),
    ),
]
_RUNS = [
    Chart("Runs", "ops", "By outcome.", {"{{status}}": rate(of_agent("runs_total"), "status")}),
    Chart(
        "Failures",
        "ops",
        "Failed runs, by kind.",
        {"{{agent}} {{failure_kind}}": rate(of_agent("runs_total", _FAILED), "agent, failure_kind")},
        is_sparse=True,
    ),
    Chart(
        "Dead entries",
        "ops",
        "Refused entries of the prompts stream, and results that a webhook gave up.",
        {"entries": rate("dead_entries_total")},
    ),
]
_TIME = [
    Chart(
        "Timer lateness",
        "s",
        "From the time of a delayed prompt, a sleep, a signal's time-out or a tick, until it fires.",
        {"{{kind}} p99": quantile(0.99, "timer_lateness_seconds_bucket", "kind")},
    ),
    Chart(
        "Overdue timers",
        "short",
        "Schedules, and sessions with a delayed prompt. A sleep that is over is in the backlog.",
        {"overdue": pooled("timers_overdue")},
    ),
    Chart(
        "Ticks",
        "ops",
        "A tick is missed while no worker is up, and skipped while the last one's run is open.",
        {"{{schedule}} {{outcome}}": rate("schedule_ticks_total", "schedule, outcome")},
        is_sparse=True,
    ),
    Chart(
        "Webhook posts",
        "ops",
        "Attempts. `dead` is a result's last, after a day of failures.",
        {"{{webhook}} {{outcome}}": rate("webhook_posts_total", "webhook, outcome")},
        is_sparse=True,
    ),
    Chart(
        "Oldest undelivered result",
        "s",
        "For each webhook.",
        {"{{webhook}}": worst("webhook_oldest_age_seconds", "webhook")},
    ),
]
_VERSIONS = [
    Chart(
        "Runs by version",
        "ops",
        "Runs that ended. `wakeline rollout` chooses the version of new ones.",
        {"{{agent}} {{version}}": rate(of_agent("version_runs_total"), _BY_VERSION)},
    ),
    Chart(
        "Failures by version",
        "percentunit",
        "The share of each version's runs that failed.",
        {
            "{{agent}} {{version}}": f"{rate(of_agent('version_runs_total', _FAILED), _BY_VERSION)}"
            f" / {rate(of_agent('version_runs_total'), _BY_VERSION)}"
        },
    ),
]
_WORKERS = [
    Chart(
        "Workers",
        "short",
        "Processes that take each agent's work.",
        {"{{agent}}": pooled(of_agent("workers"), "agent")},
    ),
    Chart(
        "Slots",
        "short",
        "A stuck thread is a plain tool that still runs after its time-out or cancel.",
        {
            "capacity": total("slots"),
            "in use": total("sessions_held"),
            "stuck threads": total("stuck_threads"),
        },
    ),
    Chart(
        "Takeovers and fenced writes",
        "ops",
        "Takeovers alone mean that workers die. With lost leases, they freeze or lose Redis.",
        {
            "takeovers": rate("takeovers_total"),
            "leases lost": rate("leases_lost_total"),
            "fenced writes": rate("fenced_writes_total"),
        },
    ),
]
_REDIS = [
    Chart(
        "Memory",
        "bytes",
        "Of the fullest master. From 90% of the limit, new prompts are held back. A limit of 0 is none.",
        {"used": worst("redis_memory_used_bytes"), "limit": worst("redis_memory_limit_bytes")},
    ),
    Chart("Commit time", "s", "To store one step, as the worker sees it.", spread("commit_seconds_bucket")),
    Chart(
        "Projector lag",
        "s",
        "Projectors look once a second, so a busy pool shows up to that.",
        {"{{view}}": worst("projector_lag_seconds", "view")},
    ),
    Chart(
        "Results stream",
        "percentunit",
        "The fullest, as a share of its cap. At the cap, unread results are dropped.",
        {"fill": worst("results_fill_ratio")},
    ),
    Chart(
        "Retention", "ops", "Sessions deleted by age.", {"deleted": rate(of_agent("sessions_expired_total"))}
    ),
    Chart(
        "Unfinished deletes",
        "short",
        "Workers finish what a caller has left, within seconds.",
        {"sessions": pooled("deletes_unfinished")},
    ),
]
_ARCHIVE = [
    Chart("Archiving", "ops", "Sessions moved out of Redis.", {"archived": rate("sessions_archived_total")}),
    Chart(
        "Archive away",
        "short",
        "Workers that cannot use the archive. Live sessions go on, and archived ones wait.",
        {"workers": total("archive_away")},
    ),
]
_GATEWAY = [
    Chart(
        "Requests",
        "reqps",
        "By status.",
        {"{{status}}": rate("http_requests_total", "status")},
        is_sparse=True,
    ),
    Chart(
        "Time to answer",
        "s",
        "Until the answer begins. The route that waits for a result is left out.",
        spread('http_seconds_bucket{route!="run"}'),
    ),
    Chart("Viewers", "short", "Open event streams.", {"viewers": total("http_viewers")}),
]

_MODELS = [
    Chart(
        "Time to first token",
        "s",
        "Of the calls that stream text or thinking.",
        spread(of_agent("first_token_seconds_bucket"), "agent"),
    ),
    Chart("Model call time", "s", "Of one attempt.", spread(of_agent("model_seconds_bucket"), "agent")),
    Chart(
        "Model calls",
        "ops",
        "Attempts, those of routers and drafts too.",
        {"{{agent}}": rate(of_agent("model_seconds_count"), "agent")},
        is_sparse=True,
    ),
    Chart(
        "Calls by model",
        "ops",
        "Which models answer. A fallback's line rises while the model before it fails.",
        {"{{model}} {{outcome}}": rate(of_agent("model_calls_total"), "model, outcome")},
        is_sparse=True,
    ),
    Chart(
        "Model failures",
        "ops",
        "Attempts with no reply. Some kinds are retried, so the run may still succeed.",
        {"{{agent}} {{failure_kind}}": rate(of_agent("model_failures_total"), "agent, failure_kind")},
        is_sparse=True,
    ),
    Chart(
        "Queued for a provider",
        "short",
        "Calls that a rate limit or a 429 holds up, of all agents. They hold no slot.",
        {"{{account}}": worst("deferred_calls", "account")},
    ),
    Chart(
        "Calls queued",
        "ops",
        "By the limit that they met. `provider` is the pause after a 429.",
        {"{{agent}} {{reason}}": rate(of_agent("deferrals_total"), "agent, reason")},
        is_sparse=True,
    ),
]
_INPUT, _CACHED = (of_agent("tokens_total", f'kind="{kind}"') for kind in ("input", "cached"))
_TOKENS = [
    Chart(
        "Tokens a second",
        "short",
        "`input` includes `cached` and `cache_write`.",
        {"{{agent}} {{kind}}": rate(of_agent("tokens_total"), "agent, kind")},
        is_sparse=True,
    ),
    Chart(
        "Input read from the cache",
        "percentunit",
        "The provider's prompt cache.",
        {"{{agent}}": f"{rate(_CACHED, 'agent')} / {rate(_INPUT, 'agent')}"},
    ),
]
_TOOLS = [
    Chart(
        "Tool calls",
        "ops",
        "`(unknown)` is a client's tool, or a name that the model made up.",
        {"{{tool}}": rate(of_agent("tool_calls_total"), "tool")},
        is_sparse=True,
    ),
    Chart(
        "Tool time",
        "s",
        "The 95th percentile.",
        {"{{tool}}": quantile(0.95, of_agent("tool_seconds_bucket"), "tool")},
    ),
    *(
        Chart(
            title,
            "ops",
            meaning,
            {"{{tool}}": rate(of_agent("tool_calls_total", f'outcome="{outcome}"'), "tool")},
            is_sparse=True,
        )
        for title, outcome, meaning in (
            ("Errors", "error", "The model was told, and may try again."),
            ("Blocks", "blocked", "A hook kept the call from running."),
            ("Unknown outcomes", "unknown", "The call may or may not have taken effect."),
        )
    ),
]
_COST, _ENDED = of_agent("cost_usd_total"), of_agent("runs_total")
_USAGE = [
    Chart(
        "Cost an hour",
        "currencyUSD",
        "Of the models whose price is known. `wakeline usage` has it by model and day.",
        {"{{agent}}": f"3600 * {rate(_COST, 'agent')}"},
    ),
    Chart(
        "Cost a run",
        "currencyUSD",
        "Without its children, which count for their own agents.",
        {"{{agent}}": f"{rate(_COST, 'agent')} / {rate(_ENDED, 'agent')}"},
    ),
    Chart(
        "Budgets met and summaries made",
        "ops",
        "Runs that failed as `budget`, and compactions by their cause.",
        {
            "{{agent}} budget": rate(of_agent("runs_total", 'failure_kind="budget"'), "agent"),
            "{{agent}} summary, {{cause}}": rate(of_agent("compactions_total"), "agent, cause"),
        },
        is_sparse=True,
    ),
]

_SAVED, _WASTED = of_agent("speculation_saved_seconds_total"), of_agent("speculation_wasted_tokens_total")
_SPENT = of_agent("tokens_total", 'kind=~"input|output"')
_BALANCE = [
    Stat("Waiting saved", "s", "That serial routing would have added, in the time shown.", in_range(_SAVED)),
    Stat("Tokens wasted", "short", "On branches that serial routing would not have run.", in_range(_WASTED)),
    Stat(
        "Share of all tokens", "percentunit", "That was wasted.", f"{in_range(_WASTED)} / {in_range(_SPENT)}"
    ),
    Stat(
        "Tokens for a second saved",
        "short",
        "Speculation pays if a second is worth more to you than these tokens.",
        f"{in_range(_WASTED)} / {in_range(_SAVED)}",
    ),
]
_GAINS = [
    Chart(
        "Waiting saved a run",
        "s",
        "Averaged over all of the agent's runs.",
        {"{{agent}}": f"{rate(_SAVED, 'agent')} / {rate(of_agent('runs_total'), 'agent')}"},
    ),
    Chart(
        "Tokens wasted a run",
        "short",
        "Averaged over all of the agent's runs.",
        {"{{agent}}": f"{rate(_WASTED, 'agent')} / {rate(of_agent('runs_total'), 'agent')}"},
    ),
]
_BRANCHES = [
    Chart(
        "Branches",
        "ops",
        "By their final status.",
        {"{{optimization}} {{status}}": rate(of_agent("branches_total"), "optimization, status")},
        is_sparse=True,
    ),
    Chart(
        "Speculative branches committed",
        "percentunit",
        "A router that finds no match is discarded too, though it was needed.",
        {
            "{{optimization}}": rate(of_agent("branches_total", _SPECULATIVE, _COMMITTED), "optimization")
            + f" / {rate(of_agent('branches_total', _SPECULATIVE), 'optimization')}"
        },
    ),
    Chart(
        "Branches' tokens a second",
        "short",
        "By their final status. Shadows and variants count too.",
        {"{{optimization}} {{status}}": rate(of_agent("branch_tokens_total"), "optimization, status")},
        is_sparse=True,
    ),
]

BOARDS = (
    Board(
        "pool",
        "pool",
        {
            "Now": _NOW,
            "Waiting": _WAITING,
            "Runs": _RUNS,
            "Versions": _VERSIONS,
            "Timers and webhooks": _TIME,
            "Workers": _WORKERS,
            "Redis": _REDIS,
            "Archive": _ARCHIVE,
            "Gateway": _GATEWAY,
        },
    ),
    Board(
        "models", "models and tools", {"Models": _MODELS, "Tokens": _TOKENS, "Usage": _USAGE, "Tools": _TOOLS}
    ),
    Board(
        "speculation", "speculation", {"Does it pay?": _BALANCE, "By agent": _GAINS, "Branches": _BRANCHES}
    ),
)
