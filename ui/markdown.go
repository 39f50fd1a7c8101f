package ui

import (
	"html/template"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	source "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// markdown renders workers' documents. It has no parser for HTML, so HTML stays text. Links are not clickable and images don't
// load. Otherwise a worker could put data in a URL, and have the reader's browser send it out past the firm's network rules.
var markdown = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 1), util.Prioritized(parser.NewThematicBreakParser(), 2),
			util.Prioritized(parser.NewListParser(), 3), util.Prioritized(parser.NewListItemParser(), 4),
			util.Prioritized(parser.NewCodeBlockParser(), 5), util.Prioritized(parser.NewATXHeadingParser(), 6),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 7), util.Prioritized(parser.NewBlockquoteParser(), 8),
			util.Prioritized(parser.NewParagraphParser(), 1000)),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100), util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewEmphasisParser(), 500)))),
	goldmark.WithExtensions(extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), extension.Strikethrough),
	goldmark.WithRendererOptions(renderer.WithNodeRenderers(util.Prioritized(deadLinks{}, 1))),
)

// deadLinks renders a link or an image as its text followed by its address.
type deadLinks struct{}

func (deadLinks) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	write := func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			return ast.WalkContinue, nil
		}
		var address []byte
		switch n := node.(type) {
		case *ast.Link:
			address = n.Destination
		case *ast.Image:
			address = n.Destination
		}
		_, err := w.WriteString(` <span class="address">(` + template.HTMLEscapeString(string(address)) + `)</span>`)
		return ast.WalkContinue, err
	}
	r.Register(ast.KindLink, write)
	r.Register(ast.KindImage, write)
}

// slide is one rendered part of a Markdown document.
type slide struct {
	Title string
	Body  template.HTML
}

// slides splits a document at its horizontal rules. If it has none, it is split before each heading of level 1 or 2.
func slides(document []byte) ([]slide, error) {
	root, ruled := markdown.Parser().Parse(source.NewReader(document)), false
	for block := root.FirstChild(); block != nil; block = block.NextSibling() {
		ruled = ruled || block.Kind() == ast.KindThematicBreak
	}
	var deck []slide
	var title string
	var body strings.Builder
	cut := func() {
		if body.Len() > 0 {
			deck = append(deck, slide{title, template.HTML(body.String())})
		}
		title, body = "", strings.Builder{}
	}
	for block := root.FirstChild(); block != nil; block = block.NextSibling() {
		if block.Kind() == ast.KindThematicBreak {
			cut()
			continue
		}
		if heading, ok := block.(*ast.Heading); ok {
			if heading.Level <= 2 && !ruled {
				cut()
			}
			if title == "" {
				title = string(heading.Lines().Value(document))
			}
		}
		if err := markdown.Renderer().Render(&body, document, block); err != nil {
			return nil, err
		}
	}
	cut()
	return deck, nil
}

func renderMarkdown(document []byte) (template.HTML, error) {
	var out strings.Builder
	err := markdown.Convert(document, &out)
	return template.HTML(out.String()), err
}
