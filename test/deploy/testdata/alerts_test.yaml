rule_files: [../../../deploy/helm/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lastcall_source_up{instance="a",source="aws"}', values: 1 1 0x20}
      - {series: 'lastcall_source_up{instance="blip",source="aws"}', values: 1 1 0 0 1x20}
      - {series: 'lastcall_api_up{instance="a"}', values: 1 1 0x20}
      - {series: 'lastcall_pods_total{instance="a",outcome="lost"}', values: 0 0 0 2 stale}
      - {series: 'lastcall_pods_total{instance="fine",outcome="evicted"}', values: 0 0 0 50x20}
      - {series: 'lastcall_budget_overrides_total{instance="a"}', values: 0 0 0 1x30}
      - {series: 'lastcall_workloads_harmed_total{instance="a",verdict="down"}', values: 0 0 0 1 stale}
      - {series: 'lastcall_workloads_harmed_total{instance="short",verdict="degraded"}', values: 0 0 0 1x30}
    alert_rule_test:
      - alertname: LastcallWorkloadsDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, verdict: down}
            exp_annotations:
              summary: "The drain of a left a workload with nobody serving"
              description: lastcall history names it, and lastcall plan gives the change that mends it.
      - {alertname: LastcallSourceDeaf, eval_time: 4m}
      - {alertname: LastcallBudgetsOverridden, eval_time: 25m}
      - alertname: LastcallSourceDeaf
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: aws}
            exp_annotations:
              summary: "a cannot hear aws"
              description: A notice would be missed. The agent's /readyz and lastcall doctor give the cause.
      - alertname: LastcallAPIUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a cannot watch its node"
              description: A notice would be heard and could not be acted on. The agent's /readyz gives the cause.
      - alertname: LastcallPodsLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, outcome: lost}
            exp_annotations:
              summary: "Pods on a did not stop before the deadline"
              description: Each has a NotStoppedInTime Event that says why.
      - alertname: LastcallBudgetsOverridden
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: "Pods on a were deleted past their disruption budget"
              description: Each has a BudgetOverridden Event. lastcall plan shows where it would happen again.
  - interval: 1m
    input_series:
      - {series: 'lastcall_reboot_stalled{instance="a"}', values: 0 0 1x40}
      - {series: 'lastcall_reboot_wanted{instance="lost",job="j"}', values: 1 1 stale}
      - {series: 'up{instance="lost",job="j"}', values: 1 1 0x40}
      - {series: 'lastcall_reboot_wanted{instance="back",job="j"}', values: 1 1 stale _ _ _ 1 0x40}
      - {series: 'up{instance="back",job="j"}', values: 1 1 0 0 0 0 1x40}
      - {series: 'lastcall_credential_expiry_timestamp_seconds{instance="a"}', values: 86400x40}
      - {series: 'lastcall_credential_expiry_timestamp_seconds{instance="fresh"}', values: 31536000x40}
    alert_rule_test:
      - alertname: LastcallRebootStalled
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a sees a reboot that has stalled"
              description: No soft drain starts until that node is back or its Node is deleted. Its RebootStalled Event says more.
      - {alertname: LastcallRebootingNodeMissing, eval_time: 10m}
      - alertname: LastcallRebootingNodeMissing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: lost, job: j}
            exp_annotations:
              summary: "lost was to reboot, and has not come back"
              description: Look at the machine's console.
      - alertname: LastcallCredentialExpiring
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The credential of a has less than two weeks left"
              description: Make a new one with lastcall credential, and restart the agent.
