package inject

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/guard"
)

// Each field that a rehearsal pod must keep has "needed" in it, and each that it must drop has "harmful".
const everything = `
metadata: {labels: {app: harmful}, annotations: {inject: harmful}}
spec:
  serviceAccountName: needed-1
  priorityClassName: harmful
  hostname: harmful
  imagePullSecrets: [{name: needed-2}]
  resourceClaims: [{name: harmful}]
  volumes:
    - {name: a, secret: {secretName: needed-3}}
    - {name: b, projected: {sources: [{configMap: {name: needed-4}}, {serviceAccountToken: {path: harmful}}]}}
    - {name: c, persistentVolumeClaim: {claimName: harmful}}
    - {name: d, hostPath: {path: /harmful}}
    - {name: e, csi: {driver: harmful}}
    - {name: f, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: harmful}}}}
  initContainers: [{name: migrate, image: needed-5, command: [sh, -c, harmful]}]
  containers:
    - name: app
      image: needed-6
      args: [harmful]
      securityContext: {privileged: true, capabilities: {add: [harmful]}}
      env: [{name: A, valueFrom: {secretKeyRef: {name: needed-7, key: k}}}]
      envFrom: [{configMapRef: {name: needed-8}}]
      ports: [{name: harmful, containerPort: 80, hostPort: 80}]
      resources: {limits: {example.com/harmful: 1}}
      volumeMounts: [{name: a, mountPath: /a, subPath: needed-9}, {name: c, mountPath: /harmful}]
      volumeDevices: [{name: f, devicePath: /harmful}]
      livenessProbe: {exec: {command: [harmful]}}
      lifecycle: {postStart: {exec: {command: [harmful]}}}
`

func TestARehearsalPodKeepsWhatAKubeletNeedsAndNothingHarmful(t *testing.T) {
	for _, guarded := range []bool{false, true} {
		pod := Rehearsal(parse(everything), config, guarded)
		text := string(must(yaml.Marshal(pod)))
		if strings.Contains(text, "harmful") || hasPrivileged(&pod.Spec) || strings.Count(text, "needed-") != 9 || ReadGuardStatus(pod).Armed() != guarded {
			t.Errorf("with guarded %t, the pod is\n%s", guarded, text)
		}
		if *pod.Spec.AutomountServiceAccountToken || len(pod.Spec.ReadinessGates) == 0 || pod.Spec.ActiveDeadlineSeconds == nil {
			t.Error("the pod could get a token or traffic, or outlive Baton")
		}
		for _, c := range containers(&pod.Spec) {
			if !slices.Contains([]string{program, guard.InstalledProgram}, c.Command[0]) {
				t.Errorf("container %s runs %v", c.Name, c.Command)
			}
		}
	}
}
