package site

import (
	"fmt"
	"html"
	"net/http"
)

// PlaceholderHeader is set on the placeholder's answers. No release can set it, or any other header.
const PlaceholderHeader = "Holdco-Placeholder"

const placeholderPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="refresh" content="5">
<title>%[1]s</title>
<style>
body { font: 1.1rem/1.5 system-ui, sans-serif; max-width: 36rem; margin: 30vh auto 0; padding: 0 1.5rem; overflow-wrap: anywhere }
</style>
<h1><bdi>%[1]s</bdi></h1>
<p>Nothing is released yet. The product takes this page's place with the firm's first release.</p>
`

// Placeholder serves the page of a firm that has released nothing.
func Placeholder(company string) http.Handler {
	page := fmt.Appendf(nil, placeholderPage, html.EscapeString(company))
	return staticHandler(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(PlaceholderHeader, "true")
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if r.URL.Path != "/" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(page) // A visitor who has gone needs no answer.
	})
}
