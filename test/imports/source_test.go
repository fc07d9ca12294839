package imports

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/baton-k8s/baton/"

var checkout = os.DirFS("../..")

// A source has, for each of the product's packages, what it uses: each import, such as
// "time", and each name from one, such as "time#Now". Baton's own paths lack the module's.
//
// It is parsed here and not asked of `go list`, so that it covers every platform's
// files, and so that go test's cache sees them change.
type source map[string]map[string]bool

func readSource(t *testing.T) source {
	s := source{}
	for _, root := range []string{"pkg", "cmd"} {
		err := fs.WalkDir(checkout, root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(checkout, name)
			s.add(t, name, string(text))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func (s source) add(t *testing.T, name, text string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	uses, paths := map[string]bool{}, map[string]string{}
	maps.Copy(uses, s[path.Dir(name)]) // A clone of s shares the old map.
	s[path.Dir(name)] = uses
	for _, spec := range file.Imports {
		imported := strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module)
		local := path.Base(strings.TrimSuffix(imported, "/v2"))
		if spec.Name != nil {
			local = spec.Name.Name
		}
		uses[imported], paths[local] = true, imported
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if local, ok := selector.X.(*ast.Ident); ok && paths[local.Name] != "" {
				uses[paths[local.Name]+"#"+selector.Sel.Name] = true
			}
		}
	}
}

// routes returns each use by a package, or also by those of Baton's that it imports, with the way there.
func (s source) routes(from string, indirect bool) map[string]string {
	routes := map[string]string{from: from}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, use := range slices.Sorted(maps.Keys(s[queue[0]])) {
			if routes[use] == "" {
				routes[use] = routes[queue[0]] + " -> " + strings.Replace(use, "#", ".", 1)
				if indirect {
					queue = append(queue, use)
				}
			}
		}
	}
	delete(routes, from)
	return routes
}

// documented returns the packages in the architecture's table, and those that it marks pure.
func documented(t *testing.T) (all, pure []string) {
	page, err := fs.ReadFile(checkout, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "\n## Packages\n")
	table, _, _ = strings.Cut(table, "\n#")
	for _, row := range regexp.MustCompile(`(?m)^\|(.*?)\|(.*)\|$`).FindAllStringSubmatch(table, -1) {
		names := regexp.MustCompile(`pkg/[\w/]+`).FindAllString(row[1], -1)
		if all = append(all, names...); strings.Contains(row[2], "Pure.") {
			pure = append(pure, names...)
		}
	}
	return all, pure
}
