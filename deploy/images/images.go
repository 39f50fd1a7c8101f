// Package images embeds the shipped recipes for sandbox images in the holdco command. Package agent/image parses them.
package images

import "embed"

// Recipes holds one NAME.yaml for each recipe.
//
//go:embed *.yaml
var Recipes embed.FS
