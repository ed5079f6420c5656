# Every worker and gateway reports the whole of a pool-wide gauge, so those are read with `max`.
groups:
  - name: wakeline-scaling
    rules:
      # The sessions that need a slot: those that wait, and those that have one. More workers would not help stranded ones.
      - record: namespace:wakeline_slots_wanted:sum
        expr: |
          sum by (namespace) (max by (namespace, agent) (wakeline_backlog_sessions - wakeline_stranded_sessions))
          + max by (namespace) (wakeline_prompts_unread + wakeline_timers_overdue or wakeline_prompts_unread)
          + (sum by (namespace) (wakeline_sessions_held) or 0 * max by (namespace) (wakeline_prompts_unread))

  - name: wakeline-waiting
    rules:
      - alert: WakelineNoWorker
        expr: |
          max by (namespace, agent) (wakeline_backlog_sessions) > 0
          and max by (namespace, agent) (wakeline_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sessions wait for {{ $labels.agent }}, which has no worker."
          action: Start a worker with this agent. If one keeps exiting, its last line of log says why.

      - alert: WakelineBacklogOld
        expr: |
          max by (namespace, agent) (wakeline_backlog_age_seconds) > 60
          unless max by (namespace, agent) (wakeline_workers) == 0
          unless max by (namespace, agent) (wakeline_stranded_sessions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work for {{ $labels.agent }} has waited {{ $value | humanizeDuration }}."
          action: Add workers, or raise their --concurrency. Check first whether a model or a tool has slowed down.

      - alert: WakelineSessionsStranded
        expr: max by (namespace, agent) (wakeline_stranded_sessions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} sessions need a version of {{ $labels.agent }} that no worker serves."
          action: Run `wakeline agents`. Start a worker with that version's code, end its rollout, or cancel the sessions.

      - alert: WakelinePromptsUnread
        expr: max by (namespace) (wakeline_prompts_unread_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An entry of the prompts stream has been unread for {{ $value | humanizeDuration }}."
          action: Start a worker. If some run, look in their logs for "Intake is held up".

      - alert: WakelineDeadEntries
        expr: max by (namespace) (wakeline_dead_entries_waiting) > 0
        labels: {severity: warning}
        annotations:
          summary: "The dead stream holds {{ $value }} entries."
          action: Run `wakeline dead`. For a webhook's, mend the receiver and run `wakeline resend`. For others, mend the publisher, send them again, and remove them with XDEL.

  - name: wakeline-time
    rules:
      # A count, since a pool may fire too few timers for a quantile.
      - record: instance:wakeline_timers_late:total
        expr: wakeline_timer_lateness_seconds_count - ignoring (le) wakeline_timer_lateness_seconds_bucket{le=~"60(.0)?"}

      - alert: WakelineTimersLate
        # After downtime a worker counts these before its first scrape, where increase() would not see them.
        expr: |
          sum by (namespace, kind) (
            increase(instance:wakeline_timers_late:total[15m]) > 0
            or (instance:wakeline_timers_late:total > 0 unless instance:wakeline_timers_late:total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "Timers of the kind {{ $labels.kind }} have fired over a minute late."
          action: Check that a worker is always up. A sleep also needs a free slot, so look at the backlog.

      - alert: WakelineTimersOverdue
        expr: max by (namespace) (wakeline_timers_overdue) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} schedules and delayed prompts are due, and no worker fires them."
          action: Start a worker. Run `wakeline schedules`, and remove any whose agent is gone for good.

      - alert: WakelineTicksMissed
        expr: |
          sum by (namespace, schedule, outcome) (
            increase(wakeline_schedule_ticks_total{outcome=~"missed|refused"}[15m]) > 0
            or (wakeline_schedule_ticks_total{outcome=~"missed|refused"} > 0 unless wakeline_schedule_ticks_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "A tick of the schedule {{ $labels.schedule }} was {{ $labels.outcome }}."
          action: Run `wakeline schedules`. Keep a worker up, or raise `catch_up`. `wakeline schedules fire` makes up for the tick.

      - alert: WakelineWebhookFailing
        expr: max by (namespace, webhook) (wakeline_webhook_oldest_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} has not delivered a result for {{ $value | humanizeDuration }}."
          action: Look in the workers' logs for "will try a result again", and mend the receiver. After a day, results go to the dead entries.

  - name: wakeline-runs
    rules:
      - alert: WakelineRunsFailing
        expr: |
          sum by (namespace, agent) (rate(wakeline_runs_total{status="failed"}[10m]))
          / sum by (namespace, agent) (rate(wakeline_runs_total[10m])) > 0.1
          and sum by (namespace, agent) (increase(wakeline_runs_total{status="failed"}[10m])) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.agent }} fail."
          action: Find the kind on the pool dashboard, and its messages in the workers' logs under "Run failed".

      - alert: WakelineVersionFailing
        # A canary with a small share can fail every run, and hardly move its agent's total.
        expr: |
          sum by (namespace, agent, version) (rate(wakeline_version_runs_total{status="failed"}[10m]))
          / sum by (namespace, agent, version) (rate(wakeline_version_runs_total[10m])) > 0.1
          and sum by (namespace, agent, version) (increase(wakeline_version_runs_total{status="failed"}[10m])) >= 3
          unless on (namespace, agent) sum by (namespace, agent) (rate(wakeline_runs_total{status="failed"}[10m]))
          / sum by (namespace, agent) (rate(wakeline_runs_total[10m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.agent }} on version {{ $labels.version }} fail."
          action: Compare the versions with `wakeline agents`, and go back to a good one with `wakeline rollout`.

      - alert: WakelineCrashLoop
        expr: sum by (namespace, agent) (increase(wakeline_runs_total{failure_kind="crash_loop"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A run of {{ $labels.agent }} was given up, because its workers kept dying."
          action: Look in their logs for a tool or hook that kills its process. Fix it, and resume the session.

      - alert: WakelineModelFailing
        expr: |
          sum by (namespace, agent) (rate(wakeline_model_failures_total{failure_kind=~"provider.*"}[10m]))
          / sum by (namespace, agent) (rate(wakeline_model_seconds_count[10m])) > 0.2
          and sum by (namespace, agent) (increase(wakeline_model_failures_total{failure_kind=~"provider.*"}[10m])) >= 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the model calls of {{ $labels.agent }} fail."
          action: For provider_rate_limited, set or lower the model's `limits`. Else check the provider and the key.

      - alert: WakelineRateLimited
        expr: max by (namespace, account) (wakeline_deferred_calls) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queue for {{ $labels.account }} does not empty: {{ $value }} model calls wait."
          action: More workers will not help. Raise the provider's quota and the model's `limits`, or send less.

      - alert: WakelineToolFailing
        expr: |
          sum by (namespace, agent, tool) (rate(wakeline_tool_calls_total{outcome="error"}[10m]))
          / sum by (namespace, agent, tool) (rate(wakeline_tool_calls_total[10m])) > 0.5
          and sum by (namespace, agent, tool) (increase(wakeline_tool_calls_total{outcome="error"}[10m])) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} end in an error."
          action: Read the errors in a session's transcript, and check the service behind the tool.

      - alert: WakelineToolOutcomeUnknown
        expr: sum by (namespace, agent, tool) (increase(wakeline_tool_calls_total{outcome="unknown"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A call to {{ $labels.tool }} may or may not have taken effect."
          action: Search the workers' logs for "is unknown", which names the session. Check in the system that the tool writes to.

  - name: wakeline-workers
    rules:
      - alert: WakelineTakeovers
        # One dead worker makes many takeovers at once, and shows in two steps. So this takes three deaths.
        expr: |
          count_over_time((sum by (namespace) (increase(wakeline_takeovers_total[2m])) > 0)[15m:1m]) >= 5
        labels: {severity: warning}
        annotations:
          summary: Workers keep dying with sessions in hand.
          action: Look for out-of-memory kills, and for a stop grace period shorter than --drain plus 12 s.

      - alert: WakelineLeasesLost
        expr: sum by (namespace, instance) (increase(wakeline_leases_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The worker {{ $labels.instance }} lived on, but lost sessions to others."
          action: It froze or lost Redis for longer than --lease. Check its CPU and network, or raise --lease.

      - alert: WakelineThreadsStuck
        expr: wakeline_stuck_threads > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tools on {{ $labels.instance }} still run after their time-out."
          action: Restart the worker, and give the tool's own network calls a time-out.

      - alert: WakelineGatewayErrors
        expr: |
          sum by (namespace) (rate(wakeline_http_requests_total{status=~"5.."}[5m]))
          / sum by (namespace) (rate(wakeline_http_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the gateway's answers are errors of its own."
          action: For 503, check Redis. For 500, read the gateway's log and run `wakeline verify`.

      - alert: WakelineTargetDown
        expr: up{job=~"wakeline.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.job }} cannot be scraped."
          action: Prometheus's page of targets says why. Check the process, --metrics-host, and a gateway's token.

      - alert: WakelineMetricsMissing
        expr: absent(wakeline_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker or gateway reports, so the other alerts cannot fire.
          action: Check that they run, and that Prometheus finds them.

  - name: wakeline-redis
    rules:
      - alert: WakelineRedisAway
        expr: count by (namespace) (wakeline_redis_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workers or gateways cannot read Redis."
          action: Run `wakeline doctor` from their machine. Work goes on by itself once Redis is back.

      - alert: WakelineArchiveAway
        expr: sum by (namespace) (wakeline_archive_away) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workers cannot use the archive. Prompts to archived sessions wait, and Redis fills up."
          action: Read the cause in a worker's log, or run `wakeline doctor` from its machine. Work goes on by itself once the archive is back.

      - alert: WakelineRedisMemory
        expr: max by (namespace) (wakeline_redis_memory_used_bytes / (wakeline_redis_memory_limit_bytes > 0)) > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Redis uses {{ $value | humanizePercentage }} of its maxmemory. From 90%, new prompts are held or refused."
          action: Raise maxmemory, or add shards to a Cluster. Do not let it evict keys.

      - alert: WakelineRedisReserve
        expr: max by (namespace) (wakeline_redis_memory_used_bytes / (wakeline_redis_memory_limit_bytes > 0)) >= 0.9
        labels: {severity: critical}
        annotations:
          summary: "Redis is in its reserve, at {{ $value | humanizePercentage }} of maxmemory. New prompts are held or refused."
          action: Raise maxmemory, or delete sessions. Accepted prompts go on, and new ones are taken again by themselves.

      - alert: WakelineCommitsSlow
        expr: histogram_quantile(0.95, sum by (namespace, le) (rate(wakeline_commit_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in twenty takes over {{ $value | humanizeDuration }}."
          action: Check Redis's disk and replicas. If a worker's core is full, add processes.

      - alert: WakelineProjectorLag
        expr: max by (namespace, view) (wakeline_projector_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The view {{ $labels.view }} is {{ $value | humanizeDuration }} behind."
          action: Check that a worker keeps it, and read that one's log. Drop a view of your own that is gone with `wakeline rebuild --drop NAME`.

      - alert: WakelineResultsFilling
        expr: max by (namespace) (wakeline_results_fill_ratio) > 0.8
        labels: {severity: critical}
        annotations:
          summary: "A results stream is at {{ $value | humanizePercentage }} of its cap, past which results are dropped."
          action: Restart the consumer that has stopped, or remove its group. If all keep up, raise WAKELINE_MAX_RESULTS.
