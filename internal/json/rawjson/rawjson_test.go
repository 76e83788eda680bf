package rawjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// FuzzParse holds Parse to what encoding/json finds in the same object.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{}`, ` { "a" : [1, {"b":"],:\\"}] , "\u0062\"":null,"":1.0 } `, `{"a":1,"\u0061":2}`, `[1]`, `"{"`, `null`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object, err := Parse(data)
		if !json.Valid(data) {
			return
		}
		var want map[string]json.RawMessage
		isObject := json.Unmarshal(data, &want) == nil && want != nil
		if err != nil {
			if isObject && !strings.Contains(err.Error(), "twice") {
				t.Fatal(err)
			}
			return
		}
		if !isObject || len(object) != len(want) || !json.Valid(object.JSON()) {
			t.Fatalf("got %s", object.JSON())
		}
		for _, m := range object {
			if !bytes.Equal(m.Value, want[m.Key]) {
				t.Errorf("%q holds %s, not %s", m.Key, m.Value, want[m.Key])
			}
		}
	})
}

func TestElementsAreBounded(t *testing.T) {
	for count, fits := range map[int]bool{1: true, MaxItems: true, MaxItems + 1: false} {
		elements, err := Elements([]byte("[" + strings.Repeat("[0,0],", count-1) + "0]"))
		if (err == nil) != fits || fits && len(elements) != count {
			t.Errorf("%d elements gave %d and %v", count, len(elements), err)
		}
	}
}
