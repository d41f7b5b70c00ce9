apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  # The job becomes <namespace>/specwatch, and the rules look for "specwatch" in it.
  name: specwatch
spec:
  selector:
    matchLabels:
      specwatch: enabled
  podMetricsEndpoints:
    - port: specwatch
      interval: 15s
      relabelings:
        # Alerts and dashboards then name the pod, and not its address.
        - sourceLabels: [__meta_kubernetes_pod_name]
          targetLabel: instance
