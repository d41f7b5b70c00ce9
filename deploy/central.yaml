# One specwatch for all the pods of a deployment. Set the Service's selector to your vLLM's labels, and apply
# this beside kubernetes/podmonitor.yaml and kubernetes/prometheusrule.yaml.
apiVersion: v1
kind: Service
metadata:
  name: vllm-pods
spec:
  clusterIP: None
  # A pod that has crashed or hangs must stay in sight.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: vllm
  ports:
    - {name: http, port: 8000}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: specwatch
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: specwatch
spec:
  # Two at once would probe twice, and share one history file.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: specwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: specwatch
        specwatch: enabled
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {fsGroup: 10001}
      containers:
        - name: specwatch
          image: specwatch:0.1.0
          args: [serve, --host, 0.0.0.0, --discover, "dns:vllm-pods:8000"]
          env:
            - name: VLLM_API_KEY
              valueFrom:
                secretKeyRef: {name: vllm, key: api-key, optional: true}
          ports:
            - {name: specwatch, containerPort: 8147}
          livenessProbe:
            httpGet: {path: /-/healthy, port: specwatch}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /var/lib/specwatch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: specwatch}
        - {name: tmp, emptyDir: {}}
