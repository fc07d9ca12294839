package quota

import (
	"slices"
	"strconv"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// Template says whether a pod template's pods can have guards, and what they then use of a quota. It is never changed.
type Template struct {
	// Obstacle says why its pods cannot be guarded, and is empty if they can.
	Obstacle string

	// outline is the result of the function outline, as protobuf. Templates with the same outline share one copy.
	outline unique.Handle[string]
	// guarded means that its pods get guards.
	guarded bool
	// crossNamespace means that its pods match the quota scope CrossNamespacePodAffinity.
	crossNamespace bool
}

// ParseTemplate is ReadTemplate for JSON. It returns nil where workload.DecodeTemplate does, and admission then judges each pod by itself.
func ParseTemplate(text string) *Template {
	if template := workload.DecodeTemplate(text); template != nil {
		return ReadTemplate(template)
	}
	return nil
}

// WithoutGuards returns the same template for a workload whose pods get no guard.
func (t *Template) WithoutGuards() *Template {
	bare := *t
	bare.guarded = false
	return &bare
}

// ReadTemplate reduces a pod template. The result keeps no reference to t.
func ReadTemplate(t *corev1.PodTemplateSpec) *Template {
	obstacle := inject.NewPlan(&corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}).Obstacle
	encoded, _ := outline(t).Marshal() // The generated encoder has no way to fail.
	return &Template{
		Obstacle: obstacle, outline: unique.Make(string(encoded)), crossNamespace: crossesNamespaces(t.Spec.Affinity),
		guarded: obstacle == "" && !guard.OptsOut(t.Annotations[workload.AnnotationGuard]),
	}
}

// outline returns a pod with only the fields that decide which guards it gets, which quotas count it, and for how much.
// Names and images are replaced by numbers, as all that matters is which of them are equal.
func outline(t *corev1.PodTemplateSpec) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}, Spec: corev1.PodSpec{
		Resources: t.Spec.Resources, SecurityContext: t.Spec.SecurityContext,
		PriorityClassName: t.Spec.PriorityClassName, ActiveDeadlineSeconds: t.Spec.ActiveDeadlineSeconds,
	}}
	var images []string
	reduce := func(containers []corev1.Container) (reduced []corev1.Container) {
		for _, c := range containers {
			name := strconv.Itoa(len(images))
			images = append(images, c.Image)
			if profile, ok := t.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+c.Name]; ok {
				pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+name] = profile
			}
			reduced = append(reduced, corev1.Container{
				Name: name, Image: strconv.Itoa(slices.Index(images, c.Image)),
				Resources: c.Resources, RestartPolicy: c.RestartPolicy, SecurityContext: c.SecurityContext,
			})
		}
		return reduced
	}
	pod.Spec.Containers, pod.Spec.InitContainers = reduce(t.Spec.Containers), reduce(t.Spec.InitContainers)
	return pod
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	var required []corev1.PodAffinityTerm
	var preferred []corev1.WeightedPodAffinityTerm
	if a := affinity.PodAffinity; a != nil {
		required, preferred = a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution
	}
	if a := affinity.PodAntiAffinity; a != nil {
		required = slices.Concat(required, a.RequiredDuringSchedulingIgnoredDuringExecution)
		preferred = slices.Concat(preferred, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	return slices.ContainsFunc(required, crosses) ||
		slices.ContainsFunc(preferred, func(term corev1.WeightedPodAffinityTerm) bool { return crosses(term.PodAffinityTerm) })
}

// pods returns one of the template's pods as the API server would admit it, without its guards and with them.
func (t *Template) pods(limits []corev1.LimitRangeItem) (bare, guarded *corev1.Pod) {
	bare = &corev1.Pod{}
	_ = bare.Unmarshal([]byte(t.outline.Value())) // ReadTemplate encoded it.
	ApplyDefaults(&bare.Spec, limits)
	plan := inject.NewPlan(bare)
	if !t.guarded || plan.Obstacle != "" {
		return bare, bare
	}
	guarded = bare.DeepCopy()
	plan.Apply(guarded, "", inject.SidecarConfig{Limits: limits})
	ApplyDefaults(&guarded.Spec, limits)
	return bare, guarded
}

// ApplyDefaults does what the API server does to a pod and not to a template. A missing request is
// taken from the limit, and LimitRanger then fills in what is still missing.
func ApplyDefaults(spec *corev1.PodSpec, limits []corev1.LimitRangeItem) {
	requested := corev1.ResourceList{}
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			r := &containers[i].Resources
			fill(&r.Requests, r.Limits)
			fill(&requested, r.Requests)
			for _, item := range limits {
				if item.Type == corev1.LimitTypeContainer {
					fill(&r.Limits, item.Default)
					fill(&r.Requests, item.DefaultRequest)
				}
			}
		}
	}
	if r := spec.Resources; r != nil {
		// A pod's own request is the sum of its containers' if they have any, and otherwise its limit.
		for name, limit := range r.Limits {
			if _, summed := requested[name]; !summed {
				fill(&r.Requests, corev1.ResourceList{name: limit})
			}
		}
	}
}

// fill copies the defaults that a list lacks into it.
func fill(list *corev1.ResourceList, defaults corev1.ResourceList) {
	for name, amount := range defaults {
		if _, set := (*list)[name]; set {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = amount
	}
}
