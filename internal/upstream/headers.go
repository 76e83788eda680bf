package upstream

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// ParamHeaders are the arguments that a tool's schema wants repeated in HTTP
// headers, by x-mcp-header: the path of each, by the header's name.
type ParamHeaders map[string][]string

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// FindParamHeaders reads an input schema, which must be valid JSON.
func FindParamHeaders(schema json.RawMessage) (ParamHeaders, error) {
	found := ParamHeaders{}
	return found, found.collect(schema, nil)
}

func (h ParamHeaders) collect(schema json.RawMessage, path []string) error {
	const maxDepth = 64
	if len(path) > maxDepth {
		return errors.New("the properties are nested too deeply")
	}
	keywords, _ := rawjson.Parse(schema) // a schema may be a boolean
	if keywords.Get("x-mcp-header") != nil && len(path) > 0 {
		name := keywords.Text("x-mcp-header")
		header := http.CanonicalHeaderKey("Mcp-Param-" + name)
		if !headerName.MatchString(name) || h[header] != nil || !slices.Contains([]string{"string", "integer", "boolean"}, keywords.Text("type")) {
			return fmt.Errorf("the x-mcp-header of %.100q is invalid", strings.Join(path, "."))
		}
		h[header] = path
	}
	properties, _ := rawjson.Parse(keywords.Get("properties"))
	for _, property := range properties {
		if err := h.collect(property.Value, append(slices.Clip(path), property.Key)); err != nil {
			return err
		}
	}
	return nil
}

// For returns the headers of a call with these arguments.
func (h ParamHeaders) For(arguments json.RawMessage) http.Header {
	header := http.Header{}
	for name, path := range h {
		value := arguments
		for _, key := range path {
			object, _ := rawjson.Parse(value)
			value = object.Get(key)
		}
		if text, ok := rawjson.String(value); ok {
			header.Set(name, headerValue(text))
		} else if len(value) > 0 && value[0] != '{' && value[0] != '[' {
			header.Set(name, string(value))
		}
	}
	return header
}

// headerValue encodes text that a header cannot hold as it is.
func headerValue(s string) string {
	if strings.TrimSpace(s) == s && !strings.HasPrefix(s, "=?base64?") && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(s)) + "?="
}

// header returns the headers that the new protocol requires of a request.
func (r Request) header() http.Header {
	header := http.Header{"Mcp-Protocol-Version": {wire.NewProtocol}, "Mcp-Method": {r.Method}}
	if name := r.Params.Text("name") + r.Params.Text("uri"); name != "" {
		header.Set("Mcp-Name", headerValue(name))
	}
	maps.Copy(header, r.Header)
	return header
}
