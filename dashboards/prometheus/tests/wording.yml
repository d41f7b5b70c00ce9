# What an operator reads: promtool test rules dashboards/prometheus/tests/wording.yml
# When each alert fires is tested in tests/dashboards/, which writes its promtool cases from stories.
rule_files:
  - ../rules/specwatch.yml

tests:
  - name: an alert says what, where, since when and what to do, in its own pod's words
    interval: 1m
    input_series:
      - series: specwatch_check_state{job="specwatch",instance="a",server="s",check="block-blowup",state="regressed"}
        values: 1+0x2
      - series: specwatch_finding_severity{job="specwatch",instance="a",server="s",check="block-blowup",cause="above-block"}
        values: 6912+0x2
      - series: specwatch_finding_info{job="specwatch",instance="a",server="s",check="block-blowup",summary="Hits land on 13824.",remedy="Pass --block-size 2240."}
        values: 1+0x2
      - series: specwatch_finding_info{job="specwatch",instance="b",server="s",check="block-blowup",summary="Another.",remedy="Another."}
        values: 1+0x2
      - series: specwatch_finding_start_timestamp_seconds{job="specwatch",instance="a",server="s",check="block-blowup"}
        values: 1800000000+0x2
      - series: specwatch_server_info{job="specwatch",instance="a",server="s",model="acme/model",vllm_version="0.32.0"}
        values: 1+0x2
      - series: specwatch_page_info{job="specwatch",instance="a",url="http://10.0.0.7:8147"}
        values: 1+0x2
    alert_rule_test:
      - eval_time: 2m
        alertname: SpecwatchBlockBlowup
        exp_alerts:
          - exp_labels:
              {job: specwatch, instance: a, server: s, check: block-blowup, cause: above-block, severity: warning}
            exp_annotations:
              summary: Prefix-cache hits are rounded down too far.
              description: >-
                acme/model, vLLM 0.32.0, on s (watched by a), since 2027-01-15 08:00:00 +0000 UTC:
                Hits land on 13824.
              remedy: Pass --block-size 2240.
              runbook_url: http://10.0.0.7:8147/docs/checks/block-blowup.md

  - name: a name with quotes and braces stays text, and what is not known is left out
    interval: 1m
    input_series:
      - series: specwatch_check_state{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",check="accept-collapse",state="regressed"}
        values: 1+0x2
      - series: specwatch_finding_severity{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",check="accept-collapse",cause="later-positions"}
        values: 8.53+0x2
      - series: specwatch_finding_info{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",check="accept-collapse",summary="{{ 2 }}",remedy="Restart."}
        values: 1+0x2
    alert_rule_test:
      - eval_time: 2m
        alertname: SpecwatchAcceptCollapse
        exp_alerts:
          - exp_labels:
              job: specwatch
              instance: a
              server: '"}{{ 1 }}%s\'
              check: accept-collapse
              cause: later-positions
              severity: warning
            exp_annotations:
              summary: The drafter's accept length has collapsed.
              description: '"}{{ 1 }}%s\ (watched by a): {{ 2 }}'
              remedy: Restart.
              runbook_url: docs/checks/accept-collapse.md
