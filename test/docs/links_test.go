package docs

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinks(t *testing.T) {
	pages := readPages(t)
	for _, p := range pages {
		for _, link := range p.links {
			if err := checkLink(pages, p.name, link); err != nil {
				t.Errorf("%s: the link to %s: %v", p.name, link, err)
			}
		}
	}
}

func TestTheREADMELinksToEveryPage(t *testing.T) {
	pages := readPages(t)
	readme := pages[slices.IndexFunc(pages, func(p page) bool { return p.name == "README.md" })]
	for _, p := range pages {
		if path.Dir(p.name) == "docs" && !slices.Contains(readme.links, p.name) {
			t.Errorf("README.md has no link to %s", p.name)
		}
	}
}

// Messages, comments and manifests send their readers to pages by name.
func TestPagesNamedInSourceFilesExist(t *testing.T) {
	pageName := regexp.MustCompile(`\bdocs/[a-z-]+\.md\b`)
	for name, source := range readFiles(t, ".go", ".yaml", ".sh") {
		// This package's tests make up pages.
		if strings.HasPrefix(name, "test/docs/") {
			continue
		}
		for _, target := range pageName.FindAllString(string(source), -1) {
			if _, err := fs.Stat(checkout, target); err != nil {
				t.Errorf("%s names %s, which does not exist", name, target)
			}
		}
	}
}

func TestBrokenLinksFail(t *testing.T) {
	for markdown, works := range map[string]bool{
		"[a](#its-own-ca-1)":                 true,
		"[a](../LICENSE)":                    true,
		"[a](#its-own-ca-2)":                 false,
		"[a](#comment)":                      false,
		"![a](absent.png)":                   false,
		"[a][b]\n\n[b]: absent.md":           false,
		"| a |\n|---|\n| [a](new.md#nope) |": false,
	} {
		p := parse("docs/new.md", []byte("# It's own `CA`\n## Its own CA\n```sh\n# comment\n```\n"+markdown))
		if err := checkLink([]page{p}, p.name, p.links[0]); (err == nil) != works {
			t.Errorf("%q: got %v", markdown, err)
		}
	}
}

// checkLink returns an error if a relative link leads nowhere. It does not check links to other sites.
func checkLink(pages []page, from, link string) error {
	u, err := url.Parse(link)
	if err != nil || u.IsAbs() {
		return err
	}
	target := from
	if u.Path != "" {
		target = path.Join(path.Dir(from), u.Path)
	}
	if u.Fragment == "" {
		_, err := fs.Stat(checkout, target)
		return err
	}
	i := slices.IndexFunc(pages, func(p page) bool { return p.name == target })
	if i < 0 {
		return errors.New("there is no such page")
	}
	if !slices.Contains(pages[i].anchors, u.Fragment) {
		return fmt.Errorf("%s has no such heading, only %v", target, pages[i].anchors)
	}
	return nil
}
