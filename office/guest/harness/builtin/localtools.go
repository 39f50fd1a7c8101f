package builtin

import (
	"context"
	"encoding/json"
	"fmt"

	"holdco/office/internal/harnessrpc"
)

const (
	// The model gets at most maxOutput bytes of a command's output, and maxOfficeReply characters of an office tool's reply.
	maxOutput      = 16 << 10
	maxOfficeReply = 64 << 10
)

// toolFunc runs a tool call. If it fails, the model gets only the error's text.
type toolFunc func(ctx context.Context, args json.RawMessage) (string, error)

// localTool returns the named tool if it runs in the sandbox. It returns nil for any other name, which goes to the office.
func (w worker) localTool(t harnessrpc.Turn, name string) toolFunc {
	if !t.Shell {
		return nil
	}
	return map[string]toolFunc{
		shellName: withArguments(func(ctx context.Context, a shellArgs) (string, error) { return w.shell(ctx, t, a) }),
		readName:  withArguments(w.readFile),
		writeName: withArguments(w.writeFile),
		editName:  withArguments(w.editFile),
	}[name]
}

func withArguments[A any](run func(context.Context, A) (string, error)) toolFunc {
	return func(ctx context.Context, raw json.RawMessage) (string, error) {
		var args A
		if err := json.Unmarshal(raw, &args); err != nil {
			return "", fmt.Errorf("the arguments don't fit the tool's schema: %w", err)
		}
		return run(ctx, args)
	}
}

// number is an argument that models write as 60 or as "60".
type number float64

func (n *number) UnmarshalJSON(data []byte) error {
	var text json.Number
	if err := json.Unmarshal(data, &text); err != nil || text == "" {
		return err
	}
	value, err := text.Float64()
	*n = number(value)
	return err
}

// flag is an argument that models write as true or as "true".
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil && text != "" {
		data = []byte(text)
	}
	return json.Unmarshal(data, (*bool)(f))
}
