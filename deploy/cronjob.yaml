# Set both images and --repo below, then:
#   kubectl create secret generic hookmend --from-file=github-token
#   kubectl apply -f cronjob.yaml
# Rendered from the chart by: go test ./deploy -run TestThePlainManifest -update
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hookmend
  labels:
    app.kubernetes.io/name: hookmend
    app.kubernetes.io/instance: "hookmend"
  annotations:
    # The ledger may hold the only copy of a payload.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: "5Gi"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hookmend
  labels:
    app.kubernetes.io/name: hookmend
    app.kubernetes.io/instance: "hookmend"
spec:
  schedule: "*/5 * * * *"
  suspend: false
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  successfulJobsHistoryLimit: 2
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # --timeout, and time to start and then to send alerts and metrics.
      activeDeadlineSeconds: 360
      backoffLimit: 1
      podFailurePolicy:
        rules:
          # A wrong command line or an open gap is the same on a second try.
          - action: FailJob
            onExitCodes: {containerName: reconcile, operator: In, values: [2, 3]}
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        metadata:
          labels:
            app.kubernetes.io/name: hookmend
            app.kubernetes.io/instance: "hookmend"
            app.kubernetes.io/component: reconcile
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # A Service named hookmend would otherwise set HOOKMEND_ variables.
          enableServiceLinks: false
          terminationGracePeriodSeconds: 45
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - name: migrate
              image: "hookmend:0.1.0"
              imagePullPolicy: IfNotPresent
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              args: [migrate]
              env:
                - name: HOOKMEND_LEDGER
                  value: /var/lib/hookmend/ledger.db
                - name: HOOKMEND_ALERT_WEBHOOK_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-webhook-url, optional: true}}
                - name: HOOKMEND_ALERT_SLACK_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-slack-url, optional: true}}
                - name: HOOKMEND_ALERT_PAGERDUTY_KEY
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-pagerduty-key, optional: true}}
                - name: HOOKMEND_HEARTBEAT_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: heartbeat-url, optional: true}}
              resources:
                limits:
                  memory: 512Mi
                requests:
                  cpu: 100m
                  memory: 64Mi
              volumeMounts:
                - {name: credential, mountPath: /etc/hookmend, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: ledger, mountPath: /var/lib/hookmend}
          containers:
            - name: reconcile
              image: "hookmend:0.1.0"
              imagePullPolicy: IfNotPresent
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              args:
                - reconcile
                - --timeout=240s
                - --repo=OWNER/NAME
                - --token-file=/etc/hookmend/github-token
              env:
                - name: HOOKMEND_LEDGER
                  value: /var/lib/hookmend/ledger.db
                - name: HOOKMEND_ALERT_WEBHOOK_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-webhook-url, optional: true}}
                - name: HOOKMEND_ALERT_SLACK_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-slack-url, optional: true}}
                - name: HOOKMEND_ALERT_PAGERDUTY_KEY
                  valueFrom: {secretKeyRef: {name: "hookmend", key: alert-pagerduty-key, optional: true}}
                - name: HOOKMEND_HEARTBEAT_URL
                  valueFrom: {secretKeyRef: {name: "hookmend", key: heartbeat-url, optional: true}}
              resources:
                limits:
                  memory: 512Mi
                requests:
                  cpu: 100m
                  memory: 64Mi
              volumeMounts:
                - {name: credential, mountPath: /etc/hookmend, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: ledger, mountPath: /var/lib/hookmend}
          volumes:
            - name: credential
              secret:
                secretName: "hookmend"
                items: [{key: github-token, path: github-token}]
            - {name: tmp, emptyDir: {}}
            - name: ledger
              persistentVolumeClaim: {claimName: "hookmend"}
