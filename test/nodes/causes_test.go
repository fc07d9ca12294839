//go:build nodes

package nodes_test

import (
	"context"
	"errors"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/baton-k8s/baton/test/nodes"
)

// deployBroken has eu run workloads that cannot start. check requires that status in ap fails, and gives the kubelet's reason for each.
func (s *scenario) deployBroken() (check func()) {
	g := group("broken", s.EU, s.AP)
	s.create(g)
	s.awaitGroup(g, 0)
	image, secret := nodes.Template("wrong-image"), nodes.Template("no-secret")
	image.Spec.Containers[0].Image, image.Spec.Containers[0].ImagePullPolicy = "localhost:1/absent:1", corev1.PullIfNotPresent
	secret.Spec.Volumes = append(secret.Spec.Volumes, corev1.Volume{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "absent"}}})
	secret.Spec.Containers[0].VolumeMounts = append(secret.Spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "key", MountPath: "/key"})
	s.create(nodes.Deployment(plain, g.Name, image), nodes.Deployment(plain, g.Name, secret))
	want := regexp.MustCompile(`(?s)failure +running +broken: Deployment/plain/no-secret is down in eu: FailedMount: .*secret "absent" not found.*` +
		`Deployment/plain/wrong-image is down in eu: (ImagePullBackOff|ErrImagePull).*exit code 2`)
	return func() {
		s.await("status to give the causes", func(ctx context.Context) error {
			out, err := s.Shell(ctx, `kubectl baton status broken --context ap || echo "exit code $?"`)
			if err == nil && !want.MatchString(out) {
				err = errors.New(out)
			}
			return err
		})
	}
}
