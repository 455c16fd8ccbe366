# No image is published: build deploy/Dockerfile, push it to your registry, and name it here.
image:
  repository: hookmend
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you have made. Its keys:
#   github-token, or private-key with github.appId
#   ledger-url               with ledger.type postgres
#   receipts-url             with reconcile.externalReceipts
#   webhook-secret           with the receiver; webhook-secret-next too while you rotate
#   alert-webhook-url, alert-slack-url, alert-pagerduty-key, heartbeat-url    each optional
# With config, each key is also a variable for ${NAME}, and a file beside the configuration file.
existingSecret: hookmend

# hookmend's configuration file, as a map or a string (--set-file config=hookmend.yaml). It replaces github and hooks.
# It is stored in a ConfigMap, so write each secret as ${NAME}.
config:

# One Deployment of `hookmend run`, in place of the CronJob and the receiver's pods. It needs config.
# If the file has an inbox, receiver.webhookPath, receiver.readinessPort and receiver.ingress apply to it.
run:
  enabled: false
  replicas: 1 # more need ledger.type postgres
  extraArgs: [] # such as --console-url=https://ops.example.com/hookmend/
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi} # the limits of reconcile and the receiver together

github:
  apiUrl: "" # default: github.com's
  appId: "" # to act as a GitHub App: its number or its client ID
  installationId: ""

# Whose hooks. Set at least one of the first five.
hooks:
  repos: []
  orgHooks: []
  appHook: false
  orgRepos: [] # needs urls
  installedRepos: false # needs urls
  urls: []

ledger:
  type: sqlite # on a volume; or postgres
  size: 5Gi
  storageClass: ""
  existingClaim: ""
  bindJob: true # a Job mounts the new volume once, so that helm --wait need not wait for the CronJob

reconcile:
  schedule: "*/5 * * * *"
  suspend: false
  timeoutSeconds: 240 # the Job's deadline follows from it
  externalReceipts: false
  extraArgs: [] # such as --skip-event=star
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi} # saving 25 MB payloads is what needs it

# The inbox, `hookmend serve`, beside the CronJob. It needs ledger.type postgres.
receiver:
  enabled: false
  replicas: 2
  webhookPath: /webhooks/github # the whole path that GitHub delivers to; the Ingress follows it
  readinessPort: admin # or http, for a load balancer that copies the pod's readiness probe
  extraArgs: [] # such as --forward=ci=http://ci/github, or --forward-superseded=send
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecret: ""
    exposeApi: false
    annotations: {} # allow bodies of 25 MB

monitoring:
  pushgateway: "" # where the CronJob leaves its metrics; not needed if the receiver is scraped
  serviceMonitor: false
  prometheusRule: false
  runbookBase: "" # the URL of the folder that holds your copy of docs/
  labels: {}

# Other pods can reach the Deployment's console, on the Service's port 9090, so every page needs a sign-in.
console:
  open: false # true shows the pages to all who can reach that port, such as a proxy with its own sign-in

service:
  annotations: {}

serviceAccount:
  create: false
  name: "" # default: the release's name if it is created, or else the namespace's default account
  annotations: {}

# For the CronJob and the Deployment, such as a private CA's certificate under /etc/ssl/certs.
extraVolumes: []
extraVolumeMounts: []
extraEnvFrom: [] # more Secrets or ConfigMaps for ${NAME}

podAnnotations: {}
nodeSelector: {}
tolerations: []
