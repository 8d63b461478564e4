# Example rules for a job named reberth; docs/api.md shows how to scrape it. Reberth's own
# notifiers run on its workers, so the first four are the alerts that it cannot send itself.
groups:
  - name: reberth
    rules:
      - alert: ReberthUnseen
        expr: up{job="reberth"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: reberth serve on {{ $labels.instance }} does not answer.

      - alert: ReberthRedisDown
        expr: reberth_redis_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: Redis cannot be reached. Resources run on, but nothing fails over.

      - alert: ReberthNoLeader
        expr: reberth_leader_up == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: No controller leads. Resources run on, but nothing fails over.

      - alert: ReberthNoWorkers
        expr: sum without (queue) (reberth_workers) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No worker is running, so no host can be fenced and no plan advances.

      - alert: ReberthHostLost
        expr: reberth_host_state{state="lost"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.host }} is silent and not proven off, so its resources wait."

      - alert: ReberthResourceDown
        expr: max without (state) (reberth_resource_down{ha="restart"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.resource }} should run. Ask: reberth why {{ $labels.resource }}"

      - alert: ReberthReserveLow
        expr: reberth_tolerance{bound="at_least"} < ignoring (bound) reberth_tolerance_target
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The pool is proven to survive only {{ $value }} host failures, below its target.

      - alert: ReberthDisarmed
        expr: reberth_armed == 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: The pool only observes, and would not recover from a failure.

      - alert: ReberthAlert
        expr: reberth_alert{code!="no-leader"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.code }} {{ $labels.subject }}: see reberth status."
