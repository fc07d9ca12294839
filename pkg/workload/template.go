package workload

import (
	"encoding/json"
	"hash/fnv"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	// parkedNodeLabel is on no node, so a DaemonSet that selects it has no pods.
	parkedNodeLabel = "baton.dev/parked"
	// maxImagesLength bounds TemplateSummary.Images, which every cluster gossips for every workload.
	maxImagesLength = 200
)

// DecodeTemplate returns a pod template as it is when its workload runs. It returns nil for what is not
// a pod template with containers, as in a custom resource that takes its template from elsewhere.
func DecodeTemplate(text string) *corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	if json.Unmarshal([]byte(text), &template) != nil || len(template.Spec.Containers) == 0 {
		return nil
	}
	delete(template.Spec.NodeSelector, parkedNodeLabel)
	return &template
}

// TemplateSummary is what is kept of a pod template in order to compare it.
type TemplateSummary struct {
	// Digest changes with the template, and is the same in every process.
	Digest uint64
	// Images has the last part of each image's name, as each region may have its own registry.
	Images string
}

// Summarize reduces a pod template.
func Summarize(t *corev1.PodTemplateSpec) TemplateSummary {
	digest := fnv.New64a()
	encoded, _ := t.Marshal() // The generated encoder has no way to fail.
	_, _ = digest.Write(encoded)
	var images []string
	for _, c := range slices.Concat(t.Spec.Containers, t.Spec.InitContainers) {
		name, hash, pinned := strings.Cut(withoutRegistry(c.Image), "@sha256:")
		if pinned {
			name += "@" + hash[:min(len(hash), 12)]
		}
		if name = strings.TrimSuffix(name, ":latest"); !slices.Contains(images, name) {
			images = append(images, name)
		}
	}
	text := strings.Join(images, " ")
	return TemplateSummary{digest.Sum64(), text[:min(len(text), maxImagesLength)]}
}

func withoutRegistry(image string) string { return image[strings.LastIndex(image, "/")+1:] }
