package asciicast

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestExport(t *testing.T) {
	var file strings.Builder
	w := NewWriter(&file, "box")
	for i, f := range []Frame{
		{Code: Open, Columns: 100, Rows: 30, Term: "xterm"},
		{Code: Resize, Columns: 100, Rows: 30},
		{Code: Output, Data: []byte("\x1b[1m5 \xe2\x82")},
		{Code: Open, Columns: 100, Rows: 30},
		{Code: Output, Offset: 4, Data: []byte("5 €\r\n")}, // This frame repeats some output, as after a lost connection.
		{Code: Output, Offset: 4, Data: []byte("5")},
		{Code: Resize, Columns: 90, Rows: 20},
		{Code: Output, Offset: 21, Data: []byte("\xff\u009b")},
		{Code: Output, Offset: 24, Data: []byte("a\x1b]52;c;")}, // This escape sequence would set the viewer's clipboard.
		{Code: Output, Offset: 32, Data: []byte("eA==\ab")},
		{Code: Exit, Offset: 38, Status: 3},
		{Code: Exit, Offset: 38, Status: 3},
	} {
		var detail map[string]any
		stored, _ := json.Marshal(f.Detail())
		if err := json.Unmarshal(stored, &detail); err != nil {
			t.Fatal(err)
		}
		if err := w.Add(time.UnixMilli(int64(1000_000+500*i)), Parse(detail)); err != nil {
			t.Fatal(err)
		}
	}
	const want = `{"env":{"TERM":"xterm"},"height":30,"timestamp":1000,"title":"box","version":2,"width":100}
[1,"o","\u001b[1m5 "]
[2,"o","€\r\n"]
[3,"r","90x20"]
[3.5,"m","10 bytes are missing from the record"]
[3.5,"o","\ufffd"]
[4,"o","a"]
[4.5,"o","b"]
[5,"m","exit status 3"]
`
	if file.String() != want {
		t.Errorf("got\n%swant\n%s", &file, want)
	}
}
