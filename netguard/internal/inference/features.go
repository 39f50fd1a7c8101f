package inference

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"holdco/internal/lazyre"
	"holdco/internal/models"
)

const maxFeatures = 16

var (
	// harmlessTool matches the types of tool that give no reach beyond the sandbox: the guest runs them, or they only search the
	// request's own tools. Any other type needs a rule (see Request.Features), so a type that a provider adds is denied by default.
	harmlessTool = lazyre.New(`^(custom|function|local_shell|apply_patch|computer|computer_use_preview|tool_search|` +
		`(bash|text_editor|computer|memory)_\d{8}|tool_search_tool_\w+)$`)
	searchingModel = lazyre.New(`(?i):online|-search|deep-research|(^|/)sonar|(^|/)compound`)
	toolVersion    = lazyre.New(`_\d{8}$`)
	notWord        = lazyre.New(`[^a-z0-9_]+`)

	featureKeys = map[string]string{
		"mcp_servers": "mcp", "container": "code_execution", "plugins": "plugins", "preset": "preset",
		"web_search_options": "web_search", "search_parameters": "web_search",
		"previous_response_id": storedContext, "conversation": storedContext,
	}
)

// storedContext is the feature name for a request that refers to messages stored at the provider, which the record can't show.
const storedContext = "stored_context"

// inBackground is the feature name for a request whose reply stays at the provider, to be fetched later.
const inBackground = "background"

// HidesConversation reports whether a feature keeps some of a conversation's messages from passing through netguard.
func HidesConversation(feature string) bool {
	return feature == storedContext || feature == inBackground
}

// featureSet collects up to maxFeatures names of features: things besides running the model that a request asks of the provider.
type featureSet map[string]bool

func (s featureSet) add(name string) {
	if len(s) < maxFeatures {
		name = notWord().ReplaceAllString(strings.ToLower(name), "_")
		s[name[:min(len(name), 64)]] = true
	}
}

func (s featureSet) sorted() []string {
	names := slices.Sorted(maps.Keys(s))
	// A full set may have dropped some names. Add "others", so that rules for the listed names alone can't allow the request.
	if len(names) == maxFeatures {
		names = append(names, "others")
	}
	return names
}

// features returns the sorted names of what a request asks the provider to do besides run the model, such as "web_search".
func features(api string, request object) []string {
	found := featureSet{}
	for key, name := range featureKeys {
		if len(list(request[key])) > 0 {
			found.add(name)
		}
	}
	if api == models.Responses && request["prompt"] != nil || request["thread"] != nil && text(request, "thread", "type") != "create" {
		found.add(storedContext)
	}
	// The reply to a background request arrives before its tokens are spent, so it can't be metered.
	if background := request["background"]; background != nil && background != false {
		found.add(inBackground)
	}
	for _, model := range slices.Concat(list(request["model"]), list(request["models"])) {
		if searchingModel.MatchString(text(model)) {
			found.add("web_search")
		}
		if strings.Contains(text(model), "@preset") {
			found.add("preset")
		}
	}
	for _, item := range list(request["input"]) {
		if kind := text(item, "type"); kind == "item_reference" || kind == "" && at(item, "id") != nil && at(item, "content") == nil {
			found.add(storedContext)
		}
	}
	found.addTools(request["tools"])
	eachBlock(request, func(block object) {
		found.addReferences(block)
		// Tools can also be declared inside a message, and not only in the request's top-level list.
		found.addTools(block["tools"])
		found.addTools(at(block, "tool", "definition"))
	})
	return found.sorted()
}

func (s featureSet) addTools(tools any) {
	for _, tool := range list(tools) {
		switch kind := text(tool, "type"); {
		case kind == "namespace":
			s.addTools(at(tool, "tools"))
		case kind == "shell" && cmp.Or(text(tool, "environment", "type"), "local") == "local":
		case kind == "":
			// Gateways pass on Google's tools, which have no type: {"googleSearch": {}}.
			if o, _ := tool.(object); o["name"] == nil && o["function"] == nil {
				for key := range o {
					s.add(key)
				}
			}
		case !harmlessTool.MatchString(kind):
			s.add(strings.Replace(toolVersion().ReplaceAllString(kind, ""), "mcp_toolset", "mcp", 1))
		}
	}
}

// eachBlock visits a request's messages and all of their content blocks. It follows only the keys that hold content, so a URL
// among a tool call's arguments is treated as plain text.
func eachBlock(request object, visit func(object)) {
	var walk func(content any)
	walk = func(content any) {
		switch content.(type) {
		case string, quoted:
			return
		}
		for _, item := range list(content) {
			if block, ok := item.(object); ok {
				visit(block)
				walk(block["content"])
				walk(block["output"])
				walk(at(block, "source", "content"))
			}
		}
	}
	for _, key := range []string{"system", "instructions", "messages", "input"} {
		walk(request[key])
	}
}

// addReferences adds a feature for content that the provider would have to fetch from a URL or from its own file storage.
func (s featureSet) addReferences(block object) {
	remote := text(block, "source", "type") == "url" || slices.ContainsFunc([]string{
		text(block, "source", "url"), text(block, "file", "file_data"), text(block, "file", "fileData"), text(block, "file", "file_url"),
		text(block, "file_data"), text(block, "input_audio", "data"),
	}, isRemote)
	for key, value := range block {
		remote = remote || strings.HasSuffix(key, "_url") && (isRemote(text(value)) || isRemote(text(value, "url")))
	}
	if remote {
		s.add("url_fetch")
	}
	if block["file_id"] != nil || at(block, "source", "file_id") != nil || at(block, "file", "file_id") != nil {
		s.add("files")
	}
}

// isRemote reports whether location is a URL to fetch, and not inline data (a data: URL, or bare base64).
func isRemote(location string) bool {
	return !strings.HasPrefix(location, "data:") && strings.ContainsAny(location, ":.")
}
