# What an operator reads: promtool test rules dashboards/prometheus/tests/wording.yml
# When each alert fires is tested in tests/dashboards/, which writes its promtool cases from stories.
rule_files:
  - ../rules/specwatch.yml

tests:
  - name: each pod gets its own figures, and one that was not measured is left out
    interval: 1m
    input_series:
      - series: specwatch_check_state{job="specwatch",instance="a",server="s",check="block-blowup",state="regressed"}
        values: 1+0x2
      - series: specwatch_finding_severity{job="specwatch",instance="a",server="s",check="block-blowup",cause="above-block"}
        values: 6912+0x2
      - series: specwatch_hit_alignment_tokens{job="specwatch",instance="a",server="s"}
        values: 13824+0x2
      - series: specwatch_hit_alignment_tokens{job="specwatch",instance="b",server="s"}
        values: 1536+0x2
      - series: specwatch_attention_block_size_tokens{job="specwatch",instance="b",server="s"}
        values: 1536+0x2
    alert_rule_test:
      - eval_time: 2m
        alertname: SpecwatchBlockBlowup
        exp_alerts:
          - exp_labels:
              {job: specwatch, instance: a, server: s, check: block-blowup, cause: above-block, severity: warning}
            exp_annotations:
              summary: Prefix-cache hits land on too coarse a grid.
              description: >-
                On s (watched by a) each request computes about 6912 cached tokens again.
                Hits round down to multiples of 13824 tokens.
              remedy: >-
                Make the drafter's block divide the target's, or restore the earlier block settings.
                `specwatch plan` shows the grid that each setting gives.
              runbook_url: docs/checks/block-blowup.md

  - name: a name with quotes and braces stays text, and the remedy follows the cause
    interval: 1m
    input_series:
      - series: specwatch_check_state{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",check="accept-collapse",state="regressed"}
        values: 1+0x2
      - series: specwatch_finding_severity{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",check="accept-collapse",cause="later-positions"}
        values: 8.53+0x2
      - series: specwatch_probe_accept_length{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\",probe="predictable"}
        values: 2.47+0x2
      - series: specwatch_draft_length_tokens{job="specwatch",instance="a",server="\"}{{ 1 }}%s\\"}
        values: 12+0x2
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
              description: >-
                On "}{{ 1 }}%s\ (watched by a) the drafter loses 8.5 tokens per step (later-positions).
                Its accept length on predictable text is 2.47. It drafts 12 tokens per step.
              remedy: Lower num_speculative_tokens to the positions that still work, or undo the last upgrade.
              runbook_url: docs/checks/accept-collapse.md
