package inference

import (
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

const maxFeatures = 16

var (
	// The guest runs these tools itself, or they only search the request. Every other type counts
	// as a feature, so one that a provider adds later starts out shut.
	harmlessTool   = lazyre.New(`^(|custom|function|(bash|text_editor|computer|memory)_\d{8}|tool_search_tool_\w+)$`)
	searchingModel = lazyre.New(`(?i):online|-search|deep-research|(^|/)sonar|(^|/)compound`)
	toolVersion    = lazyre.New(`_\d{8}$`)
	notWord        = lazyre.New(`[^a-z0-9_]+`)

	featureKeys = map[string]string{
		"mcp_servers": "mcp", "container": "code_execution", "plugins": "plugins", "preset": "preset",
		"web_search_options": "web_search", "search_parameters": "web_search",
	}
)

// features returns, sorted, the ways in which a request reaches past the model.
func features(request object) []string {
	var found []string
	add := func(name string) {
		if len(found) < maxFeatures && !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	for key, name := range featureKeys {
		if len(list(request[key])) > 0 {
			add(name)
		}
	}
	for _, model := range slices.Concat(list(request["model"]), list(request["models"])) {
		if searchingModel.MatchString(text(model)) {
			add("web_search")
		}
		if strings.Contains(text(model), "@preset") {
			add("preset")
		}
	}
	for _, tool := range list(request["tools"]) {
		if kind := text(tool, "type"); !harmlessTool.MatchString(kind) {
			name := notWord().ReplaceAllString(strings.ToLower(toolVersion().ReplaceAllString(kind, "")), "_")
			add(strings.Replace(name[:min(len(name), 64)], "mcp_toolset", "mcp", 1))
		}
	}
	references(request["system"], add)
	references(request["messages"], add)
	slices.Sort(found)
	// A list that is full may have left some out, which a grant of the rest must not let through.
	if len(found) == maxFeatures {
		found = append(found, "others")
	}
	return found
}

// references finds the content that the provider would have to fetch. It follows only the keys
// that hold content, so a URL among a tool's arguments is just text.
func references(content any, add func(string)) {
	for _, block := range list(content) {
		for _, location := range []string{
			text(block, "source", "url"), text(block, "file", "file_data"), text(block, "file", "fileData"), text(block, "file", "file_url"),
			text(block, "input_audio", "data"),
		} {
			if isRemote(location) {
				add("url_fetch")
			}
		}
		o, _ := block.(object)
		for key, value := range o {
			if strings.HasSuffix(key, "_url") && (isRemote(text(value)) || isRemote(text(value, "url"))) {
				add("url_fetch")
			}
		}
		if text(block, "source", "type") == "url" {
			add("url_fetch")
		}
		if at(block, "file_id") != nil || at(block, "source", "file_id") != nil || at(block, "file", "file_id") != nil {
			add("files")
		}
		references(at(block, "content"), add)
		references(at(block, "source", "content"), add)
	}
}

// isRemote tells a URL from data, whether that is a data: URL or bare base64.
func isRemote(location string) bool {
	return !strings.HasPrefix(location, "data:") && strings.ContainsAny(location, ":.")
}
