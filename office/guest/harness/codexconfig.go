package harness

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"holdco/internal/channel"
	"holdco/internal/models"
	"holdco/office/internal/harnessrpc"
)

const codexHandbook = ".codex/skills/handbook/SKILL.md"

// codexRules lets Codex run `rm -f`, also through wrappers such as sudo and bash. By default Codex asks a person to approve
// that, and refuses when there is nobody to ask. Here the sandbox's policy decides what a worker may do.
const codexRules = `prefix_rule(pattern = [["rm", "env", "sudo", "trap", "bash", "sh", "zsh"]], decision = "allow")` + "\n"

// codexFeaturesOff lists the features to turn off. They would reach other hosts, start turns or model requests by themselves, run a
// repository's code, use a more expensive tier, or use parts of the protocol that only OpenAI serves.
var codexFeaturesOff = []string{
	"api_key_model_discovery", "apps", "browser_use", "code_mode_host", "computer_use", "enable_request_compression", "fast_mode", "goals",
	"guardian_approval", "hooks", "image_generation", "incremental_tools", "incremental_tools_legacy", "memories", "model_catalog_in_context",
	"model_catalog_lookup", "plugins", "reasoning_effort_override", "remote_plugin", "shell_snapshot", "skill_mcp_dependency_install",
	"sleep_tool", "tool_suggest", "ultrafast_mode", "unbounded_connection_retries",
}

// codexConfig returns config.toml. It sets no system prompt, because Codex keeps a conversation's first system prompt for ever. The
// relay adds the current system prompt to each request instead.
func codexConfig(w Worker, t harnessrpc.Turn, relayURL, scratch, catalog string) string {
	_, most := t.ShellLimits()
	workspace, _ := json.Marshal(w.Workspace) // A string always encodes.
	settings := object{
		"model": t.Model, "model_catalog_json": catalog, "model_reasoning_summary": "auto",
		"model_context_window": t.Window(), "model_auto_compact_token_limit": (t.Window() - t.OutputLimit()) * 9 / 10,

		"model_provider": "holdco", "model_providers.holdco.name": "holdco", "model_providers.holdco.base_url": relayURL,
		"model_providers.holdco.request_max_retries": 0, "model_providers.holdco.stream_max_retries": 0,
		"model_providers.holdco.stream_idle_timeout_ms": noTimeout.Milliseconds(),

		"mcp_servers.office.command": channel.GuestBinary, "mcp_servers.office.args": []string{"mcp"}, "mcp_servers.office.required": true,
		"mcp_servers.office.env_vars": []string{tagVariable}, "mcp_servers.office.tool_timeout_sec": officeTimeoutSeconds,
		"mcp_servers.office.startup_timeout_sec": officeTimeoutSeconds, "mcp_servers.office.default_tools_approval_mode": "approve",

		"approval_policy": "never", "sandbox_mode": "danger-full-access", "features.shell_tool": t.Shell,
		// A login shell would replace the sandbox's PATH, and Codex's default excludes would hide the variables that hold granted secrets.
		"allow_login_shell": false, "shell_environment_policy.ignore_default_excludes": true,
		"background_terminal_max_timeout": int64(most * 1000),
		// Without this setting, Codex would allow a tool's result only 2,500 tokens if it doesn't know the model.
		"tool_output_token_limit": min(10_000, t.Window()/8),
		// Distrust the repository, so that a colleague's commit cannot add a setting, an MCP server or a skill.
		"projects." + string(workspace) + ".trust_level": "untrusted", "skills.include_instructions": false, "skills.bundled.enabled": false,

		"web_search": "disabled", "agents.enabled": false, "tools.experimental_request_user_input.enabled": false,
		"analytics.enabled": false, "feedback.enabled": false, "check_for_update_on_startup": false,
		"history.persistence": "none", "sqlite_home": scratch,
	}
	if t.Effort != "" {
		settings["model_reasoning_effort"] = t.Effort
	}
	for _, feature := range codexFeaturesOff {
		settings["features."+feature] = false
	}
	var config strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, _ := json.Marshal(settings[key]) // These strings, numbers and lists read the same in TOML.
		fmt.Fprintf(&config, "%s = %s\n", key, value)
	}
	return config.String()
}

// writeCodexCatalog empties scratch, and writes there an edited copy of Codex's built-in catalog of OpenAI's models. The
// catalog takes precedence over config.toml. Unedited, it would turn on subagents, a more expensive tier, and a mode in which
// the model calls tools from a script, so that the record could not show each call.
func writeCodexCatalog(w Worker, t harnessrpc.Turn, scratch string) (path string, err error) {
	if err := os.RemoveAll(scratch); err != nil {
		return "", err
	}
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return "", err
	}
	list := exec.Command(models.FindHarness(models.Codex).Program, "debug", "models", "--bundled")
	list.Env = slices.Concat(os.Environ(), w.Env, []string{"CODEX_HOME=" + scratch})
	data, err := list.Output()
	var catalog struct{ Models []object }
	if err == nil {
		err = json.Unmarshal(data, &catalog)
	}
	if err != nil {
		return "", fmt.Errorf("list the models that it knows: %w", err)
	}
	for _, model := range catalog.Models {
		maps.Copy(model, object{
			"tool_mode": "direct", "use_responses_lite": false, "supports_search_tool": false, "experimental_supported_tools": []string{},
			"supports_reasoning_effort_updates": false, "multi_agent_version": nil, "default_service_tier": nil, "upgrade": nil,
			// With a comp_hash, Codex would have the old model compact the conversation after a change of model.
			"comp_hash": nil, "max_context_window": nil,
		})
		if t.Provider != models.OpenAI {
			// Only OpenAI accepts the apply_patch tool, which is not a plain function. Elsewhere the model runs apply_patch in the shell.
			model["apply_patch_tool_type"] = nil
		}
	}
	if data, err = json.Marshal(object{"models": catalog.Models}); err != nil {
		return "", err
	}
	path = filepath.Join(scratch, "models.json")
	return path, os.WriteFile(path, data, 0o600)
}
