package allowlist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/file/window"
	"github.com/mcpguard/mcpguard/internal/json/strictjson"
	"github.com/mcpguard/mcpguard/internal/text"
)

const maxBytes = 1 << 20

// Parse returns the list that data describes, in the format of a [File]. Use it
// for an embedded list, or to check a file before it is deployed.
func Parse(data []byte) (*List, error) {
	parsed, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("allowlist: %w", err)
	}
	return &List{rules: parsed}, nil
}

func parse(data []byte) (rules, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	switch {
	case len(data) > maxBytes:
		return nil, errors.New("the file is larger than 1 MiB")
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the file is empty")
	case !utf8.Valid(data):
		return nil, errors.New("the file is not UTF-8; save it as UTF-8")
	}
	parsed, offset, err := parseAt(data)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:offset], []byte("\n")), err)
	}
	return parsed, nil
}

var errShape = errors.New(`expected {"tools": [...]}`)

// parseAt also returns the offset at which an error was found.
func parseAt(data []byte) (_ rules, offset int64, _ error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, max(syntax.Offset-1, 0), fmt.Errorf("%w; the file must be plain JSON, without comments or trailing commas", syntax)
	}
	if twice, ok := errors.AsType[*strictjson.DuplicateError](strictjson.Duplicate(data, strictjson.Fold)); ok {
		return nil, twice.Offset, twice
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	next := func() json.Token {
		token, _ := dec.Token() // the syntax is known to be valid
		return token
	}
	if next() != json.Delim('{') {
		return nil, 0, errShape
	}
	var parsed rules
	for dec.More() {
		if key, _ := next().(string); !strings.EqualFold(key, "tools") {
			return nil, dec.InputOffset(), fmt.Errorf("unknown key %q%s: %w", key, text.DidYouMean(key, []string{"tools"}), errShape)
		}
		if next() != json.Delim('[') {
			return nil, dec.InputOffset(), errShape
		}
		parsed = rules{}
		for dec.More() {
			var raw json.RawMessage
			if err := dec.Decode(&raw); err != nil {
				return nil, dec.InputOffset(), err
			}
			name, w, err := parseEntry(raw)
			if err != nil {
				return nil, dec.InputOffset() - int64(len(raw)), err
			}
			parsed[name] = append(parsed[name], w)
		}
		next()
	}
	if parsed == nil {
		return nil, 0, errShape
	}
	return parsed, 0, nil
}

type entry struct {
	name string
	window.Spec
}

func parseEntry(raw json.RawMessage) (name string, w window.Window, err error) {
	var e entry
	switch raw[0] {
	case '"':
		err = json.Unmarshal(raw, &e.name)
	case '{':
		err = e.decode(raw)
	default:
		err = errors.New("a tool is a name, or an object with a name")
	}
	if err != nil {
		return "", window.Window{}, err
	}
	if e.name == "" {
		return "", window.Window{}, errors.New("a tool has no name")
	}
	w, err = e.Parse()
	if err != nil {
		return "", window.Window{}, fmt.Errorf("tool %q: %w", e.name, err)
	}
	return e.name, w, nil
}

func (e *entry) decode(object json.RawMessage) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return err
	}
	fields := map[string]any{"name": &e.name, "days": &e.Days, "from": &e.From, "to": &e.To, "timezone": &e.Timezone}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		field, known := fields[strings.ToLower(key)]
		if !known {
			return fmt.Errorf("unknown key %q%s; a tool has name, days, from, to and timezone", key, text.DidYouMean(key, slices.Sorted(maps.Keys(fields))))
		}
		// A template's unset value would otherwise open the window wide.
		if string(members[key]) == "null" {
			return fmt.Errorf("%q is null; give it a value or leave it out", key)
		}
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(members[key], field)); ok {
			return fmt.Errorf("%q cannot be a JSON %s", key, mismatch.Value)
		}
	}
	return nil
}
