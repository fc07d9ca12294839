package install

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/manifests"
	"github.com/baton-k8s/baton/monitoring"
	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

const (
	generatedNotice = "# kubectl baton init writes this file anew each time. Do not edit it.\n"

	kustomization = `# This file is yours: add patches here. kubectl baton init never changes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - baton.yaml
  - member.yaml
`
)

// Save writes the whole tree, and returns the files that changed. release is as for [Chart].
func (t *Tree) Save(release string) ([]Written, error) {
	if err := t.validate(); err != nil {
		return nil, err
	}
	if t.settings.Image == "" {
		return nil, errors.New("name Baton's image with --image, such as registry.example.com/baton:dev")
	}
	shared, err := Shared(t.settings.Image)
	if err != nil {
		return nil, err
	}
	files, err := t.fleetWideFiles(release)
	if err != nil {
		return nil, err
	}
	for _, m := range t.Members() {
		own, err := t.memberFiles(m, shared)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name, err)
		}
		files = append(files, own...)
	}
	return t.write(append(files, file{t.checksumsFile(), listChecksums(t.Dir, files), overwrite}))
}

// SaveCertificates writes only the keys and the Fleet, so that a newer plugin does not upgrade the manifests unasked.
func (t *Tree) SaveCertificates() ([]Written, error) {
	if err := t.validate(); err != nil {
		return nil, err
	}
	return t.write(nil)
}

// write writes the keys first and the Fleet last, so that an interrupted run never pins a CA whose key is lost.
func (t *Tree) write(others []file) ([]Written, error) {
	var keys []file
	for _, m := range t.Members() {
		own, err := t.keyFiles(m)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name, err)
		}
		keys = append(keys, own...)
	}
	if len(keys) > 0 {
		keys = slices.Insert(keys, 0, file{filepath.Join(t.Keys, ".gitignore"), []byte("*\n"), private})
	}
	fleet, err := t.fleet.marshal()
	if err != nil {
		return nil, err
	}
	checksums, _ := os.ReadFile(t.checksumsFile()) // Without the list, every generated file that changes is backed up.
	return writeFiles(slices.Concat(keys, others, []file{{t.FleetFile(), fleet, overwrite}}), checksums)
}

// fleetWideFiles returns the files that belong to no one member. Each name has a dot, so it cannot be that of a member's folder.
func (t *Tree) fleetWideFiles(release string) ([]file, error) {
	settings, settingsErr := yaml.Marshal(t.settings)
	chart, chartErr := Chart(release)
	_, alerts, _ := bytes.Cut(must(monitoring.Files.ReadFile("rules.yaml")), []byte("\nspec:\n"))
	return []file{
		{t.settingsFile(), append([]byte("# What kubectl baton init remembers of its flags.\n"), settings...), generated},
		{t.Path("chart.tgz"), chart, generated},
		{t.Path("monitoring.yaml"), []byte(generatedNotice + rendered().monitoring), generated},
		{t.Path("alerts.yaml"), append([]byte(generatedNotice), alerts...), generated},
		{t.Path("dashboard.json"), must(monitoring.Files.ReadFile("dashboard.json")), generated},
		{t.Path("operator.yaml"), must(manifests.Files.ReadFile("example/operator.yaml")), createOnly},
		{t.Path("team.yaml"), must(manifests.Files.ReadFile("example/team.yaml")), createOnly},
	}, errors.Join(settingsErr, chartErr)
}

// memberFiles returns the files of a member's folder in Git.
func (t *Tree) memberFiles(m v1alpha1.Member, shared string) ([]file, error) {
	name := string(m.Name)
	port, err := portOf(m.Address)
	if err != nil {
		return nil, err
	}
	if m.Witness {
		config := bytes.Replace(must(manifests.Files.ReadFile("witness/witness.yaml")), fmt.Appendf(nil, `":%d"`, meshPort), fmt.Appendf(nil, `":%d"`, port), 1)
		return []file{
			{t.Path(name, "witness.yaml"), config, createOnly},
			{t.Path(name, "baton-witness.service"), must(manifests.Files.ReadFile("witness/baton-witness.service")), createOnly},
			{t.Path(name, "install.sh"), must(manifests.Files.ReadFile("witness/install.sh")), generated},
		}, nil
	}
	cluster := t.settings.Clusters[name]
	provider, err := findProvider(cluster.Provider)
	if err != nil {
		return nil, err
	}
	service, err := cluster.service(provider, port)
	if err != nil {
		return nil, err
	}
	values := chartValues{Member: name, Image: t.settings.Image, Service: service, Issuer: cluster.Issuer, WebhookPort: provider.webhookPort}
	own, ownErr := forMember(values)
	forHelm, err := yaml.Marshal(values)
	return []file{
		{t.Path(name, "baton.yaml"), []byte(generatedNotice + withWebhookPort(shared, values.WebhookPort)), generated},
		{t.Path(name, "member.yaml"), []byte(generatedNotice + own), generated},
		{t.Path(name, "values.yaml"), []byte(generatedNotice + "# It is only for the Helm chart.\n" + string(forHelm)), generated},
		{t.Path(name, "kustomization.yaml"), []byte(kustomization), createOnly},
	}, errors.Join(ownErr, err)
}
