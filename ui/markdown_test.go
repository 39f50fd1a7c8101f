package ui

import (
	"slices"
	"strings"
	"testing"
)

func TestMarkdownHasNoHTMLOrLiveLinks(t *testing.T) {
	for document, want := range map[string]string{
		"<script>x</script>":             "<p>&lt;script&gt;x&lt;/script&gt;</p>",
		"a <b onclick=x>b</b>":           "<p>a &lt;b onclick=x&gt;b&lt;/b&gt;</p>",
		"<!-- hidden -->":                "<p>&lt;!-- hidden --&gt;</p>",
		"[here](https://away.example/<)": `<p>here <span class="address">(https://away.example/&lt;)</span></p>`,
		"![logo](/x)":                    `<p>logo <span class="address">(/x)</span></p>`,
		"<https://away.example>":         "<p>&lt;https://away.example&gt;</p>",
		"[x]: hidden":                    "<p>[x]: hidden</p>",
		"```\"><b\nx\n```":               "<pre><code class=\"language-&quot;&gt;&lt;b\">x\n</code></pre>",
		"| a |\n|--:|":                   "<table>\n<thead>\n<tr>\n<th align=\"right\">a</th>\n</tr>\n</thead>\n</table>",
	} {
		if got, err := renderMarkdown([]byte(document)); err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q gives %q, %v", document, got, err)
		}
	}
}

func TestSlides(t *testing.T) {
	for document, want := range map[string][]string{
		"":                                       nil,
		"Words\n# One\n### Under it\n## Two\n":   {"", "One", "Two"},
		"# One\n## Same slide\n\n---\n### Two\n": {"One", "Two"},
		"# One\r\n```\r\n# not one\r\n---\r\n```\r\n": {"One"},
	} {
		deck, err := slides([]byte(document))
		var titles []string
		for _, s := range deck {
			titles = append(titles, s.Title)
		}
		if err != nil || !slices.Equal(titles, want) {
			t.Errorf("%q has the slides %q, %v", document, titles, err)
		}
	}
}
