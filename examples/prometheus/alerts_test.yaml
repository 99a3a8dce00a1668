# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a flow is stalled only if it has rows to move
    interval: 1m
    input_series:
      - {series: 'runnel_flow_checkpoint_age_seconds{flow="idle"}', values: 0+60x30}
      - {series: 'runnel_flow_pending_rows{flow="idle"}', values: 0x30}
      - {series: 'runnel_flow_checkpoint_age_seconds{flow="stuck"}', values: 0+60x30}
      - {series: 'runnel_flow_pending_rows{flow="stuck"}', values: 7x30}
    alert_rule_test:
      - alertname: RunnelFlowStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {flow: stuck, severity: critical}
            exp_annotations: {summary: "stuck has rows to move, and takes no checkpoint."}

  - name: one retry is no outage
    interval: 1m
    input_series:
      - {series: 'runnel_flow_retries_total{flow="blip"}', values: 0 0 1x28}
      - {series: 'runnel_flow_status{flow="blip",status="RUNNING"}', values: 1x30}
      - {series: 'runnel_flow_retries_total{flow="down"}', values: 0+1x30}
      - {series: 'runnel_flow_status{flow="down",status="RUNNING"}', values: 1x30}
    alert_rule_test:
      - alertname: RunnelFlowRetrying
        eval_time: 13m
        exp_alerts:
          - exp_labels: {flow: down, severity: warning}
            exp_annotations: {summary: down keeps retrying. Its status has the cause.}

  - name: the first reject is noticed, and then forgotten
    interval: 1m
    input_series:
      - {series: 'runnel_flow_rejected_rows_total{flow="orders",reason="json_parse"}', values: 0 0 1x28}
    alert_rule_test:
      - alertname: RunnelFlowRejecting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {flow: orders, reason: json_parse, severity: warning}
            exp_annotations: {summary: orders rejects records for json_parse.}
      - alertname: RunnelFlowRejecting
        eval_time: 25m

  - name: a restart is no alarm, and a node that stays down is one, through a change of leader
    interval: 1m
    input_series:
      - {series: 'runnel_cluster_leader{job="runnel",instance="a"}', values: 1x12 0x17}
      - {series: 'runnel_cluster_leader{job="runnel",instance="b"}', values: 0x12 1x17}
      - {series: 'runnel_cluster_quorum_at_risk{job="runnel",instance="a"}', values: 0 1 1 0x6 1x20}
      - {series: 'runnel_cluster_quorum_at_risk{job="runnel",instance="b"}', values: 1x30}
      - {series: 'runnel_cluster_members{job="runnel",instance="a",role="master",status="down"}', values: 0 1 1 0x6 1x20}
      - {series: 'runnel_cluster_members{job="runnel",instance="b",role="master",status="down"}', values: 1x30}
    alert_rule_test:
      - {alertname: RunnelQuorumAtRisk, eval_time: 7m}
      - {alertname: RunnelNodeDown, eval_time: 7m}
      - alertname: RunnelQuorumAtRisk
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: runnel, severity: critical}
            exp_annotations: {summary: "One more failure would lose the quorum. `runnel cluster status` shows what is missing."}
      - alertname: RunnelNodeDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: runnel, role: master, severity: warning}
            exp_annotations: {summary: "A master is down. `runnel cluster status` shows which."}

  - name: only a backup that was made can be old
    interval: 1m
    input_series:
      - {series: 'runnel_backup_last_success_timestamp_seconds{job="without"}', values: 0x1700}
      - {series: 'runnel_backup_last_success_timestamp_seconds{job="with"}', values: 3600x1700}
    alert_rule_test:
      - {alertname: RunnelBackupOld, eval_time: 26h}
      - alertname: RunnelBackupOld
        eval_time: 28h
        exp_alerts:
          - exp_labels: {job: with, severity: warning}
            exp_annotations: {summary: The last backup is 1d 3h 0m 0s old.}
