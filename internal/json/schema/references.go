package schema

import (
	"net/url"
	"strconv"
	"strings"
)

// recursiveAnchor lets 2019-09's $recursiveAnchor be a dynamic anchor. It is no valid name.
const recursiveAnchor = "$"

// onlyRefers reports whether n's $ref voids the keywords beside it, as it does up to draft 7.
func (s *Schema) onlyRefers(n *node) bool { return s.draft <= draft7 && n.has("$ref") }

// identify records the URIs by which references can reach n.
func (b *builder) identify(n *node) {
	idKeyword := "$id"
	if b.draft == draft4 {
		idKeyword = "id"
	}
	if id, ok := n.keywords[idKeyword].(string); ok && !b.onlyRefers(n) {
		resource, anchor := n.resolve(id)
		if resource != nil && id != "" && id[0] != '#' {
			n.base, n.resource = resource, n
			b.byURI[resource.String()] = n
		}
		if anchor != "" {
			b.byURI[resource.String()+"#"+anchor] = n
		}
	}
	for _, keyword := range []string{"$anchor", "$dynamicAnchor"} {
		anchor, ok := n.keywords[keyword].(string)
		if !ok || anchor == "" {
			continue
		}
		uri := n.base.String() + "#" + anchor
		if other := b.byURI[uri]; other != nil && other != n {
			n.flawed("", "defines the anchor %q a second time", anchor)
		}
		b.byURI[uri] = n
		if keyword == "$dynamicAnchor" {
			b.addDynamicAnchor(n, anchor)
		}
	}
	if n.keywords["$recursiveAnchor"] == true && n.resource == n {
		b.addDynamicAnchor(n, recursiveAnchor)
	}
}

func (b *builder) addDynamicAnchor(n *node, anchor string) {
	if n.resource.dynamicAnchors == nil {
		n.resource.dynamicAnchors = map[string]*node{}
	}
	n.resource.dynamicAnchors[anchor] = n
	b.dynamic[anchor] = append(b.dynamic[anchor], n)
}

// resolve returns a nil resource for a reference that is no URI.
func (n *node) resolve(reference string) (resource *url.URL, fragment string) {
	u, err := url.Parse(reference)
	if err != nil {
		return nil, ""
	}
	resource = n.base.ResolveReference(u)
	resource.Fragment, resource.RawFragment = "", ""
	return resource, u.Fragment
}

func (b *builder) link(n *node) {
	n.ref, _ = b.target(n, "$ref")
	if n.ref != nil {
		n.referred = append(n.referred, n.ref)
	}
	target, anchor := b.target(n, "$dynamicRef")
	if target == nil {
		target, _ = b.target(n, "$recursiveRef")
		anchor = recursiveAnchor
	}
	n.dynamicRef = target
	switch {
	case target == nil:
	case target.resource.dynamicAnchors[anchor] == target:
		n.dynamicAnchor = anchor // which one applies is known only while validating
	default:
		n.referred = append(n.referred, target)
	}
}

// target returns nil if n lacks the keyword, or is flawed by it.
func (b *builder) target(n *node, keyword string) (target *node, fragment string) {
	if !n.has(keyword) {
		return nil, ""
	}
	reference, isText := n.keywords[keyword].(string)
	resource, fragment := n.resolve(reference)
	switch {
	case !isText || resource == nil:
		n.flawed("/"+keyword, "is not a URI")
		return nil, ""
	case fragment != "" && fragment[0] != '/':
		target = b.byURI[resource.String()+"#"+fragment]
	default:
		target = b.follow(b.byURI[resource.String()], fragment)
	}
	if target == nil && strings.HasPrefix(reference, "#/") {
		// A generator that moves definitions to the root may overlook an $id on the way.
		target = b.follow(b.root, fragment)
	}
	if target == nil {
		n.flawed("/"+keyword, "%q points to nothing in this schema, and other documents are never loaded", reference)
	}
	return target, fragment
}

func (b *builder) follow(start *node, pointer string) *node {
	if start == nil {
		return nil
	}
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
	return b.add(value, start.pointer+pointer, start)
}
