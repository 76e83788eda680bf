package main

import (
	"strings"
	"testing"
	"testing/fstest"
)

const module = "example.com/m"

// needsEntry takes ´ for a backtick.
func needsEntry(t *testing.T, line, docs, changelog string) bool {
	t.Helper()
	ticks := strings.NewReplacer("´", "`")
	released, err := readRelease(fstest.MapFS{
		"README.md":    {},
		"docs/page.md": {Data: []byte(ticks.Replace(docs))},
		"confirm/a.go": {Data: []byte(`package confirm
			func Ask(Logger int) {}
			func AskToTick() {}
			type Options struct{ Logger, Wait int }`)},
		"guard/audit/a.go": {Data: []byte(`package audit
			type Options struct{ Logger int }
			type File struct{}
			func (f *File) Head() {}
			func (f *file) Ask() {}
			type Head struct{}`)},
		"internal/x/a.go": {Data: []byte("package x; func Ask() {}")},
	})
	if err != nil {
		t.Fatal(err)
	}
	changes, err := parseReport(module, "- "+line+"\n")
	if err != nil {
		t.Fatal(err)
	}
	return len(unannounced(changes, released, ticks.Replace(changelog))) > 0
}

const (
	function = "./confirm.Ask: removed"
	method   = "./guard/audit.(*File).Head: changed from func() to func(map[string]int)"
	field    = "./confirm.Options.Logger: removed"
	pkg      = "package " + module + "/guard/audit: removed"
)

func TestWhatTheDocsShow(t *testing.T) {
	for _, c := range []struct {
		line, docs string
		shown      bool
	}{
		{function, "Use ´confirm.Ask()´.", true},
		{function, "Use ´Ask´.", true},
		{function, "Use ´f(a,\nconfirm.Ask())´.", true},
		{function, "´´´go\nf(confirm.Ask())\n´´´", true},
		{function, "Like this:\n\n    confirm.Ask()", true},
		{function, "A stray ´.\n\nUse ´Ask´.", true},
		{function, "´confirm.AskToTick´, ´MayAsk´, ´other.Ask´", false},
		{function, "´a´ Ask ´b´", false},
		{method, "´log.Head()´", true},
		{method, "´open().Head()´", true},
		{method, "´File.Header´", false},
		{field, "´&confirm.Options{Logger: l}´", true},
		{field, "´confirm.Options´", false},
		{"./confirm.Options: old is comparable, new is not", "´Options.Wait´", true},
		{`./confirm.Code: value changed from "a" to "b: c"`, "´Code´", true},
		{"./confirm.Store.Drop: added", "´confirm.Store´", true},
		{"./confirm.Store.seal: added unexported method", "´confirm.Store´", true},
		{"./confirm.(*Set[K, V]).Add: removed", "´s.Add(1)´", true},
		{"database/sql.(*DB).Query, method set of *DB: removed", "´db.Query´", true},
		{pkg, "", true},
	} {
		if got := needsEntry(t, c.line, c.docs, ""); got != c.shown {
			t.Errorf("%s, with the docs %q: shown is %t", c.line, c.docs, got)
		}
	}
}

func TestWhatTheChangelogAnnounces(t *testing.T) {
	for _, c := range []struct {
		line, changelog string
		announced       bool
	}{
		{function, "´confirm.Ask´ is gone.", true},
		{function, "We removed confirm.Ask.", true},
		{function, "´Ask´ is gone.", true},
		{function, "Ask your operator.", false},
		{function, "- a\n    - Ask your operator.", false},
		{function, "It says ´\"Ask again\"´.\n´´´go\nf() // Ask first\n´´´", false},
		{function, "Use ´confirm.AskToTick´ or ´other.Ask´.", false},
		{method, "´audit.File.Head´", true},
		{method, "´File.Head´", true},
		{method, "´(*audit.File).Head´", true},
		{method, "´audit.File´, ´audit.Head´, ´Head´", false},
		{field, "´confirm.Options.Logger´", true},
		{field, "´audit.Options.Logger´, ´Options.Logger´, ´Logger´", false},
		{"./confirm.Options.Wait: removed", "´Options{Wait: 1}´", true},
		{"./confirm.Options: removed", "´confirm.Options.Wait´", false},
		{"./confirm.Store.Drop: added", "´confirm.Store´", true},
		{"./internal/x.(*Handle).Head, method set of *DB: removed", "´readonly.DB.Head´", true},
		{pkg, "´guard/audit´ is gone.", true},
		{pkg, "´" + module + "/guard/audit´ is gone.", true},
		{pkg, "The audit log, ´audit.Open´, ´guard/audit/sub´ and ´guard/auditor´.", false},
	} {
		const docs = "´Ask´ ´Head´ ´Options´ ´Logger´ ´Wait´ ´Store´"
		if got := !needsEntry(t, c.line, docs, c.changelog); got != c.announced {
			t.Errorf("%s, with the changelog %q: announced is %t", c.line, c.changelog, got)
		}
	}
}

func TestNothingPassesUnread(t *testing.T) {
	if _, err := parseReport(module, "loading failed\n"); err == nil {
		t.Error("an unknown line passed")
	}
	if _, err := readRelease(fstest.MapFS{}); err == nil {
		t.Error("a release without docs passed")
	}
}
