package policy

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// The same fields without the methods below, which would call themselves.
type (
	policyFields Policy
	toolFields   Tool
	ruleFields   Rule
	grantFields  Grant
)

// MarshalJSON writes NeedsLookup in place of Lookup.
func (p Policy) MarshalJSON() ([]byte, error) {
	p.NeedsLookup = p.NeedsLookup || p.Lookup != nil
	return json.Marshal(policyFields(p))
}

// MarshalJSON writes NeedsFunc in place of Func.
func (r Rule) MarshalJSON() ([]byte, error) {
	r.NeedsFunc = r.NeedsFunc || r.Func != nil
	return json.Marshal(ruleFields(r))
}

// UnmarshalJSON refuses a key that is unknown or repeated: either could lose a denial.
func (p *Policy) UnmarshalJSON(data []byte) error { return readStrictly(data, (*policyFields)(p)) }

// UnmarshalJSON is as strict as [Policy.UnmarshalJSON].
func (t *Tool) UnmarshalJSON(data []byte) error { return readStrictly(data, (*toolFields)(t)) }

// UnmarshalJSON is as strict as [Policy.UnmarshalJSON].
func (r *Rule) UnmarshalJSON(data []byte) error { return readStrictly(data, (*ruleFields)(r)) }

// UnmarshalJSON is as strict as [Policy.UnmarshalJSON].
func (g *Grant) UnmarshalJSON(data []byte) error { return readStrictly(data, (*grantFields)(g)) }

// readStrictly leaves target zero after an error. The part that could be read
// may permit what the rest denies.
func readStrictly[T any](data []byte, target *T) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(target)
	if err == nil {
		err = findRepeatedKey(data)
	}
	if err != nil {
		var zero T
		*target = zero
	}
	return err
}

// findRepeatedKey ignores letter case in the object's own keys, as encoding/json
// does for fields. Deeper keys may be names of tools or scopes, in which it counts.
func findRepeatedKey(object []byte) error {
	if err := strictjson.Duplicate(object, func(key string) string { return key }); err != nil {
		return err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return err
	}
	spellings := map[string]string{}
	for key := range members {
		field := strictjson.Fold(key)
		if other, taken := spellings[field]; taken {
			return fmt.Errorf("the key %q appears twice, once as %q", min(key, other), max(key, other))
		}
		spellings[field] = key
	}
	return nil
}
