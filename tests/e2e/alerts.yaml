# For "promtool test rules".  In each case the instance "a" is in trouble and "b" nearly is.
rule_files: [../../packaging/helm/meshlet/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: down, and not for another program's target
    interval: 1m
    input_series:
      - {series: 'up{job="j", instance="a"}', values: 1 0x20}
      - {series: 'up{job="j", instance="b"}', values: 1 0x20}
      - {series: 'meshlet_build_info{job="j", instance="a"}', values: 1 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: MeshletDown}
      - eval_time: 15m
        alertname: MeshletDown
        exp_alerts:
          - exp_labels: {severity: critical, job: j, instance: a}
            exp_annotations:
              summary: meshlet at a is not answering.
              description: If it is a node's agent, Consul no longer follows that node's pods, and may send traffic to dead ones.
              runbook_url: docs/runbook.md#meshletdown

  - name: Consul failing is critical, Redis failing is not, and a short outage is neither
    interval: 1m
    input_series:
      - {series: 'meshlet_component_state{instance="a", component="consul", state="failing"}', values: 1x20}
      - {series: 'meshlet_component_state{instance="a", component="redis", state="failing"}', values: 1x20}
      - {series: 'meshlet_component_state{instance="b", component="consul", state="failing"}', values: _x12 1 1 1}
      - {series: 'meshlet_component_state{instance="b", component="routes", state="standby"}', values: 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - labels: ALERTS{alertname="MeshletServicesFailing", alertstate="firing", severity="critical", instance="a", component="consul", state="failing"}
            value: 1
          - labels: ALERTS{alertname="MeshletComponentFailing", alertstate="firing", severity="warning", instance="a", component="redis", state="failing"}
            value: 1

  - name: each of the other rules, on both sides of its threshold
    interval: 1m
    input_series:
      - {series: 'meshlet_synced{instance="a"}', values: 0x40}
      - {series: 'meshlet_healthy{instance="a"}', values: 1x40}
      - {series: 'meshlet_synced{instance="b"}', values: 0x40}
      - {series: 'meshlet_healthy{instance="b"}', values: 0x40}
      - {series: 'meshlet_writes_total{instance="a", target="consul"}', values: 0+10x40}
      - {series: 'meshlet_write_errors_total{instance="a", target="consul"}', values: 0+6x40}
      - {series: 'meshlet_writes_total{instance="b", target="consul"}', values: 0+10x40}
      - {series: 'meshlet_write_errors_total{instance="b", target="consul"}', values: 0+4x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="a", le="2.5"}', values: 0+80x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="a", le="10"}', values: 0+100x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="b", le="2.5"}', values: 0+95x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="b", le="10"}', values: 0+100x40}
      - {series: 'meshlet_write_latency_seconds_bucket{instance="b", le="+Inf"}', values: 0+100x40}
      - {series: 'meshlet_watch_restarts_total{instance="a", kind="Pod", reason="broken"}', values: 0+4x40}
      - {series: 'meshlet_watch_restarts_total{instance="a", kind="Service", reason="broken"}', values: 0+4x40}
      - {series: 'meshlet_watch_restarts_total{instance="b", kind="Service", reason="ended"}', values: 0+50x40}
      - {series: 'meshlet_problems_by_reason{instance="a", reason="InvalidSettingsFile"}', values: 1x40}
      - {series: 'meshlet_problems_by_reason{instance="a", reason="InvalidPort"}', values: 1x40}
      # A NodeProfile's reason, which must not pass for a bad file.
      - {series: 'meshlet_problems_by_reason{instance="b", reason="InvalidSettings"}', values: _x20 1x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="MeshletNotSynced", instance="a"}', value: 1}
          - {labels: '{alertname="MeshletWritesFailing", instance="a"}', value: 1}
          - {labels: '{alertname="MeshletSlowWrites", instance="a"}', value: 1}
          - {labels: '{alertname="MeshletWatchesFlapping", instance="a"}', value: 1}
          - {labels: '{alertname="MeshletSettingsRefused", instance="a"}', value: 1}
          - {labels: '{alertname="MeshletProblems", instance="a"}', value: 1}

  - name: nodes with no cluster agent, and long yielding, once for a fleet
    interval: 1m
    input_series:
      - {series: 'meshlet_role{job="a", instance="1", role="node"}', values: 1x70}
      - {series: 'meshlet_role{job="a", instance="2", role="cluster"}', values: 1x30 stale}
      - {series: 'meshlet_role{job="b", instance="1", role="node"}', values: 1x70}
      - {series: 'meshlet_role{job="b", instance="2", role="cluster"}', values: 1x65 stale}
      - {series: 'meshlet_role{job="c", instance="1", role="all"}', values: 1x70}
      - {series: 'meshlet_component_state{job="a", instance="1", state="yielding"}', values: 1x70}
      - {series: 'meshlet_component_state{job="a", instance="3", state="yielding"}', values: 1x70}
      - {series: 'meshlet_component_state{job="b", instance="1", state="yielding"}', values: _x20 1x50}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="MeshletNoClusterAgent", job="a"}', value: 1}
          - {labels: '{alertname="MeshletYielding", job="a"}', value: 1}

  - name: the catalog, once for a fleet and by no other rule, and gates that stay closed
    interval: 1m
    input_series:
      - {series: 'meshlet_component_state{job="a", instance="1", component="catalog", state="failing"}', values: 1x20}
      - {series: 'meshlet_component_state{job="a", instance="2", component="catalog", state="failing"}', values: 1x20}
      - {series: 'meshlet_component_state{job="b", instance="1", component="catalog", state="failing"}', values: _x19 1 1}
      - {series: 'meshlet_gates_closed{job="a", instance="1"}', values: 2x20}
      - {series: 'meshlet_gates_closed{job="b", instance="1"}', values: 1x14 0 1x5}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MeshletCatalogFailing", job="a"}', value: 1}
          - {labels: '{alertname="MeshletGatesClosed", job="a"}', value: 1}

  - name: a token that ends within the hour, but not one that is renewed or never ends
    interval: 1m
    input_series:
      - {series: 'meshlet_consul_token_expiry_seconds{job="a", instance="1"}', values: 4200x20}
      - {series: 'meshlet_consul_token_expiry_seconds{job="b", instance="1"}', values: 4200x12 90000x8}
      - {series: 'meshlet_consul_token_expiry_seconds{job="c", instance="1"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MeshletTokenExpiring", job="a"}', value: 1}
