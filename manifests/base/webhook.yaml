apiVersion: v1
kind: Service
metadata:
  name: baton-webhook
  namespace: baton-system
spec:
  selector: {app.kubernetes.io/name: baton}
  ports:
    - {name: https, port: 443, targetPort: webhook}
---
# Baton never writes this object. It keeps the entries that depend on what is in
# the cluster in a second one, baton-derived, which is deleted along with this.
#
# No request may match two entries, nor be sent again: the second call would
# take the parked value for what the user asked.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: baton
  annotations:
    cert-manager.io/inject-ca-from: baton-system/baton-webhook
    admissions.enforcer/disabled: "true" # AKS would otherwise rewrite the namespace selectors.
webhooks:
  - name: workloads.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: Never
    timeoutSeconds: 5
    objectSelector:
      matchExpressions:
        - {key: baton.dev/group, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [baton-system]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [keda.sh], apiVersions: [v1alpha1], resources: [scaledobjects, scaledjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts, cronworkflows]}
    matchConditions:
      # Baton must be able to park when the API server cannot call it.
      - name: not-a-direct-write-by-baton
        expression: >-
          !(request.userInfo.username == 'system:serviceaccount:baton-system:baton' &&
          has(request.options.fieldManager) && request.options.fieldManager == 'baton-direct')
      # Nor may a Deployment's controller need Baton in order to scale its ReplicaSets.
      # Of an operator's writes, Baton sees only those that change the label.
      - name: not-controlled
        expression: >-
          !has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller) ||
          oldObject != null && oldObject.metadata.?labels[?'baton.dev/group'] != object.metadata.?labels[?'baton.dev/group']
      - name: not-being-deleted
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
  - name: failovermanager.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: Never
    timeoutSeconds: 5
    objectSelector:
      matchLabels: {failovermanager: enabled}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [baton-system]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}
    matchConditions:
      - name: not-matched-above
        expression: >-
          !(has(object.metadata.labels) && 'baton.dev/group' in object.metadata.labels) &&
          !(oldObject != null && has(oldObject.metadata.labels) && 'baton.dev/group' in oldObject.metadata.labels)
      - name: not-a-direct-write-by-baton
        expression: >-
          !(request.userInfo.username == 'system:serviceaccount:baton-system:baton' &&
          has(request.options.fieldManager) && request.options.fieldManager == 'baton-direct')
      - name: not-controlled
        expression: >-
          !has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller)
      - name: not-being-deleted
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
  # No selector reaches the label on a pod template.
  - name: templates.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: Never
    timeoutSeconds: 5
    objectSelector:
      matchExpressions:
        - {key: baton.dev/group, operator: DoesNotExist}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [baton-system]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, jobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [keda.sh], apiVersions: [v1alpha1], resources: [scaledjobs]}
      - {operations: [CREATE, UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts]}
    matchConditions:
      # The two lists hold the template's label, if it has one, after and before the write.
      - name: labels-its-pods
        expression: >-
          [[object, oldObject].map(o, o == null ? [] : [
          o.?spec.?template.?metadata.?labels[?'baton.dev/group'],
          o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?'baton.dev/group'],
          o.?spec.?jobTargetRef.?template.?metadata.?labels[?'baton.dev/group']
          ].filter(label, label.hasValue()))].exists(labels,
          object.metadata.?ownerReferences.orValue([]).exists(o, has(o.controller) && o.controller)
          ? size(labels[1]) > 0 && labels[0] != labels[1]
          : size(labels[0]) + size(labels[1]) > 0)
      - name: not-matched-above
        expression: >-
          ![object, oldObject].exists(o, o != null && (o.metadata.?labels[?'baton.dev/group'].hasValue() ||
          request.resource.resource in ['deployments', 'cronjobs'] && o.metadata.?labels[?'failovermanager'].orValue('') == 'enabled'))
      - name: not-a-direct-write-by-baton
        expression: >-
          !(request.userInfo.username == 'system:serviceaccount:baton-system:baton' &&
          has(request.options.fieldManager) && request.options.fieldManager == 'baton-direct')
      - name: not-being-deleted
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
  # This fills in who gives an order, which the policy baton-orders demands. The plugin fills it in itself, and so never waits here.
  - name: orders.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /orders}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: Never
    timeoutSeconds: 2
    rules:
      - {operations: [CREATE], apiGroups: [baton.dev], apiVersions: [v1alpha1], resources: [failoverorders]}
    matchConditions:
      - name: does-not-name-its-user
        expression: object.?spec.?orderedBy.orValue('') != request.userInfo.username
  # This keeps Baton's ServiceAccount to copies of step Jobs. An admission policy cannot look the original up.
  - name: steps.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /steps}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: Never
    timeoutSeconds: 5
    rules:
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    matchConditions:
      - name: by-baton
        expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton'
---
# Another project's webhook may change a workload on any write, and the policies in confinement.yaml would then refuse
# a park or a restore. Baton sends a refused write again with fieldValidation=Ignore, and these entries take the other
# changes out of it. The API server calls configurations in the order of their names, so this one comes last.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-baton
  annotations:
    cert-manager.io/inject-ca-from: baton-system/baton-webhook
    admissions.enforcer/disabled: "true" # AKS would otherwise rewrite the namespace selectors.
webhooks:
  - name: own-writes.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /own-writes}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 2
    objectSelector:
      matchExpressions:
        - {key: baton.dev/group, operator: DoesNotExist}
    rules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets]}
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, cronjobs/status, jobs, jobs/status]}
      - {operations: [UPDATE], apiGroups: [keda.sh], apiVersions: [v1alpha1], resources: [scaledjobs]}
      - {operations: [UPDATE], apiGroups: [argoproj.io], apiVersions: [v1alpha1], resources: [rollouts, rollouts/status]}
    matchConditions:
      - name: sent-again-by-baton
        expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton' && request.options.?fieldValidation.orValue('') == 'Ignore'
  # This one takes the labelled objects, of any kind.
  - name: own-labelled-writes.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /own-writes}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 2
    objectSelector:
      matchExpressions:
        - {key: baton.dev/group, operator: Exists}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
      - {operations: [UPDATE], apiGroups: [batch, argoproj.io], apiVersions: ["*"], resources: ["*/status"]}
    matchConditions:
      - name: sent-again-by-baton
        expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton' && request.options.?fieldValidation.orValue('') == 'Ignore'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: baton
  annotations:
    cert-manager.io/inject-ca-from: baton-system/baton-webhook
    admissions.enforcer/disabled: "true" # AKS would otherwise rewrite the namespace selectors.
webhooks:
  - name: policies.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [baton.dev], apiVersions: [v1alpha1], resources: [failoverpolicies]}
    matchConditions:
      - name: spec-changed
        expression: oldObject == null || object.spec != oldObject.spec
  # These fail open, so that they can be applied before Baton is up.
  # Baton reports a fault in them that gets past.
  - name: setup.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /validate}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [baton.dev], apiVersions: [v1alpha1], resources: [fleets, failoverkinds]}
      - {operations: [CREATE], apiGroups: [baton.dev], apiVersions: [v1alpha1], resources: [failovergroups]}
    matchConditions:
      - name: spec-changed
        expression: oldObject == null || object.spec != oldObject.spec
  # This one only warns of a label that has no effect. Its conditions leave out the kinds that Baton parks and those that
  # run no pods, so that a chart's other objects never wait for Baton. A test keeps them equal to pkg/workload/podless.go.
  - name: labels.baton.dev
    clientConfig:
      service: {name: baton-webhook, namespace: baton-system, path: /labels}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 1
    objectSelector:
      matchExpressions:
        - {key: baton.dev/group, operator: Exists}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [baton-system]}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    matchConditions:
      - name: core-kind-that-is-mistaken-for-a-member
        expression: request.resource.group != '' || request.resource.resource in ['namespaces', 'replicationcontrollers']
      - name: not-a-podless-group
        expression: >-
          !(request.resource.group in [
          'admissionregistration.k8s.io', 'apiextensions.k8s.io', 'apiregistration.k8s.io', 'apps', 'autoscaling', 'batch', 'certificates.k8s.io',
          'coordination.k8s.io', 'discovery.k8s.io', 'events.k8s.io', 'flowcontrol.apiserver.k8s.io', 'metrics.k8s.io', 'networking.k8s.io',
          'node.k8s.io', 'policy', 'rbac.authorization.k8s.io', 'resource.k8s.io', 'scheduling.k8s.io', 'storage.k8s.io', 'acme.cert-manager.io',
          'autoscaling.k8s.io', 'baton.dev', 'bitnami.com', 'cert-manager.io', 'cilium.io', 'cloud.google.com', 'configuration.konghq.com',
          'crd.projectcalico.org', 'elbv2.k8s.aws', 'external-secrets.io', 'externaldns.k8s.io', 'gateway.networking.k8s.io', 'keda.sh', 'kyverno.io',
          'monitoring.googleapis.com', 'networking.gke.io', 'networking.istio.io', 'policy.linkerd.io', 'projectcalico.org', 'projectcontour.io',
          'route.openshift.io', 'secrets-store.csi.x-k8s.io', 'secrets.hashicorp.com', 'security.istio.io', 'snapshot.storage.k8s.io',
          'telemetry.istio.io', 'traefik.io'])
      - name: not-a-podless-resource
        expression: >-
          !(request.resource.resource + '.' + request.resource.group in [
          'alertmanagerconfigs.monitoring.coreos.com', 'podmonitors.monitoring.coreos.com', 'probes.monitoring.coreos.com',
          'prometheusrules.monitoring.coreos.com', 'scrapeconfigs.monitoring.coreos.com', 'servicemonitors.monitoring.coreos.com',
          'analysistemplates.argoproj.io', 'workflowtemplates.argoproj.io', 'grafanadashboards.grafana.integreatly.org',
          'vmpodscrapes.operator.victoriametrics.com', 'vmrules.operator.victoriametrics.com', 'vmservicescrapes.operator.victoriametrics.com'])
      - name: not-parked-by-baton
        expression: request.resource.group != 'argoproj.io' || !(request.resource.resource in ['rollouts', 'cronworkflows'])
      # Nobody reads the warnings that a controller gets.
      - name: not-controlled
        expression: >-
          !has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(o, has(o.controller) && o.controller)
      - name: not-being-deleted
        expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-sweep
rules:
  # Parking and restoring.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects, scaledjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts, cronworkflows]
    verbs: [get, list, watch, patch]
  # Promoting, demoting and fencing.
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  # Running step Jobs. The webhook's entry steps.baton.dev refuses any other.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
  # Marking the slots and the Jobs that other clusters ran.
  - apiGroups: [batch]
    resources: [cronjobs/status, jobs/status]
    verbs: [patch]
  - apiGroups: [argoproj.io]
    resources: [cronworkflows/status]
    verbs: [patch]
  # Ending the update of a parked Rollout.
  - apiGroups: [argoproj.io]
    resources: [rollouts/status]
    verbs: [patch]
  # Tracing pods to their Rollout or CronWorkflow.
  - apiGroups: [argoproj.io]
    resources: [experiments, analysisruns, workflows]
    verbs: [get, list, watch]
  # Proving that pods are gone, and stopping those that parking does not.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  # Only events say why a pod cannot be created, or cannot mount a volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Following kinds as they are declared and installed.
  - apiGroups: [baton.dev]
    resources: [failoverkinds]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [baton]
    verbs: [list, watch]
  # It is created by server-side apply, for which RBAC can limit create to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [baton-derived]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: baton-sweep
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: baton-sweep}
subjects:
  - {kind: ServiceAccount, name: baton, namespace: baton-system}
