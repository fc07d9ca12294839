# What kwok does in a kubelet's place. nodes.go describes the annotations.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-register}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: .status.phase, operator: NotIn, values: [Running]}
  next:
    statusTemplate: "phase: Running"
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending, Running]}
      - {key: ".spec.containers[0].image", operator: NotIn, values: [endless-pull]} # A pod of this image stays Pending.
      - key: >-
          (if .metadata.annotations["sandbox.baton.dev/ready"] == "false" then "False" else "True" end) as $wanted
          | if .status.phase == "Running" and any(.status.conditions[]?; .type == "Ready" and .status == $wanted) then "settled" else "due" end
        operator: In
        values: [due]
  next:
    statusTemplate: |
      {{ $ready := ne (dig "metadata" "annotations" "sandbox.baton.dev/ready" "" .) "false" }}
      {{ $start := or .status.startTime Now }}
      phase: Running
      startTime: {{ Quote $start }}
      podIP: {{ or .status.podIP PodIP | Quote }}
      conditions:
      - {type: Initialized, status: "True", lastTransitionTime: {{ Quote $start }} }
      {{ range list "ContainersReady" "Ready" }}
      - {type: {{ . }}, status: "{{ if $ready }}True{{ else }}False{{ end }}", lastTransitionTime: {{ Quote Now }} }
      {{ end }}
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: {{ $ready }}, state: {running: {startedAt: {{ Quote $start }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-succeed}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.restartPolicy, operator: In, values: [Never, OnFailure]}
  delay:
    durationFrom:
      expressionFrom: >-
        (.status.startTime | fromdate) + (.metadata.annotations["sandbox.baton.dev/run-seconds"] // "0" | tonumber) | todate
  next:
    statusTemplate: |
      phase: Succeeded
      conditions:
      - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ Quote Now }} }
      containerStatuses:
      {{ range .spec.containers }}
      - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: false, state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ Quote Now }} } } }
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-exit}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  delay:
    durationFrom:
      # deletionTimestamp is when the grace ends.
      expressionFrom: >-
        .metadata
        | (.annotations["sandbox.baton.dev/stop-seconds"] // "0" | tonumber) as $needs
        | (.deletionTimestamp | fromdate) - ([(.deletionGracePeriodSeconds // 0) - $needs, 0] | max) | todate
  next:
    delete: true
