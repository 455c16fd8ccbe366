# These go on top of config.yaml.
config:
  serve: {listen: "127.0.0.1:1234", webhook-path: /team/hooks/}
run: {enabled: true}
receiver:
  ingress: {enabled: true, host: hooks.example.com}
service: {annotations: {example.com/internal: "true"}}
monitoring: {serviceMonitor: true}
