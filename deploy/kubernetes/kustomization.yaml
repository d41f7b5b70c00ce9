apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - podmonitor.yaml
  - prometheusrule.yaml
labels:
  # The operator ignores what its selectors do not match. kube-prometheus-stack selects its release's name.
  - pairs:
      release: kube-prometheus-stack
