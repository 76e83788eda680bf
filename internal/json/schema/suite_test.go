package schema

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// remote finds a schema that needs the suite's server or a metaschema.
var remote = regexp.MustCompile(`localhost:1234|"\$ref": ?"https?://json-schema.org/`)

// TestSuite runs the required cases of the JSON Schema Test Suite.
func TestSuite(t *testing.T) {
	for folder, dialect := range map[string]string{"draft7": "http://json-schema.org/draft-07/schema#", "draft2020-12": ""} {
		t.Run(folder, func(t *testing.T) {
			files, _ := filepath.Glob(filepath.Join(testenv.Data(t, "json-schema"), folder, "*.json"))
			cases := 0
			for _, file := range files {
				cases += runFile(t, file, dialect)
			}
			if t.Logf("%d cases", cases); cases < 800 {
				t.Error("too few cases ran")
			}
		})
	}
}

func runFile(t *testing.T, file, dialect string) (cases int) {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var groups []struct {
		Description string
		Schema      any
		Tests       []struct {
			Description string
			Data        any
			Valid       bool
		}
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if err := dec.Decode(&groups); err != nil {
		t.Fatal(err)
	}
	for _, group := range groups {
		if text, _ := json.Marshal(group.Schema); remote.Match(text) {
			continue
		}
		if keywords, ok := group.Schema.(map[string]any); ok && dialect != "" {
			keywords["$schema"] = dialect
		}
		var compiled Validator
		s, err := Parse(group.Schema)
		if err == nil {
			compiled, err = s.Compile()
		}
		if err != nil {
			t.Errorf("%s: %s: %v", filepath.Base(file), group.Description, err)
			continue
		}
		for _, c := range group.Tests {
			cases++
			// A walk judges defaults under any schema, so it must know the records too.
			walked := func(value any) []Problem { return s.walk(s.root, value, measure(value)) }
			for _, validate := range []judge{walked, bounded(t, compiled)} {
				if problems := validate(c.Data); (len(problems) == 0) != c.Valid {
					t.Errorf("%s: %s: %s: got %v", filepath.Base(file), group.Description, c.Description, problems)
				}
			}
		}
	}
	return cases
}
