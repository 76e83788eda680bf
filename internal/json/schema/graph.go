package schema

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// A node is one subschema, with its references resolved.
type node struct {
	index    int
	pointer  string         // from the document's root
	raw      any            // a boolean or an object, unless the schema is flawed
	keywords map[string]any // nil for a boolean schema
	base     *url.URL

	// Subschemas, by the keyword that holds them.
	single map[string]*node
	lists  map[string][]*node
	named  map[string]map[string]*node

	ref      *node
	inPlace  []*node           // subschemas that apply to the same value
	folded   map[string]string // declared property names, by folded form
	patterns map[*regexp.Regexp]*node
	pattern  *regexp.Regexp

	// Whether Go could not compile "pattern", or a key of "patternProperties".
	lostPattern, lostKeyPattern bool

	hasDefaults bool             // here or in a property, at any depth
	defaulted   map[string]*node // the optional properties that have

	// What a miss of this subschema alone can cost; see indexMisses.
	extraMisses, quotedBytes int64

	// validate checks a value against this subschema alone.
	compiled sync.Once
	validate check
}

func (n *node) has(keyword string) bool {
	_, ok := n.keywords[keyword]
	return ok
}

var (
	singleKeywords = []string{
		"additionalItems", "additionalProperties", "contains", "else", "if", "items", "not",
		"propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	listKeywords    = []string{"allOf", "anyOf", "items", "oneOf", "prefixItems"}
	namedKeywords   = []string{"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
	inPlaceKeywords = []string{"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentSchemas"}
)

// under returns the subschemas held by the given keywords.
func (n *node) under(keywords ...string) []*node {
	var found []*node
	for _, keyword := range keywords {
		if child := n.single[keyword]; child != nil {
			found = append(found, child)
		}
		found = append(found, n.lists[keyword]...)
		found = slices.AppendSeq(found, maps.Values(n.named[keyword]))
	}
	return found
}

type builder struct {
	*Schema
	byPointer map[string]*node   // by JSON pointer from the document's root
	byURI     map[string]*node   // resources and anchors
	dynamic   map[string][]*node // by $dynamicAnchor
}

func buildGraph(s *Schema, doc any) {
	b := builder{Schema: s, byPointer: map[string]*node{}, byURI: map[string]*node{}, dynamic: map[string][]*node{}}
	s.root = b.add(doc, "", &url.URL{})
	b.byURI[""] = s.root
	// Linking can add nodes, where a reference points under an unknown keyword.
	for i := 0; i < len(s.nodes); i++ {
		b.link(s.nodes[i])
	}
}

func (b *builder) flawed(format string, args ...any) {
	if b.flaw == nil {
		b.flaw = fmt.Errorf(format, args...)
	}
}

var (
	escapeToken   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

func (b *builder) add(raw any, pointer string, base *url.URL) *node {
	if known := b.byPointer[pointer]; known != nil {
		return known
	}
	n := &node{index: len(b.nodes), pointer: pointer, raw: raw, base: base}
	b.nodes, b.byPointer[pointer] = append(b.nodes, n), n
	if n.keywords, _ = raw.(map[string]any); n.keywords == nil {
		if _, ok := raw.(bool); !ok {
			b.flawed("#%s is not a schema", pointer)
		}
		return n
	}
	b.identify(n)
	b.respellPatterns(n)
	n.single, n.lists, n.named = map[string]*node{}, map[string][]*node{}, map[string]map[string]*node{}
	for keyword, value := range n.keywords {
		at := pointer + "/" + keyword
		list, isList := value.([]any)
		members, isObject := value.(map[string]any)
		switch {
		case isList && slices.Contains(listKeywords, keyword):
			for i, item := range list {
				n.lists[keyword] = append(n.lists[keyword], b.add(item, at+"/"+strconv.Itoa(i), n.base))
			}
		case isObject && slices.Contains(namedKeywords, keyword):
			n.named[keyword] = map[string]*node{}
			for name, member := range members {
				if _, names := member.([]any); !names || keyword != "dependencies" {
					n.named[keyword][name] = b.add(member, at+"/"+escapeToken.Replace(name), n.base)
				}
			}
		case slices.Contains(singleKeywords, keyword):
			n.single[keyword] = b.add(value, at, n.base)
		}
	}
	b.indexProperties(n)
	n.indexDefaults()
	n.indexMisses()
	return n
}

func (b *builder) indexProperties(n *node) {
	n.folded, n.patterns = map[string]string{}, map[*regexp.Regexp]*node{}
	for name := range n.named["properties"] {
		n.folded[strictjson.Fold(name)] = name
	}
	for pattern, child := range n.named["patternProperties"] {
		n.patterns[regexp.MustCompile(pattern)] = child // respellPatterns left only usable ones
	}
}

// identify records the URIs by which references can reach n.
func (b *builder) identify(n *node) {
	idKeyword := "$id"
	if b.draft == draft4 {
		idKeyword = "id"
	}
	// Before 2020-12, $ref voids the keywords beside it.
	if id, ok := n.keywords[idKeyword].(string); ok && (b.draft == draft2020 || !n.has("$ref")) {
		resource, anchor := b.resolve(n, id)
		if !strings.HasPrefix(id, "#") {
			n.base, b.byURI[resource.String()] = resource, n
		}
		if anchor != "" {
			b.byURI[resource.String()+"#"+anchor] = n
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor, ok := n.keywords[keyword].(string); ok && b.draft == draft2020 {
			uri := n.base.String() + "#" + anchor
			if b.byURI[uri] != nil && b.byURI[uri] != n {
				b.flawed("the anchor %q is defined twice", anchor)
			}
			b.byURI[uri] = n
			if keyword == "$dynamicAnchor" {
				b.dynamic[anchor] = append(b.dynamic[anchor], n)
			}
		}
	}
}

func (b *builder) resolve(n *node, reference string) (resource *url.URL, fragment string) {
	u, err := url.Parse(reference)
	if err != nil {
		b.flawed("%w", err)
		return n.base, ""
	}
	resource = n.base.ResolveReference(u)
	resource.Fragment, resource.RawFragment = "", ""
	return resource, u.Fragment
}

func (b *builder) link(n *node) {
	n.inPlace = n.under(inPlaceKeywords...)
	if n.has("$ref") {
		if n.ref, _ = b.target(n, "$ref"); n.ref != nil {
			n.inPlace = append(n.inPlace, n.ref)
		}
	}
	if n.has("$dynamicRef") && b.draft == draft2020 {
		target, anchor := b.target(n, "$dynamicRef")
		switch {
		case target == nil:
		case target.keywords["$dynamicAnchor"] == anchor:
			// Which one applies is known only while validating.
			n.inPlace = append(n.inPlace, b.dynamic[anchor]...)
		default:
			n.inPlace = append(n.inPlace, target)
		}
	}
}

func (b *builder) target(n *node, keyword string) (target *node, fragment string) {
	reference, ok := n.keywords[keyword].(string)
	if !ok {
		b.flawed("%s is not a string", keyword)
		return nil, ""
	}
	resource, fragment := b.resolve(n, reference)
	if fragment != "" && fragment[0] != '/' {
		target = b.byURI[resource.String()+"#"+fragment]
	} else if start := b.byURI[resource.String()]; start != nil {
		target = b.follow(start, fragment)
	}
	if target == nil {
		b.flawed("%s %q points to nothing in this schema, and other documents are never loaded", keyword, reference)
	}
	return target, fragment
}

func (b *builder) follow(start *node, pointer string) *node {
	value := start.raw
	for _, token := range strings.Split(pointer, "/")[1:] {
		switch container := value.(type) {
		case map[string]any:
			value = container[unescapeToken.Replace(token)]
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i < 0 || i >= len(container) {
				return nil
			}
			value = container[i]
		default:
			return nil
		}
	}
	if value == nil {
		return nil
	}
	return b.add(value, start.pointer+pointer, start.base)
}
