package rehearsal

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestANodeHasAnImageUnderItsFullName(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{
		{Names: []string{"docker.io/library/nginx:latest"}}, {Names: []string{"example.com:5000/shop/web@sha256:ab", "example.com:5000/shop/web:2"}},
	}}}
	for image, lacks := range map[string]bool{
		"nginx": false, "nginx:1": true, "example.com/nginx": true,
		"example.com:5000/shop/web:2": false, "shop/web:2": true, "example.com:5000/shop/web:3@sha256:ab": false, "example.com:5000/shop/web:2@sha256:cd": true,
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: "nginx"}}, InitContainers: []corev1.Container{{Image: image}}}}
		if lacksImage(node, pod, "nginx") != lacks {
			t.Errorf("the node lacks %s: %t", image, !lacks)
		}
		if pod.Spec.InitContainers = nil; lacksImage(node, pod, image) != lacks {
			t.Errorf("the node lacks the guard's image %s: %t", image, !lacks)
		}
	}
}

func TestATagThatIsAlwaysPulledIsPulledAgain(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{{Names: []string{"web@sha256:ab", "web:2"}}}}}
	for image, lacks := range map[string]bool{"web:2": true, "web:2@sha256:ab": false} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image, ImagePullPolicy: corev1.PullAlways}}}}
		if lacksImage(node, pod, "web:2") != lacks {
			t.Errorf("the node lacks %s: %t", image, !lacks)
		}
	}
}

func TestImagesGoToTheEmptiestNodesThatHaveRoomForBothPods(t *testing.T) {
	amounts := func(cpu, pods int64) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU: *resource.NewQuantity(cpu, resource.DecimalSI), corev1.ResourcePods: *resource.NewQuantity(pods, resource.DecimalSI),
			corev1.ResourceMemory: resource.MustParse("1Gi"),
		}
	}
	var nodes []*corev1.Node
	used := map[string]corev1.ResourceList{}
	add := func(name string, cpu, pods int64) {
		nodes, used[name] = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Allocatable: amounts(100, 10)}}), amounts(cpu, pods)
	}
	add("room-for-one-pod", 0, 9)
	add("cpu-for-one-pod", 99, 0)
	for cpu := int64(12); cpu > 0; cpu-- {
		add(fmt.Sprint(cpu), cpu, 8)
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}}}}}
	for count, want := range map[int]int{1: 1 + spareNodes, 100: 12} {
		chosen, err := likelyNodes(nodes, count, []corev1.Pod{pod, pod}, func(node string) (corev1.ResourceList, error) { return used[node], nil })
		var names []string
		for _, node := range chosen {
			names = append(names, node.Name)
		}
		if err != nil || !slices.Equal(names, []string{"1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"}[:want]) {
			t.Errorf("for %d pods it chose %v: %v", count, names, err)
		}
	}
}
