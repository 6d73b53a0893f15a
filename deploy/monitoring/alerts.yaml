# A node that is going may never be scraped again, so the last three can miss.
# The Drain resources and the webhook do not.
groups:
  - name: lastcall
    rules:
      - alert: LastcallSourceDeaf
        expr: lastcall_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot hear {{ $labels.source }}"
          description: A notice would be missed. The agent's /readyz and lastcall doctor give the cause.
      - alert: LastcallAPIUnreachable
        expr: lastcall_api_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot watch its node"
          description: A notice would be heard and could not be acted on. The agent's /readyz gives the cause.
      - alert: LastcallWorkloadsDown
        expr: increase(lastcall_workloads_harmed_total{verdict="down"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The drain of {{ $labels.instance }} left a workload with nobody serving"
          description: lastcall history names it, and lastcall plan gives the change that mends it.
      - alert: LastcallPodsLost
        expr: increase(lastcall_pods_total{outcome="lost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pods on {{ $labels.instance }} did not stop before the deadline"
          description: Each has a NotStoppedInTime Event that says why.
      - alert: LastcallBudgetsOverridden
        expr: increase(lastcall_budget_overrides_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Pods on {{ $labels.instance }} were deleted past their disruption budget"
          description: Each has a BudgetOverridden Event. lastcall plan shows where it would happen again.
