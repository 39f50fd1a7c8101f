package inference

import (
	"net/http"
	"strings"
	"testing"

	"holdco/internal/models"
)

// BenchmarkJudging measures how long a request with a conversation of 400 KB takes to parse and check, before it can be sent.
func BenchmarkJudging(b *testing.B) {
	text := strings.Repeat(`func main() {\n\tfmt.Println(\"hello\")\n}\n`, 20)
	exchange := `{"role":"assistant","content":[{"type":"tool_use","id":"t","name":"write","input":{"text":"` + text + `"}}]},` +
		`{"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":"` + text + `"}]},`
	body := []byte(`{"model":"m","messages":[` + strings.Repeat(exchange, 400_000/len(exchange)) + `{"role":"user","content":"Go"}]}`)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		r, err := ParseRequest(models.Messages, body)
		if err != nil || r.RestrictTo("m", "", http.Header{}) != nil || len(r.Features) > 0 {
			b.Fatal(r, err)
		}
	}
}

func TestALongStringIsReadAsAShortOneIs(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("x", minQuotedLength)} {
		r, err := ParseRequest(models.Chat, []byte(`{"model":"m","messages":[{"role":"user","content":"a\n\u00e9<`+padding+`"},`+
			`{"role":"user","content":[{"type":"image_url","image_url":"https:\/\/a.example/`+padding+`"}]},`+
			`{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"f","arguments":"{\"b\": \"\\t`+padding+`\"}"}}]}]}`))
		if err != nil {
			t.Fatal(err)
		}
		if m := r.Messages(); m[0].Text != "a\né<"+padding || m[2].Calls[0].Input != `{"b":"\t`+padding+`"}` || len(r.Features) != 1 {
			t.Errorf("the messages are %+v, with the features %v", m, r.Features)
		}
	}
}
