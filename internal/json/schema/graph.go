package schema

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/schema/pattern"
	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// A node is one subschema, with its references resolved.
type node struct {
	index    int
	pointer  string         // from the document's root
	raw      any            // as it was written
	keywords map[string]any // repaired; nil for a boolean schema
	base     *url.URL
	resource *node // the nearest subschema around it with an $id, or the root

	// Subschemas, by the keyword that holds them.
	single map[string]*node
	lists  map[string][]*node
	named  map[string]map[string]*node

	ref, dynamicRef *node
	// dynamicAnchor is set if dynamicRef is only the fallback for an anchor of that name.
	dynamicAnchor  string
	dynamicAnchors map[string]*node // of a resource
	referred       []*node          // all that its references may lead to

	inPlace  []*node           // subschemas that apply to the same value
	folded   map[string]string // declared property names, by folded form
	pattern  *pattern.Pattern
	patterns map[*pattern.Pattern]*node // of "patternProperties"
	// nullable is OpenAPI's: null passes, whatever the other keywords say.
	nullable bool

	// Why it cannot be used. A pattern's flaw is kept apart, since it can be skipped.
	flaw, patternFlaw error
	lostKeyPattern    bool

	hasDefaults bool             // here or in a property, at any depth
	defaulted   map[string]*node // the properties with a default, or with one inside them
}

func (n *node) has(keyword string) bool {
	_, ok := n.keywords[keyword]
	return ok
}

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

// reachable returns nodes and every subschema that validating by them can apply.
func reachable(nodes ...*node) []*node {
	var found []*node
	seen := map[*node]bool{}
	for queue := slices.Clip(nodes); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !seen[n] {
			seen[n] = true
			found = append(found, n)
			queue = append(queue, n.inPlace...)
			queue = append(queue, n.under(singleKeywords...)...)
			queue = append(queue, n.under("prefixItems", "properties", "patternProperties")...)
		}
	}
	return found
}

type builder struct {
	*Schema
	byPointer map[string]*node   // by JSON pointer from the document's root
	byURI     map[string]*node   // resources and anchors
	dynamic   map[string][]*node // by dynamic anchor
}

func buildGraph(s *Schema, doc any) {
	b := builder{Schema: s, byPointer: map[string]*node{}, byURI: map[string]*node{}, dynamic: map[string][]*node{}}
	s.root = b.add(doc, "", nil)
	b.byURI[""] = s.root
	// Linking can add nodes, where a reference points under an unknown keyword.
	for i := 0; i < len(s.nodes); i++ {
		b.link(s.nodes[i])
	}
	for _, n := range s.nodes {
		n.referred = append(n.referred, b.dynamic[n.dynamicAnchor]...)
		n.indexInPlace()
	}
}

func (n *node) indexInPlace() { n.inPlace = append(n.under(inPlaceKeywords...), n.referred...) }

var (
	escapeToken   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

// add builds a subschema and those in it. The root has no parent.
func (b *builder) add(raw any, pointer string, parent *node) *node {
	if known := b.byPointer[pointer]; known != nil {
		return known
	}
	n := &node{index: len(b.nodes), pointer: pointer, raw: raw}
	n.base, n.resource = &url.URL{}, n
	if parent != nil {
		n.base, n.resource = parent.base, parent.resource
	}
	b.nodes, b.byPointer[pointer] = append(b.nodes, n), n
	written, isObject := raw.(map[string]any)
	if !isObject {
		if _, isBoolean := raw.(bool); !isBoolean && !saysNothing("", raw) {
			n.flawed("", "is not a schema")
		}
		return n
	}
	n.keywords = repaired(written)
	n.nullable = n.keywords["nullable"] == true || n.keywords["x-nullable"] == true
	b.identify(n)
	b.addSubschemas(n)
	n.repairTuple()
	n.checkKeywords()
	n.compilePatterns()
	n.folded = map[string]string{}
	for name := range n.named["properties"] {
		n.folded[strictjson.Fold(name)] = name
	}
	n.indexDefaults()
	return n
}

func (b *builder) addSubschemas(n *node) {
	n.single, n.lists, n.named = map[string]*node{}, map[string][]*node{}, map[string]map[string]*node{}
	for keyword, value := range n.keywords {
		at := n.pointer + "/" + keyword
		list, isList := value.([]any)
		members, isObject := value.(map[string]any)
		switch {
		case isList && slices.Contains(listKeywords, keyword):
			for i, item := range list {
				n.lists[keyword] = append(n.lists[keyword], b.add(item, at+"/"+strconv.Itoa(i), n))
			}
		case isObject && slices.Contains(namedKeywords, keyword):
			n.named[keyword] = map[string]*node{}
			for name, member := range members {
				if _, names := member.([]any); !names || keyword != "dependencies" {
					n.named[keyword][name] = b.add(member, at+"/"+escapeToken.Replace(name), n)
				}
			}
		case slices.Contains(singleKeywords, keyword):
			n.single[keyword] = b.add(value, at, n)
		}
	}
}
