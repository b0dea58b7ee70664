# Prometheus alert rules for meshlet.  docs/metrics.md describes them.
groups:
  - name: meshlet
    rules:
      # Matches on what the target once exported, so it works whatever the scrape job is called.
      - alert: MeshletDown
        expr: up == 0 and on (job, instance) max_over_time(meshlet_build_info[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: meshlet at {{ $labels.instance }} is not answering.
          description: If it is a node's agent, Consul no longer follows that node's pods, and may send traffic to dead ones.
          runbook_url: docs/runbook.md#meshletdown

      - alert: MeshletServicesFailing
        expr: meshlet_component_state{state="failing", component=~"kubernetes|consul|services"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.component }} is failing for meshlet at {{ $labels.instance }}."
          description: Its node's instances, or a cluster agent's routes, may be stale. "meshlet status" there gives the cause.
          runbook_url: docs/runbook.md#meshletservicesfailing

      # Once for the fleet, since an outage of the servers shows on every node.
      - alert: MeshletCatalogFailing
        expr: count by (job) (meshlet_component_state{state="failing", component="catalog"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Consul's catalog does not follow {{ $value }} of the nodes of {{ $labels.job }}.
          description: Clients may miss their pods, or be sent to dead ones. "meshlet status" on one gives the cause.
          runbook_url: docs/runbook.md#meshletcatalogfailing

      - alert: MeshletGatesClosed
        expr: meshlet_gates_closed > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Pods wait at the readiness gate of meshlet at {{ $labels.instance }}.
          description: Their rolling updates stand still. "kubectl describe pod" gives the cause.
          runbook_url: docs/runbook.md#meshletgatesclosed

      - alert: MeshletComponentFailing
        expr: meshlet_component_state{state="failing", component!~"kubernetes|consul|services|catalog"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.component }} is failing for meshlet at {{ $labels.instance }}."
          description: Pods are still synced. "meshlet status" there gives the cause.
          runbook_url: docs/runbook.md#meshletcomponentfailing

      - alert: MeshletNoClusterAgent
        expr: count by (job) (meshlet_role{role="node"}) unless count by (job) (meshlet_role{role!="node"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No meshlet of {{ $labels.job }} runs the cluster-wide jobs.
          description: Pods are still synced, but routes and profiles stand still. Look at the cluster Deployment.
          runbook_url: docs/runbook.md#meshletnoclusteragent

      - alert: MeshletTokenExpiring
        expr: (meshlet_consul_token_expiry_seconds > 0) - time() < 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The Consul token of {{ $labels.instance }} expires within an hour.
          description: After that its writes fail, and the sidecars on its node get no more updates.
          runbook_url: docs/runbook.md#meshlettokenexpiring

      - alert: MeshletYielding
        expr: count by (job) (meshlet_component_state{state="yielding"} == 1)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Mesh sync has long been left to consul-k8s by {{ $labels.job }}.
          description: No new mesh pod is registered by meshlet. "meshlet status" names the Lease that is being renewed.
          runbook_url: docs/runbook.md#meshletyielding

      - alert: MeshletNotSynced
        expr: meshlet_synced == 0 and meshlet_healthy == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: meshlet at {{ $labels.instance }} has not finished syncing.
          description: No server is failing, yet a job has not seen everything.
          runbook_url: docs/runbook.md#meshletnotsynced

      - alert: MeshletWritesFailing
        expr: rate(meshlet_write_errors_total[10m]) / rate(meshlet_writes_total[10m]) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most writes to {{ $labels.target }} fail for meshlet at {{ $labels.instance }}.
          description: Look at its log, and at its rights on that server.
          runbook_url: docs/runbook.md#meshletwritesfailing

      - alert: MeshletSlowWrites
        expr: histogram_quantile(0.9, rate(meshlet_write_latency_seconds_bucket[10m])) > 2.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.component }} job of meshlet at {{ $labels.instance }} is slow.
          description: One change in ten takes over 2.5 s to be written.
          runbook_url: docs/runbook.md#meshletslowwrites

      - alert: MeshletWatchesFlapping
        expr: sum without (kind, reason) (increase(meshlet_watch_restarts_total{reason!="ended"}[15m])) > 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: meshlet at {{ $labels.instance }} keeps losing its watches.
          description: Something between it and the API server may be cutting connections.
          runbook_url: docs/runbook.md#meshletwatchesflapping

      - alert: MeshletSettingsRefused
        expr: meshlet_problems_by_reason{reason="InvalidSettingsFile"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: meshlet at {{ $labels.instance }} has refused its settings files.
          description: It runs on its last good settings, and would fail to restart.
          runbook_url: docs/runbook.md#meshletsettingsrefused

      - alert: MeshletProblems
        expr: meshlet_problems_by_reason{reason!="InvalidSettingsFile"} > 0
        for: 30m
        labels:
          severity: info
        annotations:
          summary: meshlet at {{ $labels.instance }} reports {{ $labels.reason }}.
          description: Each problem is a Warning Event on its object, and is in "meshlet status".
          runbook_url: docs/runbook.md#meshletproblems
