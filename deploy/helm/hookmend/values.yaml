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
existingSecret: hookmend

github:
  apiUrl: "" # default: github.com's
  appId: "" # set it to act as a GitHub App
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

reconcile:
  schedule: "*/5 * * * *"
  suspend: false
  timeoutSeconds: 240 # the Job's deadline follows from it
  externalReceipts: false
  extraArgs: [] # such as --max-age=workflow_job=30m
  extraEnv: []
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi} # saving 25 MB payloads is what needs it

# hookmend's own receiver. It needs ledger.type postgres.
receiver:
  enabled: false
  replicas: 2
  extraArgs: [] # such as --forward=ci=http://ci/github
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

podAnnotations: {}
nodeSelector: {}
tolerations: []
