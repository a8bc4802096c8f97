# Build the image from packaging/Containerfile, push it to your registry, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: boxtop
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: boxtop
  namespace: boxtop
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: boxtop
  template:
    metadata:
      labels:
        app.kubernetes.io/name: boxtop
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9849"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: boxtop
          image: registry.example.com/boxtop:0.1.0
          args: [serve, --listen, "0.0.0.0:9849"]
          ports:
            - name: metrics
              containerPort: 9849
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
          # No CPU limit: a throttled profiler would lose samples.
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            # The default profiles refuse perf_event_open, and reading other containers' processes.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is only for nodes whose kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
              add: [BPF, PERFMON, SYSLOG, DAC_READ_SEARCH, SYS_PTRACE, SYS_ADMIN]
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: tracing, mountPath: /sys/kernel/tracing, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: tracing
          hostPath: {path: /sys/kernel/tracing}
---
# The endpoints have no authentication, and tell of every pod on the node. Name your Prometheus's namespace here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: boxtop
  namespace: boxtop
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
