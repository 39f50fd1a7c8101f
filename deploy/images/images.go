// Package images carries the shipped image recipes into the holdco binary. It never reads them.
package images

import "embed"

// Recipes holds one NAME.yaml for each recipe.
//
//go:embed *.yaml
var Recipes embed.FS
