apiVersion: apps/v1
kind: Deployment
metadata:
  name: baton
  namespace: baton-system
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: baton}
  template:
    metadata:
      labels: {app.kubernetes.io/name: baton}
      annotations: {kubectl.kubernetes.io/default-container: gossip}
    spec:
      serviceAccountName: baton
      priorityClassName: baton
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      # The image names the user. OpenShift assigns its own, and refuses a pod that names another.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      affinity:
        # Preferred, so that a cluster with one node can run Baton, and one with
        # two can roll it. Only pods of one revision repel each other: the old
        # ones are about to go, and must not push the new ones together.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: baton}
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: baton}
      initContainers:
        # A native sidecar: it starts before the webhook and stops after it.
        - name: gossip
          restartPolicy: Always
          image: baton
          command: [/gossip]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --replica=$(POD_NAME)
            - --pod-uid=$(POD_UID)
            - --identity-dir=/etc/baton/identity
            - --mesh-listen=:7946
            - --replica-address=[$(POD_IP)]:7946
            - --verdict-listen=127.0.0.1:7947
            - --public-listen=:8080
            - --metrics-listen=:8081
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: mesh, containerPort: 7946}
            - {name: guard, containerPort: 7948, protocol: UDP}
            - {name: public, containerPort: 8080}
            - {name: gossip-metrics, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: 8081}
            timeoutSeconds: 5
          # Neither container has a CPU limit: throttling would delay a renewal or a park.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # Of this, 1536Mi is for the processes that run FailoverPolicies. If they filled the container, all of it would be killed.
            limits: {memory: 3584Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: identity, mountPath: /etc/baton/identity, readOnly: true}
            - {name: guard, mountPath: /etc/baton/guard, readOnly: true}
      containers:
        - name: webhook
          image: baton
          command: [/webhook]
          args:
            - --namespace=$(POD_NAMESPACE)
            - --replica=$(POD_NAME)
            - --listen=:10250
            - --cert-dir=/etc/baton/webhook
            - --gossip=http://127.0.0.1:7947
            - --metrics-listen=:8082
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: webhook-metrics, containerPort: 8082}
          readinessProbe:
            httpGet: {path: /readyz, port: 8082}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: 8082}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: webhook, mountPath: /etc/baton/webhook, readOnly: true}
      volumes:
        - name: identity
          secret: {secretName: baton-identity}
        - name: guard
          secret: {secretName: baton-guard}
        - name: webhook
          secret: {secretName: baton-webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: baton
  namespace: baton-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: baton}
