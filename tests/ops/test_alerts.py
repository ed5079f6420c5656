"""Each alert, on made-up series that promtool plays. test_dashboards.py checks their names on a real pool."""

import subprocess

import yaml

from tests.ops.stack import OPS, RULES, rules
from tests.support.servers import need_program

MINUTES = 20


def steady(value):
    return f"{value}+0x{MINUTES}"


def rising(each_minute):
    return f"0+{each_minute}x{MINUTES}"


def once(count=1):
    return f"0+0x{MINUTES - 4} {count}+0x3"


A = 'agent="a"'
FAILED = f'runs_total{{{A},status="failed",failure_kind="provider"}}'
CRASH_LOOP = f'runs_total{{{A},status="failed",failure_kind="crash_loop"}}'
CANARY_FAILED = f'version_runs_total{{{A},version="v2",status="failed"}}'
MODEL_FAILED = f'model_failures_total{{{A},failure_kind="provider_rate_limited"}}'
TOOL_ERROR, TOOL_UNKNOWN, TOOL_OK = (
    f'tool_calls_total{{{A},tool="t",outcome="{outcome}"}}' for outcome in ("error", "unknown", "ok")
)
TIMERS = 'timer_lateness_seconds_count{kind="sleep"}'
TIMERS_IN_TIME = 'timer_lateness_seconds_bucket{kind="sleep",le="60.0"}'
TICKS_MISSED = 'schedule_ticks_total{schedule="s",outcome="missed"}'
UP = 'up{job="wakeline-workers"}'
HEALTHY = {
    UP: steady(1),
    "redis_up{}": steady(1),
    f"backlog_sessions{{{A}}}": steady(5),
    f"backlog_age_seconds{{{A}}}": steady(2),
    f"stranded_sessions{{{A}}}": steady(0),
    f"workers{{{A}}}": steady(2),
    "sessions_held{}": steady(30),
    "prompts_unread{}": steady(3),
    "prompts_unread_age_seconds{}": steady(0.1),
    "dead_entries_waiting{}": steady(0),
    f'runs_total{{{A},status="succeeded"}}': rising(100),
    FAILED: rising(2),
    CRASH_LOOP: steady(0),
    f'version_runs_total{{{A},version="v2",status="succeeded"}}': rising(5),
    CANARY_FAILED: steady(0),
    f"model_seconds_count{{{A}}}": rising(300),
    MODEL_FAILED: rising(10),
    'deferred_calls{account="p"}': once(40),
    TOOL_OK: rising(100),
    TOOL_ERROR: rising(20),
    TOOL_UNKNOWN: steady(0),
    "takeovers_total{}": once(64),
    "leases_lost_total{}": steady(0),
    "stuck_threads{}": once(),
    'http_requests_total{status="200"}': rising(100),
    'http_requests_total{status="404"}': rising(50),
    'http_requests_total{status="503"}': rising(1),
    "archive_away{}": once(),
    "redis_memory_used_bytes{}": steady(500),
    "redis_memory_limit_bytes{}": steady(1000),
    'commit_seconds_bucket{le="0.01"}': rising(990),
    'commit_seconds_bucket{le="1"}': rising(1000),
    'commit_seconds_bucket{le="+Inf"}': rising(1000),
    'projector_lag_seconds{view="sessions"}': steady(1),
    "results_fill_ratio{}": steady(0.3),
    "timers_overdue{}": once(2),
    TIMERS: rising(10),
    TIMERS_IN_TIME: rising(10),
    'schedule_ticks_total{schedule="s",outcome="skipped"}': rising(1),
    TICKS_MISSED: steady(0),
    'webhook_oldest_age_seconds{webhook="w"}': steady(30),
}
FAULTS = {
    "WakelineNoWorker": {f"workers{{{A}}}": steady(0), f"backlog_age_seconds{{{A}}}": rising(60)},
    "WakelineBacklogOld": {f"backlog_age_seconds{{{A}}}": steady(90)},
    "WakelineSessionsStranded": {
        f"stranded_sessions{{{A}}}": steady(1),
        f"backlog_age_seconds{{{A}}}": steady(900),
    },
    "WakelinePromptsUnread": {"prompts_unread_age_seconds{}": rising(60)},
    "WakelineDeadEntries": {"dead_entries_waiting{}": once()},
    "WakelineTimersLate": {TIMERS_IN_TIME: rising(9)},
    "WakelineTimersOverdue": {"timers_overdue{}": steady(1)},
    "WakelineTicksMissed": {TICKS_MISSED: once()},
    "WakelineWebhookFailing": {'webhook_oldest_age_seconds{webhook="w"}': rising(60)},
    "WakelineRunsFailing": {FAILED: rising(20)},
    "WakelineVersionFailing": {CANARY_FAILED: rising(2)},
    "WakelineCrashLoop": {CRASH_LOOP: once()},
    "WakelineModelFailing": {MODEL_FAILED: rising(100)},
    "WakelineRateLimited": {'deferred_calls{account="p"}': steady(40)},
    "WakelineToolFailing": {TOOL_ERROR: rising(200)},
    "WakelineToolOutcomeUnknown": {TOOL_UNKNOWN: once()},
    "WakelineTakeovers": {"takeovers_total{}": "0+0x8 9+0x3 18+0x3 27+0x3"},
    "WakelineLeasesLost": {"leases_lost_total{}": once()},
    "WakelineThreadsStuck": {"stuck_threads{}": steady(1)},
    "WakelineGatewayErrors": {'http_requests_total{status="503"}': rising(30)},
    "WakelineTargetDown": {UP: steady(0)},
    "WakelineMetricsMissing": {"redis_up{}": "1 stale"},
    "WakelineRedisAway": {"redis_up{}": steady(0)},
    "WakelineArchiveAway": {"archive_away{}": steady(1)},
    "WakelineRedisMemory": {"redis_memory_used_bytes{}": steady(820)},
    "WakelineRedisReserve": {"redis_memory_used_bytes{}": f"500+0x{MINUTES - 1} 900"},
    "WakelineCommitsSlow": {'commit_seconds_bucket{le="0.01"}': rising(500)},
    "WakelineProjectorLag": {'projector_lag_seconds{view="sessions"}': rising(60)},
    "WakelineResultsFilling": {"results_fill_ratio{}": steady(0.85)},
}
SCALED_TO_ZERO = {"sessions_held{}": "stale", f"workers{{{A}}}": steady(0)}
HARMLESS = {
    "a busy pool": {},
    "no memory limit": {"redis_memory_limit_bytes{}": steady(0)},
    "an idle pool with no worker": SCALED_TO_ZERO | {f"backlog_sessions{{{A}}}": steady(0)},
    "one failure in a quiet hour": {
        f'runs_total{{{A},status="succeeded"}}': steady(0),
        FAILED: "0+0x12 1+0x7",
    },
}


def case(name, changes, query, expected):
    """Two processes report the same. `expected` has the query's values at the end, by their labels."""
    series = [
        {
            "series": ("" if each == UP else "wakeline_")
            + each.replace("{", f'{{namespace="n",instance="{instance}",'),
            "values": values,
        }
        for each, values in (HEALTHY | changes).items()
        for instance in "12"
    ]
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    check = {"expr": query, "eval_time": f"{MINUTES}m", "exp_samples": samples}
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [check]}


def promtool(*arguments):
    done = subprocess.run([need_program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def play(folder, cases, rules_file=RULES):
    (folder / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(rules_file)], "tests": cases}))
    promtool("test", "rules", folder / "cases.yml")


def test_the_files_are_valid_and_each_alert_says_what_to_do():
    promtool("check", "config", "--syntax-only", OPS / "prometheus/prometheus.yml")
    promtool("check", "rules", "--lint-fatal", RULES)
    alerts = {rule["alert"]: rule for rule in rules() if "alert" in rule}
    assert alerts.keys() == FAULTS.keys()
    assert all(sorted(rule["annotations"]) == ["action", "summary"] for rule in alerts.values())


def test_each_alert_fires_alone_on_its_fault_and_none_on_a_healthy_pool(tmp_path):
    firing = 'group by (alertname) (ALERTS{alertstate="firing"})'
    faults = [case(name, changes, firing, {f'{{alertname="{name}"}}': 1}) for name, changes in FAULTS.items()]

    play(tmp_path, faults + [case(name, changes, firing, {}) for name, changes in HARMLESS.items()])


def test_what_a_worker_counted_before_its_first_scrape_fires_an_alert(tmp_path):
    firing, at_start = (
        'group by (alertname) (ALERTS{alertstate="firing"})',
        f"_x{MINUTES - 3} {{}}+0x3".format,
    )
    changes = {TICKS_MISSED: at_start(3), TIMERS: at_start(2), TIMERS_IN_TIME: at_start(0)}
    expected = {f'{{alertname="Wakeline{name}"}}': 1 for name in ("TicksMissed", "TimersLate")}

    play(tmp_path, [case("after downtime", changes, firing, expected)])


def test_the_slots_wanted_count_the_backlog_once_and_need_no_worker(tmp_path):
    wanted = "sum(namespace:wakeline_slots_wanted:sum)"

    play(
        tmp_path,
        [
            case("busy", {}, wanted, {"{}": 5 + 3 + 2 + 2 * 30}),
            case("zero", SCALED_TO_ZERO, wanted, {"{}": 5 + 3 + 2}),
        ],
    )
