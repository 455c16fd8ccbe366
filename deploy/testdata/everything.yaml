imagePullSecrets: [{name: registry}]
github: {appId: 7001, installationId: 102}
hooks: {appHook: true, orgRepos: [acme], urls: ["https://ci.example.com/"]}
ledger: {type: postgres}
reconcile:
  externalReceipts: true
  extraArgs: [--skip-event=star]
  extraEnv: [{name: HOOKMEND_RESERVE, value: "30"}]
receiver:
  enabled: true
  extraArgs: [--keep-events=30d]
  ingress: {enabled: true, className: nginx, host: hooks.example.com, tlsSecret: tls, exposeApi: true}
monitoring: {serviceMonitor: true, prometheusRule: true, runbookBase: "https://git.example.com/hookmend/", labels: {release: prometheus}}
podAnnotations: {example.com/team: ci}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
