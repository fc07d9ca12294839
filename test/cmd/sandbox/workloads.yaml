# The demo's workloads. Every cluster gets them unchanged.
apiVersion: v1
kind: Namespace
metadata: {name: billing}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consumer
  namespace: billing
  labels: {baton.dev/group: payments}
  annotations: {baton.dev/wave: "1"}
spec:
  replicas: 3
  selector:
    matchLabels: {app: consumer}
  template:
    metadata:
      labels: {app: consumer}
    spec:
      serviceAccountName: consumer
      terminationGracePeriodSeconds: 2
      containers: [{name: app, image: consumer}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
  namespace: billing
  labels: {baton.dev/group: payments}
spec:
  replicas: 2
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      terminationGracePeriodSeconds: 2
      containers: [{name: app, image: ledger}]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: invoices
  namespace: billing
  labels: {baton.dev/group: payments}
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 2
          containers: [{name: app, image: invoices}]
