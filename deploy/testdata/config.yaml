config:
  defaults:
    api-url: ${API_URL}
  receivers:
    ci:
      repo: acme/api
      token: ${CI_TOKEN}
    deploy:
      repo: acme/deploy
      app-id: 7001
      private-key-file: private-key
serviceAccount: {create: true, annotations: {example.com/role: hookmend}}
extraVolumes: [{name: ca, configMap: {name: private-ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/ssl/certs/private-ca.pem, subPath: ca.pem}]
