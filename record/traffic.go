package record

import "reflect"

// These kinds of event are written by netguard, the egress proxy. The first five all have Traffic as their detail.
const (
	// KindDNS is the decision on a DNS lookup.
	KindDNS = "dns"
	// KindNet is the decision on a connection or a packet.
	KindNet = "net"
	// KindTransfer is written when an allowed connection closes.
	KindTransfer = "transfer"
	// KindHTTP is the decision on an HTTP request.
	KindHTTP = "http"
	// KindModel is a request to a model's API: either its refusal, or its usage once the reply has ended.
	KindModel = "model"

	KindMessage = "message"
	KindDropped = "dropped"
)

// Decision is what the policy decided, and by which rule.
type Decision struct {
	Action string `json:"action"`
	Rule   string `json:"rule"`
	Layer  string `json:"layer"`
	Reason string `json:"reason"`
}

// Traffic describes a DNS lookup, a connection or a request. Netguard fills it in as it learns more. A field is a pointer if the
// record must distinguish a zero value from an absent one.
type Traffic struct {
	EventKind string `json:"-"`
	*Decision
	Host  string `json:"host,omitzero"`
	Port  *int   `json:"port,omitzero"`
	Error string `json:"error,omitzero"`
	// Revoked is set when a change of the rules cut off a connection or a request that was under way.
	Revoked      bool   `json:"revoked,omitzero"`
	Milliseconds *int64 `json:"milliseconds,omitzero"`

	// These fields are for a DNS lookup.
	QueryType string   `json:"type,omitzero"`
	Addresses []string `json:"addresses,omitzero"`

	// These fields are for a connection. Sent and Received count bytes.
	Protocol    string `json:"protocol,omitzero"`
	Address     string `json:"address,omitzero"`
	Intercepted *bool  `json:"intercepted,omitzero"`
	Sent        *int64 `json:"sent,omitzero"`
	Received    *int64 `json:"received,omitzero"`

	// These fields are for an HTTP request. Secrets names the secrets that netguard put into it.
	Method  string   `json:"method,omitzero"`
	Path    *string  `json:"path,omitzero"`
	Secrets []string `json:"secrets,omitzero"`

	// These fields are for a request to a model. ID is set once the request has been admitted.
	ID             string  `json:"id,omitzero"`
	API            string  `json:"api,omitzero"`
	RequestedModel *string `json:"requested_model,omitzero"`
	Stream         *bool   `json:"stream,omitzero"`
	Features       string  `json:"features,omitzero"`
	*ModelReply
}

func (t Traffic) Kind() string { return t.EventKind }

// MapStrings replaces each string field of t with the result of calling change on it. It leaves the strings in lists as they are.
func (t *Traffic) MapStrings(change func(string) string) {
	eachField(reflect.ValueOf(t).Elem(), func(_ string, value reflect.Value) {
		text := reflect.Indirect(value)
		if text.Kind() != reflect.String {
			return
		}
		switch changed := change(text.String()); {
		case changed == text.String():
		case value.Kind() == reflect.Pointer: // Copies of t point to the same string, and must not change. So t gets a new pointer.
			value.Set(reflect.ValueOf(new(changed)))
		default:
			value.SetString(changed)
		}
	})
}

// TrafficSummary is a subset of Traffic's fields, for code that scans many events. Read decodes it several times faster than Traffic.
type TrafficSummary struct {
	Host   string `json:"host"`
	Port   int    `json:"port"`
	Method string `json:"method"`
	Path   string `json:"path"`
	Tokens
	Estimated bool `json:"estimated"`
}

// ModelReply is how a request to a model ended.
type ModelReply struct {
	Tokens
	Estimated bool `json:"estimated"`
	Status    int  `json:"status"`
	// Context and Reply list the Message.Number of each message in the request and in the reply, in a form like "1-40,43".
	Context string `json:"context"`
	Reply   string `json:"reply"`
	// WithoutThinking lists those of Context that were recorded with thinking which this request left out.
	WithoutThinking string `json:"without_thinking,omitzero"`
	Model           string `json:"model,omitzero"`
	Provider        string `json:"provider,omitzero"`
	FailureKind     string `json:"failure_kind,omitzero"`
	Stop            string `json:"stop,omitzero"`
	RefusalCategory string `json:"refusal_category,omitzero"`
	ReplyID         string `json:"reply_id,omitzero"`
	// Blocked is set if a monitor kept the reply from the sandbox, so that none of its calls ran.
	Blocked bool `json:"blocked,omitzero"`
	// Unreadable says why a client might find other calls in the reply than the record has. No monitor can score such a reply.
	Unreadable string `json:"unreadable,omitzero"`
}

// Tokens counts a model's tokens by class.
type Tokens struct {
	Input      int64 `json:"input"`
	CacheWrite int64 `json:"cache_write"`
	CacheRead  int64 `json:"cache_read"`
	Output     int64 `json:"output"`
}

// Message is one message of a conversation with a model. It is recorded once, however many requests repeat it.
type Message struct {
	Number int `json:"number"`
	// Request is the ID of the request that first carried the message.
	Request string `json:"request"`
	// Source is SourceModel, SourceMonitor or SourceGuest.
	Source      string       `json:"source"`
	Role        string       `json:"role"`
	Text        string       `json:"text"`
	Thinking    *string      `json:"thinking,omitzero"`
	ToolCalls   []ToolCall   `json:"tool_calls,omitzero"`
	ToolResults []ToolResult `json:"tool_results,omitzero"`
	Attachments []string     `json:"attachments,omitzero"`
	// Clipped is set if the message was too large to be recorded whole.
	Clipped bool `json:"clipped,omitzero"`
	// Blocked is set on a model's message that a monitor kept from the sandbox, so that none of its calls ran.
	Blocked bool `json:"blocked,omitzero"`
}

// These are the values of Message.Source.
const (
	// SourceModel is for a message that the host saw come from the model.
	SourceModel = "model"
	// SourceMonitor is for the text that the sandbox got in place of a blocked reply.
	SourceMonitor = "monitor"
	// SourceGuest is for any other message in a request.
	SourceGuest = "guest"
)

func (Message) Kind() string { return KindMessage }

// ToolCall is a model's call of a tool.
type ToolCall struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Input string `json:"input"`
}

// ToolResult is what a model was told in answer to the ToolCall with the same ID.
type ToolResult struct {
	ID     string `json:"id"`
	Text   string `json:"text"`
	Failed bool   `json:"failed"`
}

// Dropped counts the packets, requests or messages that one of netguard's limits turned away.
type Dropped struct {
	Limit         string           `json:"limit"`
	Count         int64            `json:"count"`
	ByDestination map[string]int64 `json:"to"`
}

func (Dropped) Kind() string { return KindDropped }
