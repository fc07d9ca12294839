package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var checkout = os.DirFS("../..")

// page is what the tests need of one Markdown file.
type page struct {
	name    string
	blocks  []block
	links   []string
	anchors []string
}

// block is a code block or a code span. A span has the language "inline".
type block struct {
	line           int
	language, text string
}

func readPages(t *testing.T) []page {
	files := readFiles(t, ".md")
	var pages []page
	for _, name := range slices.Sorted(maps.Keys(files)) {
		pages = append(pages, parse(name, files[name]))
	}
	return pages
}

// readFiles returns the contents, by path, of the checkout's files that have one of these extensions.
func readFiles(t *testing.T, extensions ...string) map[string][]byte {
	files := map[string][]byte{}
	err := fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		if slices.Contains([]string{".git", ".sandbox", "bin", "dist"}, name) && entry.IsDir() {
			return fs.SkipDir
		} else if err != nil || !slices.Contains(extensions, path.Ext(name)) {
			return err
		}
		files[name], err = fs.ReadFile(checkout, name)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %v: %v", len(files), extensions, err)
	}
	return files
}

func parse(name string, source []byte) page {
	p := page{name: name}
	add := func(start int, language, text string) {
		p.blocks = append(p.blocks, block{bytes.Count(source[:start], []byte("\n")) + 1, language, text})
	}
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	walk(root, func(node ast.Node) {
		switch n := node.(type) {
		case *ast.FencedCodeBlock:
			if n.Lines().Len() > 0 {
				add(n.Lines().At(0).Start, strings.ToLower(string(n.Language(source))), string(n.Lines().Value(source)))
			}
		case *ast.CodeBlock:
			add(n.Lines().At(0).Start, "", string(n.Lines().Value(source)))
		case *ast.CodeSpan:
			if first, ok := n.FirstChild().(*ast.Text); ok {
				add(first.Segment.Start, "inline", textOf(n, source))
			}
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			p.addAnchor(textOf(n, source))
		}
	})
	return p
}

func walk(node ast.Node, visit func(ast.Node)) {
	visit(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		walk(child, visit)
	}
}

func textOf(node ast.Node, source []byte) string {
	var words strings.Builder
	walk(node, func(n ast.Node) {
		if t, ok := n.(*ast.Text); ok {
			words.Write(t.Value(source))
		}
	})
	return words.String()
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// addAnchor names a heading as GitHub does.
func (p *page) addAnchor(heading string) {
	slug := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := slug
	for n := 1; slices.Contains(p.anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", slug, n)
	}
	p.anchors = append(p.anchors, anchor)
}
