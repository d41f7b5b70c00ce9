route:
  receiver: ticket
  # No label of a pod is here, so one bad image on 40 pods is one notification that lists them.
  group_by: [alertname, check]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: page
      repeat_interval: 1h
    - matchers: ['severity="info"']
      receiver: information

# These send nothing until you give them a webhook_configs, slack_configs or the like.
receivers:
  - name: page
  - name: ticket
  - name: information
