package allowlist_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func allows(l *allowlist.List, tool string) bool {
	ok, err := l.Allows(context.Background(), "caller", tool)
	return ok && err == nil
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func sleepUntil(t *testing.T, moment string) {
	t.Helper()
	at, err := time.Parse(time.RFC3339, moment)
	if must(t, err); time.Until(at) < 0 {
		t.Fatalf("%s is in the past", moment)
	}
	time.Sleep(time.Until(at))
}

var broken = map[string]string{
	``:                                   "empty",
	" \r\n":                              "empty",
	"\xff\xfe{\x00}\x00":                 "not UTF-8",
	`["a"]`:                              `line 1: expected {"tools"`,
	`{}`:                                 `expected {"tools"`,
	`{"tools":"a"}`:                      `expected {"tools"`,
	`{"tools":null}`:                     `expected {"tools"`,
	"{\"tools\":[\n\"a\",\n]}":           "line 3: invalid character",
	`{"tools":["a"]} x`:                  "after top-level value",
	"{\"tools\":[\"a\"],\n\"tool\":[]}":  `line 2: unknown key "tool"`,
	"{\"tools\":[],\n\"Tools\":[\"a\"]}": `line 2: the key "Tools" appears twice`,
	`{"tools":["a",7]}`:                  "a tool is a name",
	`{"tools":["a",""]}`:                 "no name",
	"{\"tools\":[\n{\"name\":\"a\",\"day\":[\"mon\"]}]}":   `line 2: unknown key "day"`,
	`{"tools":[{"name":"a","days":"mon"}]}`:                `"days" cannot be a JSON string`,
	`{"tools":[{"name":"a","days":[]}]}`:                   `"days" is empty`,
	`{"tools":[{"name":"a","days":null}]}`:                 `"days" is null`,
	`{"tools":[{"name":"a","days":["montag"]}]}`:           `unknown day "montag"`,
	`{"tools":[{"name":"a","from":"09:00"}]}`:              "go together",
	`{"tools":[{"name":"a","from":"","to":""}]}`:           "not a time of day",
	`{"tools":[{"name":"a","from":"9am","to":"25:00"}]}`:   `"9am" is not a time`,
	`{"tools":[{"name":"a","from":"09:00","to":"9:00"}]}`:  "never or always",
	`{"tools":[{"name":"a","timezone":"Europe/Berlinn"}]}`: "unknown time zone",
	`{"tools":["a"]}` + strings.Repeat(" ", 1<<20):         "larger than 1 MiB",
}

func TestBrokenFileEnablesNothingAndSaysWhy(t *testing.T) {
	for content, cause := range broken {
		synctest.Test(t, func(t *testing.T) {
			if _, err := allowlist.Parse([]byte(content)); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.80q: got %v, want %s", content, err, cause)
			}
			path := filepath.Join(t.TempDir(), "tools.json")
			must(t, os.WriteFile(path, []byte(`{"tools":["a"]}`), 0o600))
			var log mcptest.Log
			l := allowlist.File(path, &allowlist.FileOptions{Logger: log.Logger()})
			before := allows(l, "a")
			must(t, os.WriteFile(path, []byte(content), 0o600))
			for range 3 {
				time.Sleep(time.Second)
				if !before || allows(l, "a") {
					t.Errorf("%.80q: allowed before: %t, after: %t", content, before, allows(l, "a"))
				}
			}
			if got := log.String(); strings.Count(got, "level=ERROR") != 1 || !strings.Contains(got, "tools.json") {
				t.Errorf("%.80q: the log has: %s", content, got)
			}
		})
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	for _, content := range []string{
		"\uFEFF{\"tools\": [\"a\"]}",
		"{\r\n\t\"tools\": [\r\n\t\t\"a\"\r\n\t]\r\n}\r\n",
		`{"Tools": [{"Name": "a", "Days": ["Mon", "TUE", "wednesday", "thu", "fri", "sat", "sun"], "From": "0:00", "To": "24:00"}]}`,
	} {
		l, err := allowlist.Parse([]byte(content))
		if err != nil || !allows(l, "a") || allows(l, "A") {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestEveryKindOfEditTakesEffect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Chdir(t.TempDir())
		write := func(path, tool string) error { return os.WriteFile(path, []byte(`{"tools":["`+tool+`"]}`), 0o600) }
		var log mcptest.Log
		l := allowlist.File("tools.json", &allowlist.FileOptions{Logger: log.Logger()})
		if !strings.Contains(log.String(), "level=ERROR") || len(l.Names()) > 0 {
			t.Errorf("a missing file gave %v and logged: %s", l.Names(), log.String())
		}
		expect := func(tools ...string) {
			t.Helper()
			time.Sleep(time.Second)
			if got := l.Names(); !slices.Equal(got, tools) {
				t.Errorf("got %v, want %v", got, tools)
			}
		}
		must(t, write("tools.json", "a"))
		expect("a")
		info, err := os.Stat("tools.json")
		must(t, err, write("tools.json", "b"), os.Chtimes("tools.json", info.ModTime(), info.ModTime()))
		expect("b")
		must(t, write("new.json", "c"), os.Rename("new.json", "tools.json"))
		expect("c")
		must(t, os.Remove("tools.json"))
		expect()

		// A Kubernetes volume swaps a link to a directory.
		must(t, os.Mkdir("v1", 0o700), write("v1/tools.json", "d"), os.Symlink("v1", "..data"), os.Symlink("..data/tools.json", "tools.json"))
		expect("d")
		must(t, os.Mkdir("v2", 0o700), write("v2/tools.json", "e"), os.Symlink("v2", "..data_tmp"), os.Rename("..data_tmp", "..data"))
		expect("e")
	})
}

func TestWindows(t *testing.T) {
	for window, moments := range map[string][]string{
		`"days":["mon"],"from":"09:00","to":"18:00"`: {
			"- 2027-01-04T08:59:59Z", "+ 2027-01-04T09:00:00Z", "+ 2027-01-04T17:59:59Z", "- 2027-01-04T18:00:00Z", "- 2027-01-05T10:00:00Z",
		},
		`"days":["sun"],"timezone":"Asia/Tokyo"`: {"- 2027-01-02T14:59:00Z", "+ 2027-01-02T15:00:00Z", "- 2027-01-03T15:00:00Z"},
		// Across midnight, a window belongs to the day on which it opens.
		`"days":["sat"],"from":"22:00","to":"06:00"`: {
			"- 2027-01-02T05:00:00Z", "+ 2027-01-02T23:00:00Z", "+ 2027-01-03T05:59:00Z", "- 2027-01-03T06:00:00Z", "- 2027-01-03T23:00:00Z",
		},
		`"from":"09:00","to":"18:00","timezone":"Europe/Berlin"`: {
			"- 2027-03-27T07:30:00Z", "+ 2027-03-27T16:30:00Z", "+ 2027-03-28T07:30:00Z", "- 2027-03-28T16:30:00Z",
		},
		// 02:00 to 03:00 is skipped in March and happens twice in October.
		`"from":"02:00","to":"03:00","timezone":"Europe/Berlin"`: {
			"- 2027-03-28T00:59:00Z", "- 2027-03-28T01:00:00Z", "+ 2027-10-31T00:30:00Z", "+ 2027-10-31T01:30:00Z", "- 2027-10-31T02:00:00Z",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, err := allowlist.Parse([]byte(`{"tools":[{"name":"a",` + window + `}]}`))
			must(t, err)
			for _, moment := range moments {
				if sleepUntil(t, moment[2:]); allows(l, "a") != (moment[0] == '+') {
					t.Errorf("%s: wrong at %s", window, moment)
				}
			}
		})
	}
}

// Files of a released format must open for good: add samples, never edit one.
func TestVersion1Sample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := allowlist.File("testdata/v1.json", &allowlist.FileOptions{Logger: new(mcptest.Log).Logger()})
		for _, c := range []struct{ moment, open string }{
			{"2027-01-04T08:00:00Z", "count_orders delete_order"},
			{"2027-01-06T23:00:00Z", "count_orders rebuild_index"},
			{"2027-01-09T12:00:00Z", "count_orders rebuild_index"},
			{"2027-01-13T12:00:00Z", "count_orders"},
		} {
			sleepUntil(t, c.moment)
			if got := strings.Join(slices.DeleteFunc(l.Names(), func(tool string) bool { return !allows(l, tool) }), " "); got != c.open {
				t.Errorf("at %s got %q, want %q", c.moment, got, c.open)
			}
		}
	})
}

func TestZeroListEnablesNothing(t *testing.T) {
	if allows(&allowlist.List{}, "a") || allows(allowlist.Func(nil), "a") || !allows(allowlist.Of("a"), "a") {
		t.Error("wrong")
	}
}

// FuzzParse checks that a list names exactly the tools that encoding/json finds in it.
func FuzzParse(f *testing.F) {
	for content := range broken {
		f.Add([]byte(content[:min(len(content), 200)]))
	}
	sample, _ := os.ReadFile("testdata/v1.json")
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := allowlist.Parse(data)
		if err != nil {
			return
		}
		var doc struct{ Tools []json.RawMessage }
		must(t, json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &doc))
		var want []string
		for _, raw := range doc.Tools {
			var entry struct{ Name string }
			if json.Unmarshal(raw, &entry.Name) != nil {
				must(t, json.Unmarshal(raw, &entry))
			}
			want = append(want, entry.Name)
		}
		slices.Sort(want)
		if got := l.Names(); !slices.Equal(got, slices.Compact(want)) || allows(l, string(data)+"x") {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
