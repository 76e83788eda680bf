//go:build unix

package inbox_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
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
	isPhone  bool
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	program := testenv.Program(t, "chromium")
	profile, err := os.MkdirTemp("", "chromium") //nolint:usetesting // its helpers may write there after it has ended, which would fail the test
	must(t, err)
	cmd := exec.Command(program, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--hide-scrollbars", "--user-data-dir="+profile)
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
func (b *browser) load(do func()) {
	b.t.Helper()
	before := b.loads
	for do(); b.loads == before; {
		b.receive()
	}
}

func (b *browser) open(url string) { b.load(func() { b.call("Page.navigate", object{"url": url}) }) }

func (b *browser) resize(isPhone bool) {
	b.isPhone = isPhone
	size := object{"width": 1100, "height": 800, "deviceScaleFactor": 1, "mobile": false}
	if isPhone {
		size = object{"width": 360, "height": 740, "deviceScaleFactor": 2, "mobile": true}
	}
	b.call("Emulation.setDeviceMetricsOverride", size)
	b.call("Emulation.setTouchEmulationEnabled", object{"enabled": isPhone})
}

// await waits until a JavaScript expression is true.
func (b *browser) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); b.eval(expression) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\n%s", expression, b.text())
		}
	}
}

func element(selector string) string { return fmt.Sprintf("document.querySelector(%q)", selector) }

// A point is a place in the window.
type point struct{ X, Y float64 }

// aim scrolls to an element, and waits until a tap would reach it.
func (b *browser) aim(selector string) (p point) {
	b.t.Helper()
	middle := "(e => { e.scrollIntoView({block: 'nearest'}); const r = e.getClientRects()[0]; return {x: r.x + r.width / 2, y: r.y + r.height / 2} })(" + element(selector) + ")"
	b.await("(p => " + element(selector) + ".contains(document.elementFromPoint(p.x, p.y)))(" + middle + ")")
	must(b.t, json.Unmarshal([]byte(b.eval(middle)), &p))
	return p
}

// tap hits whatever is there, with a finger or the mouse.
func (b *browser) tap(p point) {
	b.t.Helper()
	if b.isPhone {
		b.call("Input.dispatchTouchEvent", object{"type": "touchStart", "touchPoints": []object{{"x": p.X, "y": p.Y}}})
		b.call("Input.dispatchTouchEvent", object{"type": "touchEnd", "touchPoints": []object{}})
		return
	}
	for _, event := range []string{"mousePressed", "mouseReleased"} {
		b.call("Input.dispatchMouseEvent", object{"type": event, "x": p.X, "y": p.Y, "button": "left", "clickCount": 1})
	}
}

// click taps an element that leads to another page.
func (b *browser) click(selector string) {
	b.t.Helper()
	p := b.aim(selector)
	b.load(func() { b.tap(p) })
}

func (b *browser) tick(selector string) {
	b.t.Helper()
	b.tap(b.aim(selector))
	b.await(element(selector) + ".checked")
}

func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.eval(element(selector) + ".focus()")
	b.call("Input.insertText", object{"text": text})
}

func (b *browser) text() (text string) {
	b.t.Helper()
	must(b.t, json.Unmarshal([]byte(b.eval("document.body.innerText")), &text))
	return text
}

// shows also checks that nothing sticks out of the window.
func (b *browser) shows(parts ...string) {
	b.t.Helper()
	text := b.text()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
	if width, _ := strconv.Atoi(b.eval("document.documentElement.scrollWidth")); width > 1100 || b.isPhone && width > 360 {
		b.t.Errorf("the page is %d wide", width)
	}
}

// screenshot saves the page in the directory that MCPGUARD_SCREENSHOTS names, if any.
func (b *browser) screenshot(name string) {
	if dir := os.Getenv("MCPGUARD_SCREENSHOTS"); dir != "" {
		b.await("document.getAnimations().every(a => a.playState == 'finished')")
		name = strings.ReplaceAll(b.t.Name(), "/", "-") + "-" + name
		image := b.call("Page.captureScreenshot", object{"captureBeyondViewport": true}).Data
		must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644))
	}
}
