//go:build unix

package inbox_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// A browser is one tab of headless Chromium, driven by the DevTools protocol on pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	loads    int // how many pages have loaded
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	program := testenv.Program(t, "chromium")
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // its helpers may write there after it has ended, which would fail the test
	must(t, err)
	cmd := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	itsInput, commands, err := os.Pipe()
	must(t, err)
	replies, itsOutput, err := os.Pipe()
	must(t, err)
	cmd.ExtraFiles = []*os.File{itsInput, itsOutput}
	must(t, cmd.Start())
	itsInput.Close()
	itsOutput.Close()
	t.Cleanup(func() {
		commands.Close() // which ends it
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		replies.Close()
		os.RemoveAll(profile)
	})
	must(t, replies.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	tab := b.call("Target.createTarget", object{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", object{"targetId": tab, "flatten": true}).SessionID
	b.call("Page.enable", object{})
	return b
}

// A result has the fields that the tests need of any command's.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
}

type message struct {
	ID     int
	Method string
	Result result
	Error  json.RawMessage
}

func (b *browser) receive() (m message) {
	b.t.Helper()
	data, err := b.replies.ReadBytes(0)
	must(b.t, err)
	must(b.t, json.Unmarshal(data[:len(data)-1], &m))
	if m.Error != nil || m.Result.ExceptionDetails != nil {
		b.t.Fatalf("%s", data)
	}
	if m.Method == "Page.loadEventFired" {
		b.loads++
	}
	return m
}

func (b *browser) call(method string, params object) result {
	b.t.Helper()
	command := object{"id": 1, "method": method, "params": params}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	data, err := json.Marshal(command)
	must(b.t, err)
	_, err = b.commands.Write(append(data, 0))
	must(b.t, err)
	for {
		if m := b.receive(); m.ID == 1 {
			return m.Result
		}
	}
}

// eval returns the value of a JavaScript expression, as JSON.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return string(b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true}).Result.Value)
}

// load does something that leads to another page, and waits for that.
func (b *browser) load(method string, params object) {
	b.t.Helper()
	before := b.loads
	for b.call(method, params); b.loads == before; {
		b.receive()
	}
}

func (b *browser) open(url string) { b.load("Page.navigate", object{"url": url}) }

func (b *browser) click(selector string) {
	b.t.Helper()
	b.load("Runtime.evaluate", object{"expression": "document.querySelector(`" + selector + "`).click()"})
}

// screenshot saves the page in the directory that MCPGUARD_SCREENSHOTS names, if any.
func (b *browser) screenshot(name string) {
	if dir := os.Getenv("MCPGUARD_SCREENSHOTS"); dir != "" {
		image := b.call("Page.captureScreenshot", object{"captureBeyondViewport": true}).Data
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
	}
}
