package flow

import (
	"bytes"
	"context"
	"encoding/json"
	"html"
	"index/suffixarray"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/text/unicode/norm"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// Vouches makes every word in a tool's successful results a known destination
// for that caller, and every short JSON string as a whole. With fields, such as
// "contacts[].email", only those parts of a JSON result count.
//
// It is for directories that neither an outsider nor the model can write. What
// the result only repeats from the call's arguments does not count.
func (f *Flow) Vouches(fields ...string) guard.Guard {
	const name = "flow.Vouches"
	var paths []argpath.Path
	for _, field := range fields {
		path, err := argpath.Parse(field)
		if err != nil {
			return setup.Faulty[guard.Guard](name, err)
		}
		paths = append(paths, path)
	}
	return guard.Results(name, func(ctx context.Context, call *guard.Call, reply *guard.Reply) error {
		result, ok := reply.Result.(*mcp.CallToolResult)
		if !ok || result.IsError {
			return nil
		}
		task, err := f.task(ctx)
		if err != nil {
			return err
		}
		if textSize(call.Arguments) > maxEchoBytes {
			guard.Note(ctx, "flow.vouched", "the arguments hold too much text to recognise in the result")
			return nil
		}
		vouched, err := vouchedIn(ctx, result, paths, call.Arguments)
		if err != nil {
			guard.Note(ctx, "flow.vouched", err.Error())
			return nil // vouching for nothing only causes more questions
		}
		f.remember(ctx, vouchedKind, call.Caller, task, vouched)
		return nil
	})
}

// vouchedIn gives its borrowed memory back before the store is waited for.
func vouchedIn(ctx context.Context, result *mcp.CallToolResult, paths []argpath.Path, arguments map[string]any) ([]destination, error) {
	documents, release, err := documentsOf(ctx, result)
	if err != nil {
		return nil, err
	}
	defer release()
	return vouchedBy(selectFields(documents, paths), arguments), nil
}

// A prose is text that is not JSON.
type prose string

// documentsOf returns a result's text and structured content, decoded where they are JSON.
func documentsOf(ctx context.Context, result *mcp.CallToolResult) (documents []any, release func(), err error) {
	var encoded [][]byte
	if structured, err := json.Marshal(result.StructuredContent); err == nil {
		encoded = append(encoded, structured)
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			if data := []byte(text.Text); json.Valid(data) {
				encoded = append(encoded, data)
			} else {
				documents = append(documents, prose(text.Text))
			}
		}
	}
	release, err = memory.BorrowForResult(ctx, encoded...)
	if err != nil {
		return nil, nil, err
	}
	for _, data := range encoded {
		var document any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if decoder.Decode(&document) == nil {
			documents = append(documents, document)
		}
	}
	return documents, release, nil
}

// selectFields returns the values at paths. A document that is a list has them in each item.
func selectFields(documents []any, paths []argpath.Path) (selected []any) {
	if len(paths) == 0 {
		return documents
	}
	for _, document := range documents {
		switch document := document.(type) {
		case []any:
			selected = append(selected, selectFields(document, paths)...)
		case map[string]any:
			for _, path := range paths {
				values, _, _ := path.Select(document) // a result of another shape vouches for nothing
				selected = append(selected, values...)
			}
		}
	}
	return selected
}

// vouchedBy returns the destinations that stand in values, up to what a cache holds.
func vouchedBy(values []any, arguments map[string]any) (found []destination) {
	const maxLength, maxSeen = 2048, 10 * stores.MaxMembers // echoes are seen, but not found
	passed, seen := newEcho(arguments), map[string]bool{}
	add := func(text string) {
		if len(found) == stores.MaxMembers || len(seen) == maxSeen || len(text) > maxLength || seen[text] {
			return
		}
		seen[text] = true
		if d := readDestination(text); !passed.repeats(d) {
			found = append(found, d)
		}
	}
	eachText(values, func(text string, isValue bool) {
		if isValue {
			add(text)
		}
		for _, word := range words(text) {
			add(word)
		}
	})
	return found
}

// eachText visits the prose, keys, strings and numbers in a value.
func eachText(value any, visit func(text string, isValue bool)) {
	switch value := value.(type) {
	case prose:
		visit(string(value), false)
	case []any:
		for _, item := range value {
			eachText(item, visit)
		}
	case map[string]any:
		for key, member := range value {
			visit(key, false)
			eachText(member, visit)
		}
	default:
		if text, ok := scalarText(value); ok {
			visit(text, true)
		}
	}
}

// An echo recognises what a tool made of its arguments alone, even if it
// decoded, cut, joined or tidied them: it compares only letters and digits.
type echo struct{ passed *suffixarray.Index }

// maxEchoBytes bounds the text of an echo, whose index can take 200 times as much:
// Unicode spells one character out as eighteen.
const maxEchoBytes = 16 << 10

func textSize(value any) (size int) {
	eachText(value, func(text string, _ bool) { size += len(text) })
	return size
}

func newEcho(arguments map[string]any) echo {
	var letters []byte
	eachText(arguments, func(text string, _ bool) {
		decoded := html.UnescapeString(percentEscape.ReplaceAllStringFunc(text, func(escape string) string {
			plain, _ := url.PathUnescape(escape) // it is well formed
			return plain
		}))
		letters = append(letters, strings.Join(pieces(text), "")...)
		if decoded != text {
			letters = append(letters, strings.Join(pieces(decoded), "")...)
		}
	})
	return echo{suffixarray.New(letters)}
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// pieces returns the runs of letters and digits in text, in lower case and without accents.
func pieces(text string) []string {
	return strings.FieldsFunc(strings.ToLower(norm.NFKD.String(text)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// dottedName matches what could be the host of an address or a link.
var dottedName = regexp.MustCompile(`[\pL\pN%_-]+(?:` + hostDot + `[\pL\pN%_-]+)+`)

// repeats reports whether the model may have chosen where d leads.
func (e echo) repeats(d destination) bool {
	if e.holdsAllOf(d.key) {
		return true
	}
	// "No contact x@evil.test" has words of the tool's own, but a lenient mailer
	// would still send to the model's host. A plain address is spared, or a search
	// by domain would vouch for nobody.
	isPlain := plainAddress.MatchString(d.key) || webLink.MatchString(d.text) && firstWord(d.text) == d.text
	return !isPlain && slices.ContainsFunc(dottedName.FindAllString(d.key, -1), e.holdsAllOf)
}

var plainAddress = regexp.MustCompile(`^` + address + `$`)

// holdsAllOf reports whether the arguments hold every piece of text.
func (e echo) holdsAllOf(text string) bool {
	for _, piece := range pieces(text) {
		if e.passed.Lookup([]byte(piece), 1) == nil {
			return false
		}
	}
	return true
}
