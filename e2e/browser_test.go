//go:build full

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"holdco/internal/testenv/need"
)

// browser is a tab of headless Chromium, operated by keyboard alone. An error on its console fails the test, unless takeErrors
// takes it.
type browser struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	errors []string
}

// sealedDev starts `holdco dev` on its default ports, on a machine with no route out, and signs in a browser on that machine.
func sealedDev(t *testing.T) (*daemon, *browser) {
	chromium, nsenter := need.Tool(t, "chromium"), need.Tool(t, "nsenter")
	dev := newNetwork(t).machine().devIn(dataDir(t), "--driver", "namespace")
	program := write(t, "chromium", fmt.Sprintf("#!/bin/sh\nexec %s --net=/proc/%d/ns/net %s \"$@\"\n", nsenter, dev.cmd.Process.Pid, chromium))
	check(t, os.Chmod(program, 0o755))
	allocator, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(waitTimeout),
		chromedp.NoInheritEnv, chromedp.Env("PATH="+os.Getenv("PATH"), "HOME="+t.TempDir()))...)
	t.Cleanup(release)
	b := newTab(t, allocator)
	b.open(dev.signInLink())
	return dev, b
}

func newTab(t *testing.T, parent context.Context, options ...chromedp.ContextOption) *browser {
	b := &browser{t: t}
	ctx, cancel := chromedp.NewContext(parent, append(options, chromedp.WithListener(b.onEvent))...)
	b.ctx = ctx
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the page reads:\n%s", b.value("document.body.innerText"))
		}
		if errors := b.takeErrors(); errors != "" {
			t.Errorf("the console has errors:\n%s", errors)
		}
		cancel()
	})
	check(t, chromedp.Do(ctx))
	return b
}

func (b *browser) onEvent(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.errors = append(b.errors, e.ExceptionDetails.Text+" "+e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		b.errors = append(b.errors, fmt.Sprintf("console.%s(%s)", e.Type, e.Args[0].Value))
	case *log.EventEntryAdded:
		if e.Entry.Level == "error" {
			b.errors = append(b.errors, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (b *browser) takeErrors() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := strings.Join(b.errors, "\n")
	b.errors = nil
	return all
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
}

// value evaluates JavaScript and returns the result as text. It returns "" if the expression fails, as it does while a page
// loads.
func (b *browser) value(expression string, args ...any) string {
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	text, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(expression, args...)+")"))
	return text
}

// awaitText waits for an element to have some text.
func (b *browser) awaitText(selector, text string) {
	b.t.Helper()
	eventually(b.t, selector+" has "+text, func() bool {
		return b.value(`document.readyState == "complete" && [...document.querySelectorAll(%q)].some(e => e.innerText.includes(%q))`, selector, text) == "true"
	})
}

// tabTo presses Tab until an element has the focus.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	b.awaitText(selector, "")
	for presses := 0; b.value("document.activeElement.matches(%q)", selector) != "true"; presses++ {
		if presses == 200 {
			b.t.Fatalf("Tab never reaches %s", selector)
		}
		b.keys(kb.Tab)
	}
}

func (b *browser) keys(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) press(selector string) {
	b.t.Helper()
	b.tabTo(selector)
	b.keys(kb.Enter)
}

// fill moves to a field with Tab, which selects the field's text, and types over that text.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.tabTo(fmt.Sprintf("[name=%q]", name))
	b.write(text)
}

// write types text, with each character in the same event as its key press. browser.keys sends those as two events, so the UI's
// terminal would see every key twice.
func (b *browser) write(text string) {
	b.t.Helper()
	for _, r := range text {
		for _, kind := range []input.DispatchKeyEventType{"keyDown", "keyUp"} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kind, Key: string(r), Text: string(r)})
			check(b.t, err)
		}
	}
}
