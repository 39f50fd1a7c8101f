package builtin

import (
	"context"
	"encoding/json"
	"fmt"

	"holdco/office/internal/harnessrpc"
)

const (
	// maxOutput is the most bytes of a command's output that the model gets, and maxOfficeReply the most characters of the office's.
	maxOutput      = 16 << 10
	maxOfficeReply = 64 << 10
)

// toolFunc runs a call. The text of an error is all that the model gets of a call that failed.
type toolFunc func(ctx context.Context, args json.RawMessage) (string, error)

// localTool returns one of the tools that run in the sandbox, or nil if the name is for the office to judge.
func (w worker) localTool(t harnessrpc.Turn, name string) toolFunc {
	if !t.Shell {
		return nil
	}
	switch name {
	case shellName:
		return withArguments(func(ctx context.Context, a shellArgs) (string, error) { return w.shell(ctx, t, a) })
	case readName:
		return withArguments(w.readFile)
	case writeName:
		return withArguments(w.writeFile)
	case editName:
		return withArguments(w.editFile)
	}
	return nil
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
