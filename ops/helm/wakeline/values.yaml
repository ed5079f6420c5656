# Required: your app on top of the image of ops/Dockerfile, with a tag that changes at each deploy.
image: ""

# An existing Secret, whose keys become variables of workers and gateways. It holds WAKELINE_URL, the gateway's
# WAKELINE_TOKEN, and the archive's credentials. Pods read it when they start.
secret: wakeline

# Variables of workers and gateways: any of Wakeline's settings, and your own. They override the Secret's.
# The chart works ports, grace periods, probes and scaling out from those below.
env:
  WAKELINE_CONCURRENCY: 64
  WAKELINE_PROCESSES: 1
  WAKELINE_DRAIN: 25
  WAKELINE_GATEWAY_DRAIN: 10
  WAKELINE_BLOCKED_LOOP_SECONDS: 300
  WAKELINE_METRICS_PORT: 9400
  WAKELINE_PORT: 8700
  # Where pods have IPv6 addresses, set both to "::".
  WAKELINE_METRICS_HOST: 0.0.0.0
  WAKELINE_HOST: 0.0.0.0
  WAKELINE_LOG_FORMAT: json

worker:
  # The APP of `wakeline worker`, in the image's /app.
  app: app.py
  # A second Secret that gateways do not get, such as one with the models' keys.
  secret: ""
  # With autoscaling, the fewest. It may then be 0, if there is a gateway to report the backlog.
  replicas: 2
  # These are for one process, which uses one core at most.
  resources:
    requests: {cpu: 500m, memory: 512Mi}

gateway:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}

# PodMonitors, and a PrometheusRule with the alerts. They need the Prometheus Operator.
monitoring:
  enabled: false
  # Those that your Prometheus selects by. For kube-prometheus-stack, it is `release: NAME_OF_ITS_RELEASE`.
  labels: {}

# ConfigMaps for Grafana's sidecar. The dashboards show all namespaces, so enable them in only one release.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}

# A ScaledObject for the workers. It needs KEDA, and `monitoring`. If you enable it on a running release, Kubernetes
# goes down to one worker until KEDA has set their number.
autoscaling:
  enabled: false
  # Required: the URL at which KEDA reaches Prometheus.
  prometheus: ""
  maxReplicas: 10
  # PromQL for the number of sessions that need this pool. The default counts the backlog of every agent, so
  # set it if another pool serves other agents on the same Wakeline namespace.
  query: ""

# For the pods of workers and gateways alike. Each has the meaning that Kubernetes gives it.
pod:
  labels: {}
  annotations: {}
  # Without one, the pods get no token for the Kubernetes API.
  serviceAccountName: ""
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
  # Without one, each pod prefers a node that has no other of its kind.
  affinity: {}
  # `fsGroup` makes a mounted volume writable. Where the cluster assigns ids, as OpenShift does, set both ids to null.
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  # The root file system is read-only, and /tmp is writable.
  volumes: []
  volumeMounts: []
