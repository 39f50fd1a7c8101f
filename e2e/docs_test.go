package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	// localLink matches a Markdown link to a file of the project. Its groups are the path, the anchor, any Go names in backquotes
	// after the link, and the "|" that ends a table's cell.
	localLink = regexp.MustCompile("\\]\\(([^:()#]*)(#[^()]*)?\\)((?:(?:,| and) `\\w+`)*) ?(\\|?)")
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if "#"+strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestTheDocsLinkToFilesHeadingsAndFunctionsThatExist(t *testing.T) {
	manual, _ := filepath.Glob("../docs/*.md") // The pattern is well formed.
	functions := 0
	for _, page := range append(manual, "../README.md", "../CONTRIBUTING.md", "../CHANGELOG.md") {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, link := range localLink.FindAllStringSubmatch(string(text), -1) {
			target, anchor, names, endsCell := page, link[2], link[3], link[4] != ""
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			content, _ := os.ReadFile(target) // The target may be a folder, which has no content.
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasAnchor(string(content), anchor) {
				t.Errorf("%s has a broken link: %s", page, link[0])
			}
			for _, name := range regexp.MustCompile("`(\\w+)`").FindAllStringSubmatch(names, -1) {
				if endsCell && strings.HasSuffix(target, ".go") {
					functions++
					if !regexp.MustCompile(`(?m)^func (\(.*?\) )?` + name[1] + `\(`).Match(content) {
						t.Errorf("%s names the function %s, which is not in %s", page, name[1], target)
					}
				}
			}
		}
	}
	if functions == 0 {
		t.Error("the paths of a mail and of a model request name no function")
	}
}
