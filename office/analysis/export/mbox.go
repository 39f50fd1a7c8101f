package export

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"mime/quotedprintable"
	"net/mail"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/office/internal/lists"
)

// writeMbox writes mail in the mbox format of RFC 4155. Bodies are quoted-printable, with the F of a leading "From " encoded, so
// every dialect of mbox reads them back unchanged and no body can start a new mail.
func writeMbox(w io.Writer, firm *api.Firm, all []*api.Mail) error {
	ids := map[string]string{"The Board": "board", "The Office": "office"}
	for _, worker := range firm.GetWorkers() {
		ids[worker.GetName()] = worker.GetId()
	}
	domain := "@" + firm.GetName() + ".internal"
	addresses := func(names ...string) string {
		address := func(name string) string { return (&mail.Address{Name: name, Address: ids[name] + domain}).String() }
		return strings.Join(lists.Map(names, address), ",\n ")
	}
	for _, m := range all {
		var out bytes.Buffer
		header := func(name, value string) {
			if value != "" {
				fmt.Fprintf(&out, "%s: %s\n", name, value)
			}
		}
		fmt.Fprintf(&out, "From %s %s\n", ids[m.GetFrom()]+domain, m.GetTime().AsTime().Format(time.ANSIC))
		header("From", addresses(m.GetFrom()))
		header("To", addresses(m.GetTo()...))
		header("Cc", addresses(m.GetCc()...))
		header("Subject", headerText(m.GetSubject()))
		header("Date", m.GetTime().AsTime().Format(time.RFC1123Z))
		header("Message-ID", "<"+m.GetId()+domain+">")
		if m.GetThread() != m.GetId() {
			header("References", "<"+m.GetThread()+domain+">")
		}
		for _, file := range m.GetFiles() {
			header("X-Holdco-File", headerText(file))
		}
		out.WriteString("MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n")
		var body strings.Builder
		encoder := quotedprintable.NewWriter(&body)
		_, _ = io.WriteString(encoder, m.GetBody()+"\n") // Writing to a Builder cannot fail.
		encoder.Close()
		out.WriteString(strings.ReplaceAll("\n"+strings.ReplaceAll(body.String(), "\r\n", "\n"), "\nFrom ", "\n=46rom ") + "\n")
		if _, err := out.WriteTo(w); err != nil {
			return err
		}
	}
	return nil
}

// headerText encodes a header's value unless it is plain ASCII. Unlike package mime, it also encodes text that only looks encoded,
// which a reader would otherwise decode.
func headerText(text string) string {
	if !strings.Contains(text, "=?") && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var words []string
	for part := range slices.Chunk([]rune(text), 9) { // Nine runes keep a line within 76 bytes.
		words = append(words, "=?utf-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(part)))+"?=")
	}
	return strings.Join(words, "\n ")
}
