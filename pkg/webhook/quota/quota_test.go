package quota

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/controlplane"
)

// Beside this container, a guard requests 10m and 16Mi.
const application = `containers: [{name: a, image: a, resources: {requests: {cpu: 100m, memory: 100Mi}}}]`

func TestQuotaFault(t *testing.T) {
	const (
		exact = `spec: {hard: {requests.cpu: 300m}}`
		short = "requests.cpu by 30m"
	)
	scoped := func(scope string) string { return `spec: {hard: {requests.cpu: 300m}, ` + scope + `}` }
	priority := func(operator string) string {
		return scoped(`scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: ` + operator + `, values: [high]}]}`)
	}
	for name, c := range map[string]struct {
		quota, limits, pod string
		live, guarded      int
		want               string
	}{
		"a standby":                       {quota: exact, want: short},
		"just enough for the guards":      {quota: `spec: {hard: {requests.cpu: 330m}}`},
		"too small without guards":        {quota: `spec: {hard: {requests.cpu: 299m}}`},
		"too few pods without guards":     {quota: `spec: {hard: {requests.cpu: 300m, pods: 2}}`},
		"full of what pods do not use":    {quota: `{spec: {hard: {requests.cpu: 300m, secrets: 1}}, status: {used: {secrets: 2}}}`, want: short},
		"two resources":                   {quota: `spec: {hard: {cpu: 310m, requests.memory: 320M}}`, want: "cpu by 20m and its requests.memory by 43Mi"},
		"other pods use some":             {quota: `{spec: {hard: {requests.cpu: 1300m}}, status: {used: {requests.cpu: 1}}}`, want: short},
		"an active that is short of pods": {quota: `{` + exact + `, status: {used: {requests.cpu: 220m}}}`, live: 2, guarded: 2, want: short},
		"pods that predate the guard":     {quota: `{` + exact + `, status: {used: {requests.cpu: 300m}}}`, live: 3, want: short},
		"a rollout's extra pod":           {quota: `{spec: {hard: {requests.cpu: 440m}}, status: {used: {requests.cpu: 440m}}}`, live: 4, guarded: 4},
		"a status that lags":              {quota: exact, live: 2, guarded: 2, want: short},
		"pods that get no guard":          {quota: exact, pod: `hostPID: true, ` + application},
		"BestEffort pods":                 {quota: `spec: {hard: {pods: 3}}`, pod: `containers: [{name: a}]`},
		"requests taken from limits":      {quota: exact, pod: `containers: [{name: a, resources: {limits: {cpu: 100m}}}]`, want: short},
		"a LimitRange's defaults":         {quota: exact, limits: `{type: Container, defaultRequest: {cpu: 100m}}`, pod: `containers: [{name: a}]`, want: short},
		"a LimitRange's minimum":          {quota: exact, limits: `{type: Container, min: {cpu: 50m}}`, want: "requests.cpu by 150m"},
		"a scope that matches":            {quota: scoped(`scopes: [NotTerminating, NotBestEffort]`), want: short},
		"a scope that does not":           {quota: scoped(`scopes: [Terminating]`)},
		"a scope that is not known":       {quota: scoped(`scopes: [Novel]`)},
		"a priority class that matches":   {quota: priority("In"), pod: `priorityClassName: high, ` + application, want: short},
		"a priority class that does not":  {quota: priority("NotIn"), pod: `priorityClassName: high, ` + application},
		"the default priority class":      {quota: priority("NotIn")},
		"no affinity across namespaces":   {quota: scoped(`scopes: [CrossNamespacePodAffinity]`)},
		"affinity across namespaces": {quota: scoped(`scopes: [CrossNamespacePodAffinity]`), want: short,
			pod: `affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaces: [other]}]}}, ` + application},
	} {
		quota := fromYAML[corev1.ResourceQuota](t, c.quota)
		quota.Namespace, quota.Name = "shop", "compute"
		if c.pod == "" {
			c.pod = application
		}
		if c.want != "" {
			c.want = "ResourceQuota shop/compute has room for the pods of Deployment/shop/web, but not for their guards; raise its " + c.want
		}
		demand := Demand{Key: "Deployment/shop/web", Template: ReadTemplate(podTemplate(t, c.pod)), Wanted: 3, Live: c.live, Guarded: c.guarded}
		if got := Fault([]*corev1.ResourceQuota{&quota}, fromYAML[[]corev1.LimitRangeItem](t, "["+c.limits+"]"), []Demand{demand}); got != c.want {
			t.Errorf("%s: the fault is %q, want %q", name, got, c.want)
		}
	}
}

func TestWorkloadsShareAQuota(t *testing.T) {
	quota := fromYAML[corev1.ResourceQuota](t, `spec: {hard: {requests.cpu: 410m}}`)
	optedOut := podTemplate(t, application)
	optedOut.Annotations = map[string]string{"baton.dev/guard": "false"}
	got := Fault([]*corev1.ResourceQuota{&quota}, nil, []Demand{
		{Key: "c", Template: ReadTemplate(podTemplate(t, application)), Wanted: 1},
		{Key: "b", Template: ReadTemplate(podTemplate(t, application)), Wanted: 2},
		{Key: "a", Template: ReadTemplate(optedOut), Wanted: 1},
	})
	if !strings.HasSuffix(got, "the pods of b and 1 more, but not for their guards; raise its requests.cpu by 20m") {
		t.Errorf("the fault is %q", got)
	}
}

// The API server must admit the guarded pods under each LimitRange, in the same QoS class,
// and they must then use exactly the quota that Fault asked for.
func TestTheAPIServerAgrees(t *testing.T) {
	plane, err := controlplane.Start(t.Context(), controlplane.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer plane.Stop()
	const (
		sized    = `resources: {requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: 220m, memory: 128Mi}}`
		defaults = `{type: Container, default: {cpu: 1, memory: 1Gi, ephemeral-storage: 1Gi}, defaultRequest: {cpu: 500m}, maxLimitRequestRatio: {cpu: 2}}`
	)
	for namespace, c := range map[string]struct{ pod, limits string }{
		"defaults":   {`containers: [{name: a, image: a}]`, defaults},
		"ratio":      {`containers: [{name: a, image: a, ` + sized + `}]`, `{type: Container, min: {memory: 64Mi}, maxLimitRequestRatio: {cpu: 1.3, memory: 1}}`},
		"guaranteed": {`containers: [{name: a, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]`, `{type: Container, min: {cpu: 150m}}`},
		"budget":     {`resources: {limits: {cpu: 220m, memory: 128Mi}}, containers: [{name: a, image: a, ` + sized + `}]`, `{type: Container, default: {cpu: 1, memory: 1Gi}}`},
		"users": {`initContainers: [{name: i, image: a, securityContext: {runAsUser: 1}, resources: {limits: {cpu: 2, memory: 64Mi}}}], ` +
			`containers: [{name: a, image: a, securityContext: {runAsUser: 2}, ` + sized + `}]`, `{type: Pod, max: {cpu: 4}}`},
	} {
		t.Run(namespace, func(t *testing.T) {
			ctx, api := t.Context(), plane.Client
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }
			check(api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
			check(api.Create(ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}))
			ranges := &corev1.LimitRange{ObjectMeta: named("limits"), Spec: corev1.LimitRangeSpec{Limits: fromYAML[[]corev1.LimitRangeItem](t, "["+c.limits+"]")}}
			check(api.Create(ctx, ranges))

			// A dry run returns the pod as a webhook would get it.
			template := podTemplate(t, c.pod)
			bare, err := plane.Clientset.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: named("bare"), Spec: template.Spec},
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			check(err)
			quota := &corev1.ResourceQuota{ObjectMeta: named("compute"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{}}}
			used := corev1.ResourceList{}
			for name, amount := range usage(bare) {
				if strings.Contains(string(name), ".") {
					quota.Spec.Hard[name], used[name] = times(amount, 2), resource.Quantity{}
				}
			}
			demands := []Demand{{Key: "web", Template: ReadTemplate(template), Wanted: 2}}
			fault := Fault([]*corev1.ResourceQuota{quota}, ranges.Spec.Limits, demands)
			for _, raise := range regexp.MustCompile(`its (\S+) by (\S+)`).FindAllStringSubmatch(fault, -1) {
				hard := quota.Spec.Hard[corev1.ResourceName(raise[1])]
				hard.Add(resource.MustParse(raise[2]))
				quota.Spec.Hard[corev1.ResourceName(raise[1])] = hard
			}
			check(api.Create(ctx, quota))
			quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: used} // No quota controller runs here.
			check(api.Status().Update(ctx, quota))
			awaitQuota(t, plane, bare)

			for i := range 2 {
				pod := &corev1.Pod{ObjectMeta: named(fmt.Sprint("web-", i)), Spec: *bare.Spec.DeepCopy()}
				inject.NewPlan(pod).Apply(pod, "payments", inject.SidecarConfig{Image: "guard", Limits: ranges.Spec.Limits})
				check(api.Create(ctx, pod))
				if pod.Status.QOSClass != bare.Status.QOSClass {
					t.Errorf("the guard made a %s pod %s", bare.Status.QOSClass, pod.Status.QOSClass)
				}
			}
			quota, err = plane.Clientset.CoreV1().ResourceQuotas(namespace).Get(ctx, quota.Name, metav1.GetOptions{})
			check(err)
			for name, hard := range quota.Spec.Hard {
				if used := quota.Status.Used[name]; !used.Equal(hard) {
					t.Errorf("the pods use %s of %s, but %q raised it to %s", &used, name, fault, &hard)
				}
			}
			demands[0].Live, demands[0].Guarded = 2, 2
			if fault := Fault([]*corev1.ResourceQuota{quota}, ranges.Spec.Limits, demands); fault != "" {
				t.Errorf("with all pods running, the fault is %q", fault)
			}
		})
	}
}

// awaitQuota waits until admission knows of the namespace's quota, and so refuses a pod that is far too large for it.
func awaitQuota(t *testing.T, plane *controlplane.ControlPlane, like *corev1.Pod) {
	t.Helper()
	large := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Spec: *like.Spec.DeepCopy()}
	for i := range 5 {
		large.Spec.Containers = append(large.Spec.Containers, corev1.Container{Name: fmt.Sprint("extra-", i), Image: "a", Resources: like.Spec.Containers[0].Resources})
	}
	large.Spec.Resources = nil
	var refusal error
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 30*time.Second, true, func(ctx context.Context) (bool, error) {
		_, refusal = plane.Clientset.CoreV1().Pods(like.Namespace).Create(ctx, large, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return refusal != nil && strings.Contains(refusal.Error(), "exceeded quota"), nil
	})
	if err != nil {
		t.Fatalf("the quota is not enforced: %v", refusal)
	}
}
