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
