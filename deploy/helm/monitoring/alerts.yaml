# A node that is going may never be scraped again, so the three alerts on a drain's
# outcome can miss. The Drain resources and the webhook do not.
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
  - name: lastcall-reboots
    rules:
      - alert: LastcallRebootStalled
        expr: lastcall_reboot_stalled == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sees a reboot that has stalled"
          description: No soft drain starts until that node is back or its Node is deleted. Its RebootStalled Event says more.
      # A node that reboots on its own has no other agent to miss it.
      - alert: LastcallRebootingNodeMissing
        expr: last_over_time(lastcall_reboot_wanted[1h]) == 1 and on (job, instance) up == 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was to reboot, and has not come back"
          description: Look at the machine's console.
      - alert: LastcallCredentialExpiring
        expr: lastcall_credential_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The credential of {{ $labels.instance }} has less than two weeks left"
          description: Make a new one with lastcall credential, and restart the agent.
