# An example. To watch your own vLLM, copy the pod's label, the specwatch container and its two volumes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: vllm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: vllm
        specwatch: enabled
    spec:
      automountServiceAccountToken: false
      # A Service named vllm would set VLLM_PORT, which vLLM reads as a setting of its own.
      enableServiceLinks: false
      initContainers:
        - name: specwatch
          image: specwatch:0.1.0
          # This makes it a sidecar. Before Kubernetes 1.29, drop the line and list it under `containers`.
          restartPolicy: Always
          args: [serve, --host, 0.0.0.0]
          env:
            - name: VLLM_URL
              value: http://localhost:8000
            - &api-key
              name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: vllm, key: api-key, optional: true}
          ports:
            - {name: specwatch, containerPort: 8147}
          # No startup or readiness probe: one would hold vLLM back, the other take it out of traffic.
          livenessProbe:
            httpGet: {path: /-/healthy, port: specwatch}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: specwatch-data, mountPath: /var/lib/specwatch}
            - {name: specwatch-tmp, mountPath: /tmp}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          args:
            - Qwen/Qwen3-8B
            - --speculative-config
            - '{"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_max": 4}'
            # Gives each probe its own count of cached tokens.
            - --enable-prompt-tokens-details
          env:
            - *api-key
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: specwatch-data, emptyDir: {}}
        - {name: specwatch-tmp, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
