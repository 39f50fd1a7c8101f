package standin

import (
	"slices"
	"strings"
	"testing"

	"holdco/internal/replies"
)

func TestClaudesThinkingIsBoundToWhatCameBefore(t *testing.T) {
	s := New(Script(Reply{Text: "Hi"}), testKey)
	history := []string{hello}
	for range 3 {
		reply := accepted(t, s, anthropicURL, list("messages", history...))
		history = append(history, encoded(object{"role": "assistant", "content": reply["content"]}), hello)
	}
	unthinking := func(places ...int) string {
		edited := slices.Clone(history)
		for _, i := range places {
			edited[i] = `{"role":"assistant","content":"Hi"}`
		}
		return list("messages", edited...)
	}
	whole := list("messages", history...)
	marked := strings.Replace(whole, `"Hello"`, `[{"type":"text","text":"Hello","cache_control":{"type":"ephemeral"}}]`, 1)
	for fields, signed := range map[string]int{whole: 3, marked: 3, whole + `,"output_config":{"effort":"low"}`: 3, unthinking(1): 2, unthinking(5): 2,
		unthinking(1, 3, 5) + `,"system":"New"`: 0, whole + `,"model":"claude-sonnet-5-5"`: 0} {
		accepted(t, s, anthropicURL, fields)
		if last(s).Signed != signed {
			t.Errorf("%d blocks were read of %s", last(s).Signed, fields)
		}
	}

	const drop = `,"thinking":{"type":"adaptive","block_binding":{"prefix_mismatch_behavior":"drop_block"}}`
	for fields, dropped := range map[string]int{whole + `,"system":"New"`: 3, whole + `,"tools":[{"name":"f"}]`: 3,
		strings.Replace(whole, "Hello", "Hullo", 1): 3, list("messages", history[2:]...): 2, unthinking(3): 1} {
		wantRefused(t, s, anthropicURL, fields, RuleStaleThinking, "That setting requires")
		reply := accepted(t, s, anthropicURL, fields+drop, "Anthropic-Beta", "other, "+bindingBeta)
		if got := objects(reply["input_transformations"]); len(got) != dropped || len(last(s).Dropped) != dropped {
			t.Errorf("%v were dropped of %s", got, fields)
		}
	}
	wantRefused(t, s, anthropicURL, strings.Replace(whole, `"signature":"ey`, `"signature":"ez`, 1)+drop, RuleSignature, "Invalid `signature`", "Anthropic-Beta", bindingBeta)
}

func TestOpenRouterPassesOnClaudesRefusal(t *testing.T) {
	s := New(Script(Reply{Text: "Hi"}), testKey)
	said := encoded(objects(accepted(t, s, openRouterURL, "")["choices"])[0]["message"])
	accepted(t, s, openRouterURL, list("messages", hello, said, hello))
	if last(s).Signed != 1 {
		t.Errorf("the thinking of %s was not read", said)
	}
	wantRefused(t, s, openRouterURL, list("messages", `{"role":"system","content":"New"}`, hello, said, hello), RuleStaleThinking, "Provider returned error")
}

func TestOpenAIsReasoningStaysWithItsReply(t *testing.T) {
	s := New(Script(Reply{Text: "Hi"}), testKey)
	output := objects(accepted(t, s, responsesURL, "")["output"])
	reasoning, message := encoded(output[0]), encoded(output[1])
	accepted(t, s, responsesURL, list("input", reasoning, message, hello)+`,"instructions":"New"`)
	if last(s).Signed != 1 {
		t.Errorf("%s was not read", reasoning)
	}
	accepted(t, s, responsesURL, list("input", hello, `{"role":"assistant","content":"Hi"}`, hello))
	for words, items := range map[string][]string{
		"without its required 'reasoning' item": {message},
		"without its required following item":   {reasoning},
		"invalid_encrypted_content":             {strings.Replace(reasoning, `"rs_`, `"rs_0`, 1), message},
		"Items are not persisted":               {`{"type":"reasoning","id":"rs_1","summary":[]}`, message},
	} {
		wantRefused(t, s, responsesURL, list("input", hello, strings.Join(items, ","), hello), RuleSignature, words)
	}
}

func TestGeminiWantsItsSignaturesWithinTheTurn(t *testing.T) {
	s := New(Script(Reply{Calls: []replies.Call{{Name: "f"}}}), testKey)
	said := objects(accepted(t, s, geminiURL, "")["choices"])[0]["message"]
	call := objects(at(said, "tool_calls"))[0]
	answer := `{"role":"tool","content":"ok","tool_call_id":` + encoded(call["id"]) + `}`
	accepted(t, s, geminiURL, list("messages", `{"role":"user","content":"New"}`, encoded(said), answer))
	if last(s).Signed != 1 {
		t.Errorf("the signature of %v was not read", said)
	}
	call["extra_content"] = object{"google": object{"thought_signature": "abcd"}}
	wantRefused(t, s, geminiURL, list("messages", hello, encoded(said), answer), RuleSignature, "Corrupted")
	delete(call, "extra_content")
	wantRefused(t, s, geminiURL, list("messages", hello, encoded(said), answer), RuleSignature, "missing a thought_signature")
	accepted(t, s, geminiURL, list("messages", hello, encoded(said), answer, hello))
}

func TestThinkingIsShownOnlyWhenAskedFor(t *testing.T) {
	s := New(Script(Reply{Text: "Hi"}), testKey)
	for url, asking := range map[string]string{anthropicURL: `"thinking":{"type":"adaptive","display":"summarized"}`,
		responsesURL: `"reasoning":{"summary":"auto"}`, geminiURL: `"extra_body":{"google":{"thinking_config":{"include_thoughts":true}}}`} {
		plain, asked := encoded(accepted(t, s, url, "")), encoded(accepted(t, s, url, asking))
		if strings.Contains(plain, ThinkingText) || !strings.Contains(asked, ThinkingText) {
			t.Errorf("%s answers %s, and when asked %s", url, plain, asked)
		}
	}
}
