package enforce

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// yaml is any other object.
type yaml string

func (y yaml) String() string { return string(y) }

// A manifest is a workload in the fixture's namespace. Each string holds the
// entries of a YAML flow mapping.
type manifest struct {
	kind, name string
	// labels defaults to the group's label.
	labels, annotations, spec string
	// owner is an entry of ownerReferences.
	owner string
	// podLabels, podAnnotations and podSpec add to the template.
	podLabels, podAnnotations, podSpec string
}

const (
	unlabelled = "app: plain"
	groupLabel = "baton.dev/group: GROUP"
	leave      = `baton.dev/leave: "true"`
	// slowToStop is for podAnnotations: the pod takes its whole grace.
	slowToStop = `sandbox.baton.dev/stop-seconds: "3600"`
	longJob    = `sandbox.baton.dev/run-seconds: "2400"`
)

func entries(all ...string) string {
	return "{" + strings.Join(slices.DeleteFunc(all, func(e string) bool { return e == "" }), ", ") + "}"
}

func (m manifest) String() string {
	if m.labels == "" {
		m.labels = groupLabel
	}
	template := func(restart string) string {
		return fmt.Sprintf("template: {metadata: {labels: %s, annotations: %s}, spec: %s}", entries("app: "+m.name, m.podLabels),
			entries(m.podAnnotations), entries("containers: [{name: app, image: app}]", "restartPolicy: "+restart, m.podSpec))
	}
	var spec string
	switch m.kind {
	case "Deployment", "StatefulSet", "ReplicaSet", "DaemonSet":
		spec = "selector: {matchLabels: {app: " + m.name + "}}, " + template("Always")
	case "ReplicationController":
		spec = template("Always")
	case "Pod":
		spec = "containers: [{name: app, image: app}]"
	case "Job":
		spec = template("Never")
	case "CronJob":
		spec = "jobTemplate: {metadata: {labels: " + entries(m.podLabels) + "}, spec: {" + template("Never") + "}}"
	}
	metadata := entries("name: "+m.name, "namespace: GROUP", "labels: "+entries(m.labels))
	if m.owner != "" {
		metadata = entries(metadata[1:len(metadata)-1], "ownerReferences: ["+m.owner+"]")
	}
	if m.annotations != "" {
		metadata = entries(metadata[1:len(metadata)-1], "annotations: "+entries(m.annotations))
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: %s\nspec: %s\n", apiVersions[m.kind], m.kind, metadata, entries(spec, m.spec))
}

func deployment(name string, n int) manifest {
	return manifest{kind: "Deployment", name: name, spec: fmt.Sprintf("replicas: %d", n)}
}

func (m manifest) annotated(annotations string) manifest { m.annotations = annotations; return m }
func (m manifest) labelled(labels string) manifest       { m.labels = labels; return m }
func (m manifest) pods(annotations string) manifest      { m.podAnnotations = annotations; return m }

// yearly is a CronJob whose last slot was months ago, and whose next is months away.
func yearly(name string) manifest {
	return manifest{kind: "CronJob", name: name, spec: fmt.Sprintf(`schedule: "0 0 1 %d *"`, (time.Now().Month()+5)%12+1)}
}

// byTemplate moves the group's label to the pod template.
func (m manifest) byTemplate() manifest { m.labels, m.podLabels = unlabelled, groupLabel; return m }

// operated gives a manifest a controller of a kind that Baton does not know.
func (s *fixture) operated(m manifest) manifest {
	s.Helper()
	s.apply(yaml(`{apiVersion: v1, kind: ConfigMap, metadata: {name: operator, namespace: GROUP}}`))
	m.owner = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: operator, uid: %s, controller: true}", s.get("ConfigMap/operator").GetUID())
	return m
}

// barePod runs to an end, which it reaches after 40 minutes.
func barePod(name string) manifest {
	return manifest{kind: "Pod", name: name, labels: groupLabel + ", app: " + name, annotations: longJob, spec: "restartPolicy: Never"}
}
