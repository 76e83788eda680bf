package schema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Neither validator bounds its own work, so a value's worst case is worked out first.
//
// Time is counted in visits of a subschema to a value, beyond the usual few:
//   - a recursive schema with overlapping alternatives visits a value once per
//     path to it, which doubles with every level;
//   - jsonschema-go compares unique items pair by pair if they differ only in
//     where their strings end.
const (
	freeVisitsPerSubschema = 4
	bytesPerVisit          = 32
	extraVisits            = 200_000
)

// Memory goes to error messages, also those of an alternative that does not apply:
//   - gojsonschema keeps one for every miss, with the whole path;
//   - jsonschema-go stops at the first, but quotes a string or keys, and keeps a copy
//     of the message for each subschema around it.
const (
	bytesPerMiss    = 1 << 10
	maxMessageBytes = 32 << 20
	freePathBytes   = 512
)

// A cost is the worst that validating one value could take.
type cost struct {
	visitsLeft, freeVisits int
	values                 int64 // that a subschema applies to
	// In bytes: gojsonschema's messages, the share of long paths in them, and jsonschema-go's message.
	allMisses, longPaths, firstMiss int64
}

// A place is what a value inherits from those around it.
type place struct {
	pathBytes int64
	// nesting counts the subschemas around it, and quoted the bytes in their messages.
	nesting, quoted int64
}

// costOf returns false if applying nodes to value could take too long.
func (s *Schema) costOf(nodes []*node, value any, at place) (c cost, ok bool) {
	c = cost{visitsLeft: extraVisits, freeVisits: freeVisitsPerSubschema * len(s.nodes)}
	ok = c.add(slices.Clip(nodes), value, at)
	return c, ok
}

// add charges for applying nodes, repeats included, to value and below.
func (c *cost) add(nodes []*node, value any, at place) bool {
	if len(nodes) == 0 {
		return true
	}
	nodes, depth := withInPlace(nodes, c.freeVisits+c.visitsLeft)
	if extra := len(nodes) - c.freeVisits; extra > 0 && !c.charge(extra, sizeOf(value)) {
		return false
	}
	c.values++
	at.nesting += depth
	for _, n := range nodes {
		c.allMisses += n.worstMisses(at)
		c.longPaths += max(0, at.pathBytes-freePathBytes)
		at.quoted += n.quotedBytes + n.quotes(value)
		if items, ok := value.([]any); ok && n.keywords["uniqueItems"] == true {
			c.allMisses += int64(len(items)) * (bytesPerMiss + at.pathBytes)
			if !c.chargeLookalikes(items) {
				return false
			}
		}
	}
	c.firstMiss = max(c.firstMiss, at.quoted*at.nesting)
	return eachChild(nodes, value, func(nodes []*node, child any, key string, _ int) bool {
		return c.add(nodes, child, place{at.pathBytes + int64(len(key)), at.nesting, at.quoted})
	})
}

// withInPlace adds the subschemas that apply to the same value as nodes, repeats
// included, and says how deep they nest. It stops once there are more than limit.
func withInPlace(nodes []*node, limit int) (_ []*node, depth int64) {
	for i, levelEnd := 0, 0; i < len(nodes) && len(nodes) <= limit; i++ {
		if i == levelEnd {
			depth, levelEnd = depth+1, len(nodes)
		}
		nodes = append(nodes, nodes[i].inPlace...)
	}
	return nodes, depth
}

// eachChild visits the members, keys and items of value, with the subschemas
// that nodes may apply to them, until visit returns false. A member's index is -1.
func eachChild(nodes []*node, value any, visit func(nodes []*node, child any, key string, index int) bool) bool {
	switch v := value.(type) {
	case map[string]any:
		var forKeys []*node
		for _, n := range nodes {
			forKeys = append(forKeys, n.under("propertyNames")...)
		}
		for key, member := range v {
			if !visit(shape(nodes).forMember(key), member, key, -1) || forKeys != nil && !visit(slices.Clip(forKeys), key, key, -1) {
				return false
			}
		}
	case []any:
		for i, item := range v {
			if !visit(shape(nodes).forItem(i), item, "", i) {
				return false
			}
		}
	}
	return true
}

// indexMisses notes how often n alone can fail one value, and how much of itself it then quotes.
func (n *node) indexMisses() {
	required, _ := n.keywords["required"].([]any)
	dependencies, _ := n.keywords["dependencies"].(map[string]any)
	n.extraMisses = int64(len(required))
	for _, dependency := range dependencies {
		names, _ := dependency.([]any)
		n.extraMisses += int64(len(names))
	}
	for keyword, value := range n.keywords {
		if slices.Contains(draft7Assertions, keyword) {
			n.extraMisses++
		}
		if slices.Contains([]string{"const", "dependencies", "dependentRequired", "enum", "pattern", "required"}, keyword) {
			n.quotedBytes += int64(sizeOf(value))
		}
	}
}

// worstMisses is the most memory that gojsonschema spends on n alone failing one value.
func (n *node) worstMisses(at place) int64 {
	return (1+n.extraMisses)*(bytesPerMiss+at.pathBytes) + 2*n.quotedBytes
}

// quotes returns how many bytes of value jsonschema-go may quote in a message of n.
func (n *node) quotes(value any) (size int64) {
	switch v := value.(type) {
	case string:
		if len(v) <= maxQuotedString || n.missesByText(v) {
			return quotedLength(v)
		}
	case map[string]any:
		if others := n.single["additionalProperties"]; others != nil && (others.raw == false || others.has("not")) {
			for key := range v {
				if slices.Contains(n.forMember(nil, key), others) {
					size += quotedLength(key)
				}
			}
		}
	}
	return size
}

// quotedLength is at least the length of s as %q prints it.
func quotedLength(s string) int64 {
	length := len(s) + len(`"" `)
	for _, r := range s {
		if r == '"' || r == '\\' {
			length++
		} else if !strconv.IsPrint(r) {
			length += 3 * utf8.RuneLen(r)
		}
	}
	return int64(length)
}

// missesByText reports whether s fails a keyword whose message quotes even a terseString.
func (n *node) missesByText(s string) bool {
	bound := func(keyword string) float64 {
		number, _ := n.keywords[keyword].(json.Number)
		f, _ := number.Float64() // 0 if it is absent
		return f
	}
	length := float64(utf8.RuneCountInString(s))
	return length < bound("minLength") || n.has("maxLength") && length > bound("maxLength") || n.pattern != nil && !n.pattern.MatchString(s)
}

func (c *cost) charge(visits, size int) bool {
	each := 1 + size/bytesPerVisit
	if visits > c.visitsLeft/each {
		return false
	}
	c.visitsLeft -= visits * each
	return true
}

func (c *cost) chargeLookalikes(items []any) bool {
	seen := map[string]int{}
	for _, item := range items {
		if !isContainer(item) {
			continue
		}
		data, _ := json.Marshal(item) // it was decoded from JSON
		runTogether := string(bytes.Map(func(r rune) rune {
			if strings.ContainsRune(`[]{}",:`, r) {
				return -1
			}
			return r
		}, data))
		if !c.charge(seen[runTogether], len(data)) {
			return false
		}
		seen[runTogether]++
	}
	return true
}

// sizeOf is roughly the length of a value as JSON.
func sizeOf(value any) int {
	size := 2
	switch v := value.(type) {
	case string:
		size += len(v)
	case json.Number:
		size += len(v)
	case []any:
		for _, item := range v {
			size += sizeOf(item)
		}
	case map[string]any:
		for key, member := range v {
			size += len(key) + sizeOf(member)
		}
	}
	return size
}
