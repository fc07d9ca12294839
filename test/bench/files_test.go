package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"html/template"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

var outDir = flag.String("out", "", "a `directory` for bench.json and bench.svg, which keep the latest of each figure")

const resultsVersion = 1

type results struct {
	Version int      `json:"version"`
	Figures []figure `json:"figures"`
}

func save(dir string, fresh []figure) error {
	file, all := filepath.Join(dir, "bench.json"), results{Version: resultsVersion}
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) || all.Version != resultsVersion {
		return errors.Join(fmt.Errorf("%s is not a result of version %d; remove it", file, resultsVersion), err)
	}
	for _, f := range fresh {
		if i := slices.IndexFunc(all.Figures, func(old figure) bool { return old.What == f.What }); i >= 0 {
			all.Figures[i] = f
		} else {
			all.Figures = append(all.Figures, f)
		}
	}
	if data, err = json.MarshalIndent(all, "", "  "); err != nil {
		return err
	}
	svg, err := plot(all.Figures)
	return errors.Join(err, os.WriteFile(file, data, 0o600), os.WriteFile(filepath.Join(dir, "bench.svg"), svg, 0o600))
}

var chart = template.Must(template.New("").Parse(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {{.Height}}" font-family="sans-serif" font-size="12">
<title>Each figure as a share of its target</title>
<rect width="100%" height="100%" fill="#fff"/>
<line x1="660" x2="660" y1="22" y2="{{.Height}}" stroke="#444" stroke-dasharray="4 3"/>
<text x="660" y="16" text-anchor="middle">target; shorter is better</text>
{{- range .Bars}}
<g transform="translate(460 {{.Y}})"><text x="-8" y="11" text-anchor="end">{{.What}}</text><rect width="{{.Width}}" height="14" fill="{{if .Met}}#2b7bba{{else}}#d9622b{{end}}"/><text x="{{.Width}}" dx="5" y="11">{{.Share}}%</text></g>
{{- end}}
</svg>
`))

// plot draws each figure as a share of its target.
func plot(figures []figure) ([]byte, error) {
	type bar struct {
		figure
		Y, Width, Share int
	}
	var bars []bar
	y := 30
	for _, f := range figures {
		if f.Target != "" && f.Limit > 0 {
			share := int(100*f.Value/f.Limit + 0.5)
			bars, y = append(bars, bar{f, y, min(2*share, 390), share}), y+20
		}
	}
	var svg bytes.Buffer
	err := chart.Execute(&svg, struct {
		Height int
		Bars   []bar
	}{y, bars})
	return svg.Bytes(), err
}
