package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"path"
	"regexp"
	"strings"

	"github.com/baton-k8s/baton/certs"
	"github.com/baton-k8s/baton/charts"
	"github.com/baton-k8s/baton/manifests"
)

var chartVersion = regexp.MustCompile(`(?m)^version: .*$`)

// Chart packs the Helm chart as `helm package` would. release is a version such as v1.2.3,
// or empty to keep the chart's own. The archive holds no times, so its bytes are reproducible.
func Chart(release string) ([]byte, error) {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressor)
	add := func(name string, data []byte) error {
		if path.Base(name) == "Chart.yaml" && release != "" {
			data = chartVersion.ReplaceAllLiteral(data, []byte("version: "+strings.TrimPrefix(release, "v")+"\nappVersion: "+release))
		}
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	}
	err := errors.Join(
		copyFiles(charts.Files, "baton", ".", add),
		copyFiles(manifests.Files, "base", "baton", add),
		copyFiles(certs.Files, ".", "baton/certs", add),
		w.Close(), compressor.Close())
	return archive.Bytes(), err
}
