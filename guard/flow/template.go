package flow

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/argpath"
)

// A template is a destination with holes for arguments.
type template struct {
	holes    []argpath.Path
	literals []string // before, between and after the holes
	optional bool
}

var hole = regexp.MustCompile(`\{([^{}]*)\}`)

func parseTemplate(source string) (template, error) {
	t := template{literals: hole.Split(source, -1)}
	holes := hole.FindAllStringSubmatch(source, -1)
	switch {
	case len(holes) == 0:
		return t, errors.New(`it names no argument; write one in braces, as in "{to}"`)
	case strings.ContainsAny(strings.Join(t.literals, ""), "{}"):
		return t, errors.New("its braces do not pair up")
	case slices.Contains(t.literals[1:len(holes)], ""):
		return t, errors.New("two arguments need some text between them")
	}
	for _, h := range holes {
		name, optional := strings.CutSuffix(h[1], "?")
		path, err := argpath.Parse(name)
		if err != nil {
			return t, err
		}
		if len(holes) > 1 && (optional || slices.Contains(path, argpath.Each)) {
			return t, errors.New("an optional argument, or one in an array, must be the destination's only one")
		}
		t.holes, t.optional = append(t.holes, path), optional
	}
	return t, nil
}

// appendFilled adds the destinations that the arguments make of t.
func (t template) appendFilled(found []destination, arguments map[string]any) ([]destination, error) {
	var values []string
	for _, path := range t.holes {
		texts, err := t.textsAt(path, arguments)
		if err != nil {
			return nil, err
		}
		values = append(values, texts...)
	}
	if len(t.holes) > 1 {
		return append(found, t.joined(values)), nil
	}
	for _, value := range values {
		if len(found) <= maxDestinations {
			found = append(found, readRecipients(t.literals[0]+value+t.literals[1])...)
		}
	}
	return found, nil
}

// joined fills several holes. If a value holds the text that should end it, as
// an owner with a slash does, it must not pass for another pair of values.
func (t template) joined(values []string) destination {
	whole, ambiguous := t.literals[0], false
	for i, value := range values {
		whole += value + t.literals[i+1]
		ambiguous = ambiguous || i < len(values)-1 && strings.Contains(value, t.literals[i+1])
	}
	if ambiguous {
		quoted := fmt.Sprintf("%s %q", whole, values)
		return destination{text: quoted, key: quoted}
	}
	return readDestination(whole)
}

// textsAt fails if a required value is missing: the tool might choose a destination by itself.
func (t template) textsAt(path argpath.Path, arguments map[string]any) (texts []string, _ error) {
	values, gaps, err := path.Select(arguments)
	if err != nil {
		return nil, err
	}
	for _, value := range values {
		text, ok := scalarText(value)
		switch {
		case !ok:
			return nil, fmt.Errorf("%q must be a string", path)
		case text == "":
			gaps = true
		default:
			texts = append(texts, text)
		}
	}
	if gaps && !t.optional {
		return nil, fmt.Errorf("%q is missing or empty", path)
	}
	return texts, nil
}

func scalarText(value any) (string, bool) {
	if number, ok := value.(json.Number); ok {
		return number.String(), true
	}
	text, ok := value.(string)
	return text, ok
}
