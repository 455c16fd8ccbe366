package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hookmend/hookmend/internal/testkit/want"
)

const repositoryRoot = "../.."

// docPage is a Markdown file, cut into prose and fenced blocks.
type docPage struct {
	name  string // from the repository's root, with slashes
	parts []docPart
}

// docPart is one line of prose, or the inside of one fenced block.
type docPart struct {
	fenced   bool
	language string
	lines    []string
}

// docPages returns the README and every page under docs.
func docPages(t *testing.T) []docPage {
	pages := []docPage{readDocPage(t, "README.md")}
	want.NoError(t, fs.WalkDir(os.DirFS(repositoryRoot), "docs", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".md") {
			pages = append(pages, readDocPage(t, name))
		}
		return err
	}))
	return pages
}

func readDocPage(t *testing.T, name string) docPage {
	content, err := os.ReadFile(filepath.Join(repositoryRoot, name))
	want.NoError(t, err)
	page := docPage{name: name}
	for lines := splitLines(string(content)); len(lines) > 0; {
		language, fenced := strings.CutPrefix(lines[0], "```")
		if !fenced {
			page.parts = append(page.parts, docPart{lines: lines[:1]})
			lines = lines[1:]
			continue
		}
		length := slices.Index(lines[1:], "```")
		if length < 0 {
			t.Fatalf("%s: a block is not closed", name)
		}
		page.parts = append(page.parts, docPart{fenced: true, language: language, lines: lines[1 : 1+length]})
		lines = lines[length+2:]
	}
	return page
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimRight(line, " \r\n"))
	}
	return lines
}

func (p docPage) String() string {
	var lines []string
	for _, part := range p.parts {
		if part.fenced {
			lines = slices.Concat(lines, []string{"```" + part.language}, part.lines, []string{"```"})
		} else {
			lines = append(lines, part.lines...)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func (p docPage) prose() (lines []string) {
	for _, part := range p.parts {
		if !part.fenced {
			lines = append(lines, part.lines...)
		}
	}
	return lines
}

var (
	markdownHeading = regexp.MustCompile(`^#+ (.*)`)
	markdownLink    = regexp.MustCompile(`\]\(([^)]+)\)`)
	codeSpan        = regexp.MustCompile("`[^`]*`")
	notInAnchors    = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the anchor that GitHub gives to each heading.
func (p docPage) anchors() (anchors []string) {
	for _, line := range p.prose() {
		if heading := markdownHeading.FindStringSubmatch(line); heading != nil {
			anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
		}
	}
	return anchors
}

func (p docPage) relativeLinks() (links []string) {
	for _, line := range p.prose() {
		for _, link := range markdownLink.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if !strings.Contains(link[1], "://") {
				links = append(links, link[1])
			}
		}
	}
	return links
}

func TestDocsHaveNoBrokenRelativeLink(t *testing.T) {
	t.Parallel()
	for _, page := range docPages(t) {
		for _, link := range page.relativeLinks() {
			file, anchor, _ := strings.Cut(link, "#")
			target := page.name
			if file != "" {
				target = filepath.Join(filepath.Dir(page.name), file)
			}
			if _, err := os.Stat(filepath.Join(repositoryRoot, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page.name, link)
			} else if anchor != "" && !slices.Contains(readDocPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", page.name, link)
			}
		}
	}
}
