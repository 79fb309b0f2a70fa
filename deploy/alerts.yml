# Prometheus rules. Every worker reports the whole cluster, so each rule takes one value for each chain or relay.
groups:
  - name: chaintap
    rules:
      - alert: ChaintapDown
        expr: absent(chaintap_problems)
        for: 2m
        labels: { severity: page }
        annotations: { summary: No worker serves metrics, or the store does not answer. }
      - alert: ChaintapFailing
        expr: max(chaintap_problems) > 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Health fails, if only for a chain that has not started; see the status page." }
      - alert: ChaintapWarns
        expr: max(chaintap_warnings) > 0
        for: 1h
        labels: { severity: ticket }
        annotations: { summary: The status page has a warning. }
      - alert: ChaintapHalted
        expr: max by (chain) (chaintap_halted) == 1
        labels: { severity: page }
        annotations: { summary: "{{ $labels.chain }} met a reorg below its final height and waits for a rewind." }
      - alert: ChaintapUnhealthy
        expr: max by (chain) (chaintap_healthy) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.chain }} is not well; /healthz has the cause and the next step." }
      - alert: ChaintapBooksDiffer
        expr: max by (chain) (chaintap_balance_differences) > 0
        labels: { severity: page }
        annotations: { summary: "{{ $value }} balances of {{ $labels.chain }} differ from the books." }
      - alert: ChaintapBooksUnchecked
        expr: max by (chain) (chaintap_balances_unknown) > 0
        for: 1h
        labels: { severity: ticket }
        annotations: { summary: "{{ $value }} balances of {{ $labels.chain }} could not be compared." }
      - alert: ChaintapFailedBlocks
        expr: max by (chain) (chaintap_failed_blocks) > 0
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "{{ $value }} blocks of {{ $labels.chain }} cannot be read." }
      - alert: ChaintapFallingBehind
        expr: max by (chain) (chaintap_backlog_blocks) > 100 and max by (chain) (deriv(chaintap_backlog_blocks[15m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "The backlog of {{ $labels.chain }} is growing." }
      - alert: ChaintapRelayFailing
        expr: max by (relay) (chaintap_relay_failing) == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Relay {{ $labels.relay }} cannot deliver." }
      - alert: ChaintapRelayStalled
        expr: max by (relay) (chaintap_relay_behind_events) > 0 and max by (relay) (changes(chaintap_relay_cursor[10m])) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Events wait for relay {{ $labels.relay }}, which does not move." }
      - alert: ChaintapEndpointDown
        expr: max by (chain, worker, endpoint) (chaintap_endpoint_up) == 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "Endpoint {{ $labels.endpoint }} of {{ $labels.chain }} is down or set aside." }
      - alert: ChaintapEndpointLies
        expr: max by (chain, worker, endpoint) (increase(chaintap_endpoint_lies_total[1h])) > 0
        labels: { severity: ticket }
        annotations: { summary: "Endpoint {{ $labels.endpoint }} of {{ $labels.chain }} sent replies that failed a check." }
